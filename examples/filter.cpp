// Simulates a noisy image, cuts a hole in it, and recovers the signal with error bars.

#include <cmath>
#include <iostream>
#include <skerry/error.hpp>
#include <skerry/field.hpp>

int main() try {
  namespace field = skerry::field;
  constexpr skerry::Index side = 256;
  const field::Model model = {.noise_var = 1.0, .spectrum = field::Spectrum({0.05, 3}, {400, 0.1})};

  const auto [signal, data] = field::simulate({side, side}, model);
  for (skerry::Index y = 100; y < 140; ++y) {
    for (skerry::Index x = 60; x < 180; ++x) data.data<float>()[y * side + x] = NAN;
  }

  const field::Filtered filtered = field::filter(data, model);
  const field::Posterior posterior = field::sample(data, model, {.samples = 200});

  double covered = 0;
  for (skerry::Index i = 0; i < signal.size(); ++i) {
    covered += std::abs(filtered.image[i] - signal[i]) < std::sqrt(posterior.variance[i]);
  }
  std::cout << std::lround(100 * covered / side / side) << "% of pixels are within one sigma\n";
} catch (const skerry::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
