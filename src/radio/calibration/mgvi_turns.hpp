#pragma once

#include <complex>
#include <span>
#include <vector>

#include "radio/calibration/smooth_prior.hpp"

namespace skerry::radio {

/// One antenna's log-gains, by time and frequency.
struct Track {
  std::vector<std::complex<double>> logs;
  /// By time: whether the data show the gain, and whether it lies in a gap across which the number
  /// of whole turns is in doubt.
  std::vector<bool> seen, unsure;
};

/// Gives each phase the most likely number of whole turns across each gap in time, under a smooth
/// process fitted to the stretches between gaps. `noise` is about the variance of a phase's mean
/// over frequency.
void count_turns(std::span<Track> tracks, std::span<const double> times, double noise);

}  // namespace skerry::radio
