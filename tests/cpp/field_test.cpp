// The C++ interface. These also take the sanitizers through every method on several threads.

#include "skerry/field.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "skerry/bands.hpp"
#include "skerry/error.hpp"
#include "skerry/lens.hpp"

namespace skerry::field {
namespace {

double root_mean_square_difference(const Array& a, const Array& b) {
  double sum = 0;
  for (Index i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b[i], 2);
  return std::sqrt(sum / static_cast<double>(a.size()));
}

TEST(Field, SpectrumInterpolatesAndExtrapolates) {
  const Spectrum spectrum({1, 4, 8}, {16, 1, 0.5});
  EXPECT_DOUBLE_EQ(spectrum(0), 16);
  EXPECT_NEAR(spectrum(2), 4, 1e-12);
  EXPECT_NEAR(spectrum(32), 0.125, 1e-12);
  EXPECT_DOUBLE_EQ(Spectrum({1, 2}, {1, 3})(50), 3);
  EXPECT_DOUBLE_EQ(Spectrum({0, 2, 4}, {0, 6, 0})(1), 3);
  EXPECT_DOUBLE_EQ(Spectrum({0, 2, 4}, {0, 6, 0})(5), 0);
  EXPECT_THROW(Spectrum({1, 1}, {1, 1}), InputError);
}

TEST(Field, WhiteSignalAndNoiseShrinkEachPixel) {
  const std::vector<float> values = {1, -2, 3, 0.5, NAN, -1};
  const Filtered result =
      filter(Array::view(values.data(), {2, 3}), {.noise_var = 1.0, .power_map = 3.0});
  for (Index i = 0; i < 6; ++i) EXPECT_NEAR(result.image[i], i == 4 ? 0 : 0.75 * values[i], 1e-4);
}

TEST(Field, AllMethodsAgreeOnEveryKindOfGrid) {
  const Execution execution = {.threads = 3};
  for (const Shape& shape : {Shape{1031}, Shape{257, 259}, Shape{9, 7, 33}}) {
    for (const Boundary boundary : {Boundary::periodic, Boundary::open}) {
      SCOPED_TRACE(to_string(shape));
      const Model model = {.noise_var = 4.0,
                           .spectrum = Spectrum({0.5, 2}, {4, 1}),
                           .beam = 1,
                           .boundary = boundary};
      const Array data = simulate(shape, model, {}, execution).data;
      const Array answer = filter(data, model, {}, execution).image;
      const FilterOptions messenger = {.method = FilterMethod::messenger, .tolerance = 1e-3};
      EXPECT_LT(
          root_mean_square_difference(filter(data, model, messenger, execution).image, answer),
          1e-3);
      for (const SampleOptions& options :
           {SampleOptions{.samples = 8},
            SampleOptions{
                .method = SampleMethod::messenger, .samples = 16, .chains = 2, .burn_in = 0}}) {
        EXPECT_LT(root_mean_square_difference(sample(data, model, options, execution).mean, answer),
                  0.55);
      }
    }
  }
}

TEST(Field, LensingAndBandPowersRunOnSeveralThreads) {
  const Execution execution = {.threads = 3};
  Model model = {.noise_var = 1.0, .spectrum = Spectrum({1}, {3}), .boundary = Boundary::periodic};
  const lens::Shear shear = {simulate({259, 255}, model, {.seed = 1}).data,
                             simulate({259, 255}, model, {.seed = 2}).data};
  // White E modes of power 3 under noise 1 are shrunk by 3/4, and have a variance of 3/4.
  const lens::Maps maps = lens::map(shear, model, {}, execution);
  EXPECT_NEAR(maps.kappa_e[700], 0.75 * maps.ks_e[700], 0.02);
  const Posterior posterior = lens::sample(shear, model, {.samples = 4}, execution);
  EXPECT_NEAR(root_mean_square_difference(posterior.mean, maps.kappa_e), std::sqrt(0.75 / 4), 0.01);
  model.spectrum.reset();
  for (const Index chains : {1, 3}) {
    const SpectrumPosterior bands =
        infer_spectrum({{shear.g1}, {shear.g2}}, model, {.bands = 1},
                       {.samples = 60, .chains = chains, .burn_in = 0}, execution);
    EXPECT_NEAR(bands.powers[0].median, 3, 0.15);
    EXPECT_NEAR(bands.powers[1].median, 0, 0.15);
  }
}

}  // namespace
}  // namespace skerry::field
