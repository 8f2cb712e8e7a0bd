// The CPU baseline of Jeffrey, Heavens & Fortio (2018): one messenger chain with FFTW's complex
// transforms and scalar Box-Muller pairs on rand().
//
// Usage: paper_baseline DATA NOISE POWER STEPS MEAN, the last an output; all are .npy files.
// It prints the seconds that the steps took.

#include <fftw3.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numbers>

#include "io/image.hpp"

namespace {

using skerry::Array;
using skerry::Index;

void fill_normals(std::vector<float>& values) {
  const auto uniform = [] { return (static_cast<float>(std::rand()) + 1) / 0x1p31F; };
  for (std::size_t i = 0; i < values.size(); i += 2) {
    const float radius = std::sqrt(-2 * std::log(uniform()));
    const float angle = 2 * std::numbers::pi_v<float> * uniform();
    values[i] = radius * std::cos(angle);
    values[i + 1] = radius * std::sin(angle);
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 6) return 2;
  const Array data = skerry::io::read_image(argv[1]).values;
  const Array noise = skerry::io::read_image(argv[2]).values;
  const Array power = skerry::io::read_image(argv[3]).values;
  const Index steps = std::stol(argv[4]);
  const Index size = data.size();
  const auto side = static_cast<int>(data.shape()[0]);

  double least = HUGE_VAL;
  for (Index i = 0; i < size; ++i) least = std::min(least, noise[i]);
  std::vector<float> pull(size), keep(size), pixel_spread(size), gain(size), mode_spread(size);
  for (Index i = 0; i < size; ++i) {
    pull[i] = least / noise[i] * data[i];
    keep[i] = 1 - least / noise[i];
    pixel_spread[i] = std::sqrt(least * keep[i]);
    gain[i] = power[i] / (power[i] + least) / size;
    mode_spread[i] = std::sqrt(least * gain[i]);
  }

  fftwf_complex* field = fftwf_alloc_complex(size);
  fftwf_plan forward = fftwf_plan_dft_2d(side, side, field, field, FFTW_FORWARD, FFTW_MEASURE);
  fftwf_plan inverse = fftwf_plan_dft_2d(side, side, field, field, FFTW_BACKWARD, FFTW_MEASURE);
  std::fill_n(&field[0][0], 2 * size, 0.0F);
  std::vector<float> normals(2 * size);
  const Array mean(data.shape(), skerry::DType::float32);

  const auto start = std::chrono::steady_clock::now();
  for (Index step = 0; step < steps; ++step) {
    fill_normals(normals);
    for (Index i = 0; i < size; ++i) {
      field[i][0] = pull[i] + keep[i] * field[i][0] + pixel_spread[i] * normals[i];
      field[i][1] = 0;
    }
    fftwf_execute(forward);
    // With noise (1 + i) z on each mode, the real part of the result has the right covariance.
    for (Index i = 0; i < size; ++i) {
      field[i][0] = gain[i] * field[i][0] + mode_spread[i] * normals[size + i];
      field[i][1] = gain[i] * field[i][1] + mode_spread[i] * normals[size + i];
    }
    fftwf_execute(inverse);
    for (Index i = 0; i < size; ++i) mean.data<float>()[i] += field[i][0] / steps;
  }
  fmt::print("{}\n",
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  skerry::io::write_image(argv[5], mean, {});
}
