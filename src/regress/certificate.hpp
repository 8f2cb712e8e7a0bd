#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "regress/batch.hpp"

namespace skerry::regress {

/// The part of the loss's slope `g` that the penalty's subgradient at `b` cannot balance.
inline double imbalance(const Term& term, double lambda, double b, double g) {
  const double l1 = lambda * term.l1;
  const double ridge = lambda * term.l2 * b;
  const double least = b <= term.lower ? -HUGE_VAL : ridge + (b > 0 ? l1 : -l1);
  const double most = b >= term.upper ? HUGE_VAL : ridge + (b < 0 ? -l1 : l1);
  return g - std::max(least, std::min(g, most));
}

/// The rounding error of a slope, for a target of that norm and coefficients of that L1 norm.
inline double slope_rounding(double target_norm, double b_size) {
  return 2e-15 * (target_norm + b_size);
}

/// The duality gap over the objective, at the dual point t r: the fit's own residual, scaled down
/// as far as feasibility needs. Columns with b = 0 and a balanced slope may be left out.
double relative_gap(std::span<const Term> terms, double lambda, std::span<const double> b,
                    std::span<const double> g, double residual_square, double target_norm);

Vector lane_of(const Panel& panel, Index lane);

}  // namespace skerry::regress
