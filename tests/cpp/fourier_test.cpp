#include "core/fourier.hpp"

#include <random>

#include "every_instruction_set.hpp"

namespace skerry {
namespace {

SKERRY_TEST_SUITE(Fourier);

/// Smooth, and even along each axis.
ModeValues example_gains(const Extents& grid, bool folded) {
  ModeValues modes(grid, folded);
  const Extents& stored = modes.stored();
  for (Index i = 0; i < stored.size(); ++i) {
    const Index k = ModeValues::magnitude(i % stored.x, grid.x) +
                    2 * ModeValues::magnitude(i / stored.x % stored.y, grid.y) +
                    3 * ModeValues::magnitude(i / stored.x / stored.y, grid.z);
    modes.values()[i] = 1 / (1 + 0.3 * static_cast<double>(k));
  }
  return modes;
}

/// The convolution kernel of those gains, by the direct sum over modes.
std::vector<double> direct_kernel(const Extents& grid) {
  const ModeValues modes = example_gains(grid, false);
  std::vector<std::complex<double>> values(modes.values().begin(), modes.values().end());
  Index stride = grid.size();
  for (const Index length : grid.axes()) {
    stride /= length;
    std::vector<std::complex<double>> next(values.size());
    for (Index i = 0; i < grid.size(); ++i) {
      const Index lag = i / stride % length;
      for (Index k = 0; k < length; ++k) {
        next[i] += values[i + (k - lag) * stride] * root_of_unity(k * lag % length, length);
      }
    }
    values = next;
  }
  std::vector<double> kernel;
  kernel.reserve(values.size());
  for (const auto& value : values)
    kernel.push_back(value.real() / static_cast<double>(grid.size()));
  return kernel;
}

Index lag_between(Index a, Index b, const Extents& window, const Extents& grid) {
  const auto along = [&](Index stride, Index length, Index period) {
    return (a / stride % length - b / stride % length + period) % period;
  };
  const Index z = along(window.x * window.y, window.z, grid.z);
  return (z * grid.y + along(window.x, window.y, grid.y)) * grid.x + along(1, window.x, grid.x);
}

template <class T>
T& element(const Grid<T>& array, Index i) {
  return array.row(i / array.extents().x)[i % array.extents().x];
}

template <class T>
void check_convolution(const Extents& grid, const Extents& window, bool folded, double tolerance) {
  SCOPED_TRACE(to_string({grid.z, grid.y, grid.x}));
  Team team(2);
  const FourierPlan<T> plan(grid);
  const Grid<T> in(window);
  const Grid<T> out(window);
  std::mt19937 generator(1);
  std::normal_distribution<T> normal;
  for (Index i = 0; i < window.size(); ++i) element(in, i) = normal(generator);
  const auto gains = plan.gain_table(example_gains(grid, folded), std::identity());
  const double product = FourierWork<T>(plan, window, team).convolve(in, gains, out);

  const std::vector<double> kernel = direct_kernel(grid);
  for (Index i = 0; i < window.size(); i += 1 + window.size() / 101) {
    double expected = 0;
    for (Index j = 0; j < window.size(); ++j) {
      expected += kernel[lag_between(i, j, window, grid)] * element(in, j);
    }
    ASSERT_NEAR(element(out, i), expected, tolerance);
  }
  double expected_product = 0;
  for (Index i = 0; i < window.size(); ++i) expected_product += element(in, i) * element(out, i);
  EXPECT_NEAR(product / expected_product, 1, 10 * tolerance);
}

TEST_P(Fourier, ConvolutionEqualsTheDirectSum) {
  const std::vector<Extents> grids = {{1, 1, 1},    {1, 1, 2},    {1, 1, 97},  {1, 1, 360},
                                      {1, 1, 1024}, {1, 2, 2},    {1, 8, 10},  {1, 45, 45},
                                      {1, 37, 74},  {1, 77, 62},  {1, 640, 6}, {1, 6, 1080},
                                      {3, 4, 5},    {12, 37, 33}, {41, 2, 16}};
  for (const Extents& grid : grids) {
    check_convolution<float>(grid, grid, true, 2e-6);
    check_convolution<double>(grid, grid, false, 1e-13);
  }
}

TEST_P(Fourier, WindowedConvolutionEqualsTheDirectSum) {
  check_convolution<double>({1, 1, 720}, {1, 1, 333}, true, 1e-13);
  check_convolution<double>({1, 40, 96}, {1, 19, 33}, true, 1e-13);
  check_convolution<float>({12, 10, 80}, {5, 4, 37}, true, 2e-6);
}

TEST_P(Fourier, SynthesisGivesEveryModeItsFullVariance) {
  constexpr Index draws = 20000;
  for (const Extents& grid : std::vector<Extents>{{1, 1, 12}, {1, 4, 6}, {1, 3, 5}, {2, 2, 4}}) {
    Team team;
    const FourierPlan<float> plan(grid);
    FourierWork<float> work(plan, grid, team);
    const auto table = plan.noise_table(example_gains(grid, true), std::identity());
    const Grid<float> field(grid);
    std::vector<double> covariance(grid.size());
    for (Index draw = 0; draw < draws; ++draw) {
      work.synthesise(table, {.step = draw}, field);
      for (Index i = 0; i < grid.size(); ++i) {
        for (Index j = 0; j < grid.size(); ++j) {
          covariance[lag_between(i, j, grid, grid)] += element(field, i) * element(field, j);
        }
      }
    }
    const std::vector<double> kernel = direct_kernel(grid);
    const auto count = static_cast<double>(draws * grid.size());
    for (Index lag = 0; lag < grid.size(); ++lag) {
      EXPECT_NEAR(covariance[lag] / count, kernel[lag], 7 * kernel[0] / std::sqrt(count));
    }
  }
}

TEST(FastLength, IsTheSmallestEvenSmoothNumber) {
  EXPECT_EQ(fast_length(1), 2);
  EXPECT_EQ(fast_length(75), 80);
  EXPECT_EQ(fast_length(256), 256);
  EXPECT_EQ(fast_length(1025), 1080);
}

}  // namespace
}  // namespace skerry
