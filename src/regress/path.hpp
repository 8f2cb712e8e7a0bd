#pragma once

#include "regress/problem.hpp"

namespace skerry::regress {

/// The model at one λ, in the data's units.
struct PathPoint {
  double intercept = 0;
  Shape columns;
  Vector coefficients;
  double gap = 0;
  double r_squared = 0;
};
using Path = std::vector<PathPoint>;

/// One penalty on one problem.
struct Penalty {
  /// The bounds, factors, standardisation and stopping rules.
  const Options& options;
  double l1_ratio;
  /// Multiply the L1 term; empty unless the model is adaptive.
  Vector adaptive_weights = {};
  bool is_gaenet = false;
  /// Columns of the largest adaptive weight, whose first fit was 0, are dropped.
  double weight_ceiling = HUGE_VAL;
  /// Where any Jacobi steps run.
  Gpu* gpu = nullptr;
};

/// Called with the fraction done. It may throw.
using Progress = std::function<void(double)>;

/// The least λ at which no penalised column enters.
double largest_lambda(Problem& problem, const Penalty& penalty);

/// The least and greatest ridge term at λ = 1, over a column's variance. Both are 0 without one.
std::pair<double, double> ridge_strengths(const Scaling& scaling, const Penalty& penalty);

/// The terms of the columns whose penalty at `lambda` is too slight to tell from rounding error.
/// The others are fixed at 0.
std::vector<Term> unpenalised_terms(const Scaling& scaling, const Penalty& penalty, double lambda);

/// `lambdas` fall.
Path solve_path(Problem& problem, const Penalty& penalty, std::span<const double> lambdas,
                const Progress& progress);

/// u = (|s b| / s_y + 1 / n)^−γ.
Vector adaptive_weights(const Scaling& scaling, const PathPoint& pilot, const Options& options,
                        double rows);

}  // namespace skerry::regress
