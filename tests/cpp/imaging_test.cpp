#include "skerry/imaging.hpp"

#include <numbers>
#include <random>

#include "every_instruction_set.hpp"
#include "solve/inverse_factor.hpp"

namespace skerry::radio {
namespace {

SKERRY_TEST_SUITE(Factoring);

TEST_P(Factoring, InvertsAMatrixWhoseInverseIsKnown) {
  for (const Index size : {1, 16, 53}) {
    // The inverse of min(i, j), counted from 1, is the second difference with one free end.
    PanelMatrix matrix(size);
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j <= i; ++j) matrix(i, j) = static_cast<double>(j + (i > j));
    }
    InverseFactor inverse;
    ASSERT_FALSE(inverse.invert(matrix, std::vector<double>(size, -1)));
    ASSERT_TRUE(inverse.invert(matrix, std::vector<double>(size, 1)));
    std::vector<double> values(size, 1);
    inverse.apply(values.data(), values.data());
    const std::vector<double> diagonal = inverse.diagonal();
    for (Index i = 0; i < size; ++i) {
      EXPECT_NEAR(values[i], i == 0, 1e-12);
      EXPECT_NEAR(diagonal[i], i + 1 < size ? 2 : 1, 1e-12);
    }
  }
}

/// A point of 1 Jy that is 5 pixels east, and a Gaussian of 2 Jy at the centre.
VisibilityArrays observe(double cell) {
  constexpr Index rows = 1500;
  const std::vector<double> frequencies = {speed_of_light, 1.1 * speed_of_light};
  VisibilityArrays arrays;
  arrays.observation.antennas.resize(2);
  arrays.observation.windows = {{0, frequencies, {1, 1}, {Correlation::i}}};
  arrays.windows = {{Array({rows}, DType::float64), Array({rows, 2}, DType::float64),
                     Array({rows, 3}, DType::float64), Array({rows, 2, 1, 2}, DType::float32),
                     Array({rows, 2, 1}, DType::float32)}};
  const VisibilityArrays::Rows& data = arrays.windows[0];
  std::mt19937 generator(1);
  std::normal_distribution<double> normal;
  for (Index row = 0; row < rows; ++row) {
    const std::complex<double> turns = {0.08 * normal(generator), 0.08 * normal(generator)};
    data.antennas.write(2 * row, std::array{0.0, 1.0});
    data.uvw.write(3 * row, std::array{turns.real() / cell, turns.imag() / cell, 0.0});
    for (Index channel = 0; channel < 2; ++channel) {
      const std::complex<double> angles =
          2 * std::numbers::pi * turns * frequencies[channel] / speed_of_light;
      const auto value = std::polar(1.0, 5 * angles.real()) + 2 * std::exp(-8 * std::norm(angles));
      data.values.write(4 * row + 2 * channel, std::array{value.real() + 0.01 * normal(generator),
                                                          value.imag() + 0.01 * normal(generator)});
      data.weights.write(2 * row + channel, std::array{1.0});
    }
  }
  return arrays;
}

TEST(Imaging, RecoversTheFluxOnAnOddGridWithThreads) {
  const ImageGrid grid = {171, 133, 1e-5};
  const auto source = array_source(observe(grid.cell));
  const Deconvolution result =
      image(*source, {.grid = grid, .weighting = {Weighting::Scheme::briggs, 1}, .channels_out = 2},
            {.samples = 2}, {.threads = 3})
          .deconvolution;
  double flux = 0;
  for (Index i = 0; i < result.mean.model.size(); ++i) flux += result.mean.model[i];
  EXPECT_NEAR(flux, 3, 0.02);
  EXPECT_NEAR(result.mean.model[66 * 171 + 80], 1, 0.2);
  EXPECT_GT(result.deviation[66 * 171 + 85], 0);
}

}  // namespace
}  // namespace skerry::radio
