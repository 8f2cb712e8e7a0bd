#pragma once

#include "regress/certificate.hpp"
#include "regress/loss.hpp"

namespace skerry::regress {

/// Newton steps on the coefficients that are free of kinks and bounds. Their Cholesky factor is
/// kept along the path, so the cost does not depend on how correlated the columns are.
class ActiveSet {
 public:
  /// Lowers the objective from `b` until the relative gap meets the tolerance. Returns whether it
  /// did so within `steps` steps. Throws if rounding makes that gap meaningless.
  bool solve(Loss& loss, std::span<const Term> terms, double lambda, const Accuracy& accuracy,
             Index steps, Vector& b);

  /// Rough nanoseconds for `count` values of λ with about `size` free coefficients.
  double cost(const Loss& loss, Index size, Index count, bool has_ridge) const;

  Index size() const { return std::ssize(members_); }

 private:
  double* row(Index index) const { return factor_.data() + index * capacity_; }
  void append(Loss& loss, std::span<const Index> columns, std::span<const Term> terms);
  void remove(Index position);
  /// x = (Rᵀ R)⁻¹ x.
  void substitute(Vector& x) const;
  /// Moves towards the minimum of the face, dropping coefficients that reach its edge. Returns
  /// the fall in the objective, to first order.
  double descend(std::span<const Term> terms, const Vector& excess, Vector& b);

  Shape members_;
  /// The upper factor R, by rows.
  Buffer<double> factor_;
  Index capacity_ = 0;
  double lambda_ = -1;
  /// Added to the diagonal. Dependent columns then give a long step along their null direction,
  /// which ends where one of them leaves. Later steps remove the bias.
  double damping_ = 1e-12;
};

}  // namespace skerry::regress
