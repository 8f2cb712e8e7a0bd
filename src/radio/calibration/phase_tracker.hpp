#pragma once

#include "radio/calibration/mgvi_slips.hpp"

namespace skerry::radio {

/// Follows a phase through time afresh, over the whole circle, by dynamic programming.
class PhaseTracker {
 public:
  using Series = std::vector<PhaseEvidence>;
  struct Step {
    /// From the fit to the likeliest track: whole turns, unless they part by over a right angle.
    double angle = 0;
    /// Whether a plausible track passes far from the fit near this time.
    bool is_doubtful = false;
  };

  /// Learns from some fitted series how fast phases move and bend.
  PhaseTracker(std::span<const Series> series, std::span<const double> times);

  /// One step for each time, or none if the data clearly support the fit.
  std::vector<Step> track(const Series& series) const;

 private:
  /// Consecutive times, taken together.
  struct Block : PhaseEvidence {
    Range times;
  };
  using Stretch = std::vector<Block>;

  /// It is cut where the data are missing.
  std::vector<Stretch> stretches_of(const Series& series) const;
  std::vector<Step> follow(const Stretch& blocks) const;

  std::span<const double> times_;
  double step_;
  /// The times in a block, and the deviation of a phase's second difference between blocks.
  Index length_ = 1;
  double bend_ = 0;
};

}  // namespace skerry::radio
