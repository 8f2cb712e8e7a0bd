#pragma once

#include "radio/calibration/mgvi_start.hpp"

// Where a fitted phase goes the wrong way round the circle, no descent brings it back, and samples
// about the fit do not show it.
namespace skerry::radio {

/// What the data say of one gain's phase, if all the other gains are right.
struct PhaseEvidence {
  /// As fitted, and unwrapped.
  double phase = 0;
  /// Turning it by d adds Re(pull exp(-i d)) to the log-likelihood, less a constant.
  std::complex<double> pull = 0;
  /// If the fit is right, this is the pull's mean, and the variance of each of its parts.
  double weight = 0;
};

/// Both are fields.
struct Slips {
  /// What to add to the phases to undo the slips. Empty if there are none.
  Floats angles;
  /// Where the data contradict the fit, or would allow a very different one.
  std::vector<char> doubts;
};

/// The evidence is a field.
Slips find_slips(std::span<const PhaseEvidence> evidence, const GainGrid& grid,
                 std::span<const double> times, Team& team);

}  // namespace skerry::radio
