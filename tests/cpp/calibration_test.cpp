#include "skerry/calibration.hpp"

#include <gtest/gtest.h>

#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

/// Several chunks of a point source, corrupted by gains.
class Calibrating : public testing::Test {
 protected:
  void SetUp() override {
    const auto blank =
        blank_source({.antennas = spiral_layout(9, 1000), .times = 70, .channels = 70});
    const Observation& observation = blank->observation();
    model = {sky_predictor("point", {{{observation.phase_centre, {1}}}}, observation)};
    const Gains truth = random_gains(observation, {{"point"}}, GainKind::diagonal, {}, 0);
    VisibilityArrays arrays;
    predict(*blank, model, *array_sink(observation, arrays), {&truth, 0.5}, {3});
    source = array_source(arrays);
  }

  Model model;
  std::unique_ptr<VisibilitySource> source;
};

TEST_F(Calibrating, ThreadsChangeNothing) {
  const CalibrationOptions cases[] = {{.kind = GainKind::full, .channels = 35, .robust = true},
                                      {.method = CalibrationMethod::mgvi, .samples = 6}};
  for (const CalibrationOptions& options : cases) {
    const Calibration one = calibrate(*source, model, options, {1});
    EXPECT_EQ(one.gains.values, calibrate(*source, model, options, {3}).gains.values);
    EXPECT_NEAR(one.chi2_after, 1, 0.15);
  }
}

TEST_F(Calibrating, AFailingSinkStopsEveryThread) {
  struct FullDisk final : VisibilitySink {
    void write(const Chunk&) override { throw Error("full"); }
  } sink;
  EXPECT_THROW(apply(*source, calibrate(*source, model).gains, sink, {}, {3}), Error);
}

}  // namespace
}  // namespace skerry::radio
