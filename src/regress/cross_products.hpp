#pragma once

#include "regress/problem.hpp"

namespace skerry::regress {

/// Σ w u uᵀ for u = (x − shift, y − shift, 1), over each group of rows, from one pass.
/// The groups add up, so every fold of a cross-validation comes from the same pass.
class CrossProducts {
 public:
  /// `groups` has an entry below `count` for each row, or is empty for one group. The execution's
  /// ranks each pass over their own rows, and all get the sums.
  CrossProducts(const Sample& sample, std::span<const int> groups, int count, Team& team,
                const Execution& execution);

  static double bytes(Index columns, int count);

  /// The problem on every group but one; -1 leaves none out.
  std::unique_ptr<Problem> problem(int left_out, Team& team) const;
  /// The weighted mean squared error of a model on one group.
  double error(int group, double intercept, std::span<const Index> columns,
               std::span<const double> coefficients) const;

 private:
  void add_on_cpu(const Sample& sample, std::span<const int> groups, Team& team,
                  const Execution& execution);
  void add_on_gpu(const Sample& sample, std::span<const int> groups, Gpu& gpu,
                  const Execution& execution);
  /// Only the lower triangle is filled.
  const double* row(int group, Index index) const {
    return &sums_[(group * side_ + index) * side_];
  }

  Index columns_;
  Index side_;
  int count_;
  bool intercept_;
  Vector shift_;
  Buffer<double> sums_;
};

}  // namespace skerry::regress
