#pragma once

#include <variant>

#include "regress/kernels/path_step.hpp"
#include "regress/kernels/products.hpp"

namespace skerry::regress {

using Block = std::variant<Strided<float>, Strided<double>>;

/// The rows u = root (x − shift, y − shift, 1) of a block, sorted into groups.
struct GroupedRows {
  /// A group has a multiple of this many places. Those to spare have the root 0.
  static constexpr Index unit = 16;

  struct Place {
    Index row;
    double root;
    double target;
  };
  const Place* places;
  Index count;
  /// The first place of each group, and then the end.
  const Index* starts;
  const double* shift;
};

/// Σ u uᵀ over each group, as the GPU holds it.
struct GramSums {
  /// The length of u.
  Index length;
  Index groups;
  /// Starts as zeros.
  double* parts;
};

/// A GPU's products of dense matrices, all in float64. Every pointer is to its memory, and the
/// groups of a Strided are evenly spaced.
class GramKernels {
 public:
  static constexpr char symbol[] = "gram";

  /// The numbers that `GramSums::parts` must hold.
  virtual Index parts_size(Index length, Index groups) const = 0;
  virtual void add_rows(const Block& x, const GroupedRows& rows, const GramSums& sums) const = 0;
  /// Writes the lower triangle of one group, with rows that are `step` apart.
  virtual void read_sums(const GramSums& sums, Index group, double* out, Index step) const = 0;
  /// C += A B.
  virtual void multiply(const Block& a, const Lanes* b, Lanes* c) const = 0;
  /// Takes `count` steps on the loss with this Gram matrix and these correlations.
  virtual void take_steps(const Strided<double>& gram, const double* correlations,
                          const PathStep& step, Pace* paces, Index count) const = 0;

 protected:
  ~GramKernels() = default;
};

}  // namespace skerry::regress
