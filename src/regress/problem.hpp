#pragma once

#include "regress/loss.hpp"
#include "regress/matrix.hpp"

namespace skerry::regress {

/// How the data maps to columns of unit norm: z = √w (x − mean) / norm.
struct Scaling {
  /// 0 without an intercept.
  Vector means;
  /// 0 for a column that can explain nothing.
  Vector norms;
  Vector deviations;
  double target_mean = 0;
  double target_norm = 0;
  double target_deviation = 0;

  /// From moments whose last entry is the target's.
  Scaling(ColumnMoments moments, bool intercept);

  /// Without an intercept, large offsets make columns so alike that a Gram matrix blurs them.
  bool has_parallel_columns() const;
};

/// The standardised data of one fit, with a working set of its columns that only grows.
class Problem {
 public:
  explicit Problem(Scaling initial) : scaling(std::move(initial)) {}
  virtual ~Problem() = default;

  const Scaling scaling;
  /// The column at each position of the working set.
  Shape members;

  /// `admit` may replace it.
  virtual Loss& loss() = 0;
  virtual void admit(std::span<const Index> columns) = 0;
  /// Zᵀ r for every column, given the coefficients of the members.
  virtual void full_gradient(const Panel& b, Panel& g) = 0;

  bool is_complete() const { return members.size() == scaling.norms.size(); }
};

/// The rows of a regression, checked.
struct Sample {
  const Matrix& x;
  std::span<const double> y;
  /// They sum to 1.
  Vector weights;
  bool intercept;
  std::span<const std::string> names;
  /// Slopes come from the residual. That is slower, but a Gram matrix squares the condition number.
  bool avoids_gram = false;
};

/// Reads columns as the solver asks for them. `weights` sum to 1, and replace the sample's.
std::unique_ptr<Problem> working_set_problem(const Sample& sample, const Vector& weights,
                                             double spare_bytes, Team& team);

}  // namespace skerry::regress
