#pragma once

#include "regress/path.hpp"

namespace skerry::regress {

struct LeastSquares {
  PathPoint point;
  LeastSquaresStatistics statistics;
};

/// Householder QR, taking the rows in blocks. `weights` sum to 1, and replace the sample's.
/// `weight_scale` is the mean of the user's positive weights.
LeastSquares least_squares(const Sample& sample, const Vector& weights, double weight_scale,
                           double storage_error, const Options& options, Team& team,
                           const Progress& progress);

/// Along the difference of nearly equal columns, a slope is lost in rounding while the objective
/// can still fall far, so no gap holds. Throws ConvergenceError if the columns whose `terms` are
/// not fixed have such a direction. Copies that differ by rounding alone have none.
void refuse_near_copies(const Sample& sample, std::span<const Term> terms, Team& team,
                        const Progress& progress);

}  // namespace skerry::regress
