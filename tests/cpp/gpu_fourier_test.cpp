#include <gtest/gtest.h>

#include "core/fourier.hpp"
#include "on_gpu.hpp"

namespace skerry {
namespace {

template <class T>
double relative_distance(const Grid<T>& expected, const Grid<T>& on_device) {
  const Grid<T> found(expected.extents());
  found.assign(on_device);
  double error = 0;
  double norm = 0;
  for (Index row = 0; row < found.extents().rows(); ++row) {
    for (Index x = 0; x < found.extents().x; ++x) {
      error += std::pow(found.row(row)[x] - expected.row(row)[x], 2);
      norm += std::pow(expected.row(row)[x], 2);
    }
  }
  return std::sqrt(error / norm);
}

/// The host's transform is checked against direct sums in its own suite.
template <class T>
void expect_the_hosts_results(const Extents& grid, const Extents& window) {
  SCOPED_TRACE(to_string({grid.z, grid.y, grid.x}));
  Team host;
  Team device(Gpu::of(on_gpu()));
  const FourierPlan<T> plan(grid);
  const ModeValues modes(grid, true);
  for (Index i = 0; i < std::ssize(modes.values()); ++i) modes.values()[i] = 1.5 + std::sin(i);
  ModeTable<T> gain = plan.gain_table(modes, std::identity());
  ModeTable<T> noise = plan.noise_table(modes, std::identity());
  const StreamKey key = {7, 1, 2, 3};

  FourierWork<T> work(plan, window, host);
  Grid<T> field(window);
  const Grid<T> blurred(window);
  work.synthesise(noise, key, field);
  const double product = work.convolve(field, gain, blurred);

  gain.move_to(device.gpu());
  noise.move_to(device.gpu());
  FourierWork<T> gpu_work(plan, window, device);
  const Grid<T> result(window, device.gpu());
  gpu_work.synthesise(noise, key, result);
  EXPECT_LT(relative_distance(field, result), 5e-6);
  field.move_to(device.gpu());
  const double tolerance = 30 * std::numeric_limits<T>::epsilon();
  EXPECT_NEAR(gpu_work.convolve(field, gain, result) / product, 1, 10 * tolerance);
  EXPECT_LT(relative_distance(blurred, result), tolerance);
}

void expect_in_both_precisions(const Extents& grid, const Extents& window) {
  expect_the_hosts_results<float>(grid, window);
  expect_the_hosts_results<double>(grid, window);
}

TEST(GpuFourier, MatchesTheHostOnEveryKindOfLength) {
  for (const Extents& grid : {Extents{1, 64, 128},
                              {1, 45, 70},
                              {1, 2, 3},
                              {1, 31, 22},
                              {1, 37, 101},
                              {6, 10, 36},
                              {41, 5, 3},
                              {3, 43, 8},
                              {1, 1, 1000},
                              {1, 1, 97}}) {
    expect_in_both_precisions(grid, grid);
  }
}

TEST(GpuFourier, MatchesTheHostInAWindow) {
  expect_in_both_precisions({1, 96, 150}, {1, 47, 67});
  expect_in_both_precisions({12, 16, 80}, {5, 7, 33});
  expect_in_both_precisions({1, 1, 2400}, {1, 1, 1111});
}

TEST(GpuFourier, MatchesTheHostOnLargeTiles) {
  for (const Extents& grid : {Extents{1, 4096, 6}, {1, 4, 8192}, {180, 180, 2}, {1, 2, 40000}})
    expect_in_both_precisions(grid, grid);
}

}  // namespace
}  // namespace skerry
