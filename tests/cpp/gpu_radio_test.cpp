#include "gridding_case.hpp"
#include "on_gpu.hpp"
#include "skerry/imaging.hpp"
#include "skerry/sky.hpp"

namespace skerry::radio {
namespace {

Array random_image(Index height, Index width) {
  std::mt19937 generator(height);
  Array image({height, width}, DType::float64);
  std::generate_n(image.data<double>(), image.size(),
                  [&] { return std::normal_distribution<double>()(generator); });
  return image;
}

double relative_difference(const Array& found, const Array& expected) {
  double error = 0;
  double norm = 0;
  for (Index i = 0; i < expected.size(); ++i) {
    error += std::pow(found[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return std::sqrt(error / norm);
}

/// Two sources and noise, in two windows of different widths.
VisibilityArrays observe(Index times) {
  const Direction centre = {1, -0.6};
  const Sky sky = {{{{1.001, -0.6004}, {1}}, {{0.9995, -0.599}, {0.2}}}};
  VisibilityArrays both;
  for (const Index channels : {3, 2}) {
    const auto blank = blank_source({.antennas = spiral_layout(10, 2000),
                                     .phase_centre = centre,
                                     .times = times,
                                     .integration = 20000.0 / times,
                                     .channels = channels,
                                     .frequency = 1e9 + 1e8 * channels,
                                     .correlations = {Correlation::i}});
    VisibilityArrays one;
    predict(*blank, {sky_predictor("sky", sky, blank->observation())},
            *array_sink(blank->observation(), one), {.noise = 0.1});
    if (both.windows.empty()) {
      both = one;
      continue;
    }
    both.observation.windows.push_back(one.observation.windows[0]);
    both.windows.push_back(one.windows[0]);
  }
  return both;
}

TEST(GpuRadio, GriddingMeetsItsAccuracyAndIsAdjoint) { check_against_direct_sums(on_gpu()); }

TEST(GpuRadio, TheHessianIsTheCpus) {
  for (const Shape& shape : {Shape{64, 64}, Shape{45, 70}}) {
    const Array psf = random_image(2 * shape[0], 2 * shape[1]);
    const Array image = random_image(shape[0], shape[1]);
    const Array exact = Hessian<double>(psf, shape).apply(image);
    EXPECT_LT(relative_difference(Hessian<double>(psf, shape, on_gpu()).apply(image), exact),
              1e-14);
    EXPECT_LT(relative_difference(Hessian<float>(psf, shape, on_gpu()).apply(image), exact), 1e-6);
  }
}

TEST(GpuRadio, ReducesWindowsAndSubBandsAsTheCpuDoes) {
  const auto source = array_source(observe(8));
  const ReductionOptions options = {.grid = {72, 50, 5e-5},
                                    .weighting = {Weighting::Scheme::briggs},
                                    .channels_out = 2,
                                    .gridding = {1e-6}};
  const Reduction cpu = reduce(*source, options);
  const Reduction gpu = reduce(*source, options, on_gpu());
  for (const int band : {0, 1}) {
    EXPECT_LT(relative_difference(gpu.bands[band].dirty, cpu.bands[band].dirty), 1e-9);
    EXPECT_LT(relative_difference(gpu.bands[band].psf, cpu.bands[band].psf), 1e-9);
  }
}

TEST(GpuRadio, ImagesALargeFieldWithErrorBarsAsTheCpuDoes) {
  const auto source = array_source(observe(24));
  const ReductionOptions options = {.grid = {96, 96, 3e-5}};
  const Deconvolution cpu = image(*source, options, {.samples = 4}).deconvolution;
  const Deconvolution gpu = image(*source, options, {.samples = 4}, on_gpu()).deconvolution;
  EXPECT_GT(gpu.major_cycles, 0);
  EXPECT_LT(relative_difference(gpu.mean.restored, cpu.mean.restored), 1e-3);
  EXPECT_LT(relative_difference(gpu.deviation, cpu.deviation), 0.02);
}

}  // namespace
}  // namespace skerry::radio
