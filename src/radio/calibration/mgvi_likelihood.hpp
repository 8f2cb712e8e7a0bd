#pragma once

#include "core/random.hpp"
#include "radio/calibration/mgvi_start.hpp"

namespace skerry::radio {

/// The energy sum |V - g_p X conj(g_q)|² / noise, as a function of log-amplitudes and phases.
/// Re(JᴴWJ) has no terms between cells, hands or parts. It is kept as one block for each cell and
/// hand, with the terms between antennas. Calls on a cell take `rows` of its columns.
class GainLikelihood {
 public:
  /// Empties the cells.
  GainLikelihood(std::span<Cell> cells, const GainGrid& grid, const MgviStart& start);

  /// Sets the amplitudes at which the metric is taken.
  void linearise(const Floats& log_amplitudes, Team& team);
  /// The metric's diagonal, which both parts share.
  const Floats& diagonal() const { return diagonal_; }

  /// Replaces the rows with their product with the metric. `space` has room for twice as many.
  void apply_metric(Part part, Index cell, float* values, Index rows, float* space) const;
  /// Fills up to 16 rows with back-projected noise, whose covariance is the metric.
  void draw_noise(Part part, Index cell, float* values, Index rows, NormalStream& stream) const;
  /// Adds the gradients at all the rows to one row of each of `sums`. Returns the sum of their
  /// energies, less the constant part. `space` has room for eight times the rows.
  double add_gradients(Index cell, const ByPart<const float*>& points, Index rows,
                       const ByPart<float*>& sums, float* space) const;

  /// The energy of the data alone, and their count.
  double constant() const { return constant_; }
  double count() const { return count_; }

 private:
  /// Of sum |X|², and the two parts of sum conj(X) V.
  enum Matrix { model, real, imaginary };
  float* block(Index cell, Index hand, Matrix matrix) const;
  /// to = from × the block of each hand.
  void multiply(Index cell, Matrix matrix, const float* from, Index rows, float* to) const;

  GainGrid grid_;
  Buffer<float> blocks_;
  /// |g|², as a field.
  Floats powers_, diagonal_;
  double constant_ = 0, count_ = 0;
};

}  // namespace skerry::radio
