#pragma once

#include <gtest/gtest.h>

#include <numbers>
#include <random>

#include "skerry/gridder.hpp"

namespace skerry::radio {

/// Random baselines, some beyond the grid's edge, a random image, and their direct sums.
struct GriddingCase {
  using Complex = std::complex<double>;

  GriddingCase(const ImageGrid& image_grid, double w_reach, bool corrects_w)
      : grid(image_grid), with_w(corrects_w) {
    std::mt19937 generator(3);
    const auto uniform = [&] { return std::uniform_real_distribution<double>(-1, 1)(generator); };
    const double reach = 0.15 / grid.cell;
    for (auto& row : uvw) row = {reach * uniform(), reach * uniform(), w_reach * uniform()};
    uvw[0] = {0, 0, 0};
    for (Index i = 0; i < image.size(); ++i) image.data<double>()[i] = uniform();
    for (const auto& row : uvw) {
      for (const double frequency : frequencies) {
        values.emplace_back(uniform(), uniform());
        add_sums(row, frequency);
      }
    }
  }

  void add_sums(const std::array<double, 3>& row, double frequency) {
    Complex& predicted = exact_values.emplace_back();
    for (Index pixel = 0; pixel < image.size(); ++pixel) {
      const Index x = grid.width / 2 - pixel % grid.width;
      const Index y = pixel / grid.width - grid.height / 2;
      const double l = x * grid.cell;
      const double m = y * grid.cell;
      const double n = with_w ? std::sqrt(1 - l * l - m * m) : 1;
      const double path = row[0] * l + row[1] * m + row[2] * (n - 1);
      const Complex fringe =
          std::polar(1.0, 2 * std::numbers::pi * path * frequency / speed_of_light);
      predicted += fringe * image[pixel];
      exact_dirty[pixel] += (values.back() * std::conj(fringe)).real();
    }
  }

  template <class T>
  void check(double accuracy, const Execution& execution) const {
    SCOPED_TRACE(testing::Message() << grid.width << " wide, w " << with_w);
    Gridder<T> gridder(uvw, frequencies, grid, {accuracy, with_w}, execution);
    std::vector<std::complex<T>> predicted(values.size());
    const Array dirty = gridder.grid(std::vector<std::complex<T>>(values.begin(), values.end()));
    gridder.degrid(image, predicted);

    double error = 0;
    double norm = 0;
    double adjoint_gap = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      error += std::norm(Complex(predicted[i]) - exact_values[i]);
      norm += std::norm(exact_values[i]);
      adjoint_gap += (Complex(predicted[i]) * std::conj(values[i])).real();
    }
    EXPECT_LT(std::sqrt(error / norm), accuracy);
    const double scale = std::sqrt(norm * std::ssize(values));
    error = norm = 0;
    for (Index pixel = 0; pixel < image.size(); ++pixel) {
      error += std::pow(dirty[pixel] - exact_dirty[pixel], 2);
      norm += std::pow(exact_dirty[pixel], 2);
      adjoint_gap -= dirty[pixel] * image[pixel];
    }
    EXPECT_LT(std::sqrt(error / norm), accuracy);
    EXPECT_LT(std::abs(adjoint_gap) / scale, sizeof(T) == 4 ? 2e-6 : 1e-12);
  }

  ImageGrid grid;
  bool with_w;
  std::array<std::array<double, 3>, 60> uvw;
  std::vector<double> frequencies = {1.0e9, 1.01e9, 1.4e9, 0.9e9, 0.91e9};
  Array image = Array({grid.height, grid.width}, DType::float64);
  std::vector<Complex> values;
  std::vector<Complex> exact_values;
  std::vector<double> exact_dirty = std::vector<double>(image.size());
};

inline void check_against_direct_sums(const Execution& execution) {
  for (const bool with_w : {false, true}) {
    for (const GriddingCase& problem :
         {GriddingCase({48, 48, 2e-3}, 300, with_w), GriddingCase({37, 21, 1e-2}, 200, with_w),
          GriddingCase({1, 70, 1e-4}, 1, with_w)}) {
      for (const double accuracy : {1e-2, 1e-4, 1e-5}) problem.check<float>(accuracy, execution);
      for (const double accuracy : {1e-3, 1e-6, 1e-10}) problem.check<double>(accuracy, execution);
    }
  }
}

}  // namespace skerry::radio
