#pragma once

#include "core/ranks.hpp"
#include "radio/calibration/kernels/calibration.hpp"
#include "radio/chunk_stream.hpp"
#include "skerry/calibration.hpp"

namespace skerry::radio {

/// The sums of one solution interval, by baseline.
struct Cell {
  /// Its place along the gains' axes.
  Index time, column;
  std::vector<float> sums;
};

/// Divides an observation into solution intervals, and reduces its visibilities to their sums.
/// Each rank takes a run of the intervals or, if there are too few, a run of the rows of each.
class Intervals {
 public:
  Intervals(const Observation& observation, const Model& model, const CalibrationOptions& options,
            Ranks& ranks);

  const SumLayout& layout() const { return layout_; }
  Shape shape() const { return axes_.shape(); }
  /// With every axis, and every value flagged.
  Gains flagged_gains() const;
  /// The gains' columns that belong to a window, ascending in frequency.
  std::vector<Index> columns_of(Index window) const;

  /// One pass. `prepare` may change a piece's weights. `take` gets this rank's cells as they become
  /// whole, in multiples of 16 until the last. Throws InputError if there is nothing to solve.
  void gather(VisibilitySource& source, Team& team, const Execution& execution,
              const ChunkStream::Work& prepare, const std::function<void(std::span<Cell>)>& take);

  /// What the last pass found of a direction's model.
  enum class Polarisation { none, parallel_hands, cross_hands };
  Polarisation polarisation(Index direction) const;

 private:
  /// Channels that are summed in one go, all in one interval.
  struct Segment {
    Range channels;
    Index interval;
  };
  struct Band {
    std::vector<Segment> segments;
    /// For each interval in frequency.
    std::vector<Index> columns;
    /// For each interval in time.
    std::vector<Index> rows;
    /// Those that are this rank's.
    Range own = {0, 0};
    /// Where each hand is among the window's correlations, or -1.
    std::array<int, 4> places;
  };
  class Gatherer;

  void divide_times(Index length);
  void divide_channels(const CalibrationOptions& options);
  void share_times();
  Index time_of(double time) const;
  void sum_rows(Piece& piece, std::vector<Lanes>& space) const;
  void check_totals() const;

  const Observation& observation_;
  const Model& model_;
  Ranks& ranks_;
  SumLayout layout_;
  Gains axes_;
  std::vector<Band> bands_;
  /// For each window, the rows among which this rank's lie.
  std::vector<RowRange> own_rows_;
  /// Whether the ranks divide the rows, and add up their sums.
  bool shares_intervals_ = false;
  /// The sums of all baselines and intervals, by hand.
  std::vector<double> totals_;
};

}  // namespace skerry::radio
