#pragma once

#include "radio/calibration/mgvi_likelihood.hpp"
#include "radio/calibration/mgvi_scales.hpp"

namespace skerry::radio {

/// Where the data are, from the diagonal of the metric.
struct WeightProfile {
  WeightProfile(const Floats& diagonal, const GainGrid& grid);
  /// The mean over cells.
  std::vector<double> by_column;
  /// Along time and along frequency, each with a mean of 1.
  GridAxes by_axis;
};

/// One part as A ξ, with ξ standard normal. A is a Kronecker product of roots along time and
/// frequency, and a constant. ξ is by mode in time, mode in frequency, row and column; several
/// rows are several samples. The last mode is the constant.
class GainPrior {
 public:
  GainPrior(Part part, const PriorScales& scales, const GridAxes& axes, const GainGrid& grid,
            const WeightProfile& weights, Team& team);

  Index size(Index rows) const { return modes() * rows * grid_.columns(); }
  /// About how many modes the data determine.
  double determined() const { return determined_; }

  /// A ξ, by time and then as ξ is.
  Floats expand_in_time(const Floats& xi) const;
  /// Completes it for one time: by frequency, row and column.
  void expand_in_frequency(const Floats& halfway, Index time, float* cells) const;
  /// The transposes of the two.
  void reduce_in_frequency(const float* cells, Index time, Floats& halfway) const;
  Floats reduce_in_time(const Floats& halfway) const;
  Floats halfway(Index rows) const {
    return Floats(grid_.times * ranks_[1] * rows * grid_.columns());
  }

  /// Aᵀ of what change(cell, rows of the cell, space) leaves of A ξ.
  Floats sandwich(const Floats& xi, const std::function<void(Index, float*, float*)>& change) const;
  /// A ξ, for one row.
  Floats field(const Floats& xi) const;

  /// Solves (Aᵀ M A + I) x = b by conjugate gradients, to that error in the posterior's deviations.
  Floats solve(const GainLikelihood& likelihood, Floats b, double tolerance) const;
  /// Clears what plays no part: unused columns and modes, and the phase common to all antennas.
  void project(Floats& xi) const;

 private:
  class System;

  Index modes() const { return ranks_[0] * ranks_[1]; }
  void precondition(const Floats& residual, Floats& result) const;
  void multiply_in_time(const Floats& matrix, Index rows, const Floats& from, Floats& to) const;

  Part part_;
  GainGrid grid_;
  Team& team_;
  /// For each axis, with a last mode that is constant.
  std::array<Index, 2> ranks_;
  std::array<Floats, 2> roots_, transposes_;
  /// By mode. It is 0 where a mode is constant along just one axis.
  Floats deviations_;
  /// By column: 1 if it is used.
  Floats used_;
  /// The metric were each column's weights as the profile has them, factored, by mode and column.
  Floats reciprocals_, couplings_;
  double determined_ = 0;
};

}  // namespace skerry::radio
