#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "regress/batch.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {

/// The subgradient of the penalty at `b` that is nearest to the loss's slope `g`.
inline double balance(const Term& term, double lambda, double b, double g) {
  const double l1 = lambda * term.l1;
  const double ridge = lambda * term.l2 * b;
  const double least = b <= term.lower ? -HUGE_VAL : ridge + (b > 0 ? l1 : -l1);
  const double most = b >= term.upper ? HUGE_VAL : ridge + (b < 0 ? -l1 : l1);
  return std::max(least, std::min(g, most));
}

inline double imbalance(const Term& term, double lambda, double b, double g) {
  return g - balance(term, lambda, b, g);
}

/// The rounding error of a slope, for a target of that norm and coefficients of that L1 norm.
inline double slope_rounding(double target_norm, double b_size) {
  return 2e-15 * (target_norm + b_size);
}

/// The duality gap over the objective, at the dual point t r: the fit's own residual, scaled down
/// as far as feasibility needs. Columns with b = 0 and a balanced slope may be left out.
double relative_gap(std::span<const Term> terms, double lambda, std::span<const double> b,
                    std::span<const double> g, double residual_square, double target_norm);

struct Accuracy {
  double target_norm;
  /// The relative gap that is asked for.
  double tolerance;
  /// A change of the objective that is too small to matter, even where that is next to 0.
  double floor;
};

/// The flattest direction that products of float64 columns resolve.
constexpr double least_curvature = 1e-14;

/// The gap forgives slopes at the level of rounding, but along a nearly flat direction these can
/// hide a real descent. Returns whether they cannot at `b`, or whether the last Newton step, which
/// would have found it, had next to no `gain`.
bool is_settled(std::span<const Term> terms, double lambda, std::span<const double> b,
                double residual_square, const Accuracy& accuracy, double gain = HUGE_VAL);

/// Rounding, not the limit on iterations, keeps a fit from its certificate.
struct RoundingError : ConvergenceError {
  RoundingError()
      : ConvergenceError(
            "the columns are too nearly dependent to certify the fit in float64; standardise "
            "them, centre those with large offsets, or raise --lambda, --lambda-min-ratio or "
            "--tolerance") {}
};

Vector lane_of(const Panel& panel, Index lane);

}  // namespace skerry::regress
