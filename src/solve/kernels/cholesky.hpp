#pragma once

#include "core/grid.hpp"

namespace skerry {

/// A panel is 16 rows of a matrix, stored column by column.
template <class T>
class CholeskyKernels {
 public:
  static const CholeskyKernels& get();

  /// Solves x Lᵀ = row for each row of a panel whose first column is `first`, up to column `last`.
  /// The panels of L lie `pitch` apart. If the panel is one of them, it is completed as the factor.
  /// Returns false at a pivot that is not positive.
  virtual bool substitute(T* panel, Index first, Index last, const T* factor,
                          Index pitch) const = 0;
  /// sums[column][lane] += panel[column][lane] rows[lane]
  virtual void add_scaled(const T* panel, Index columns, const T* rows, T* sums) const = 0;
  /// rows = panel vector
  virtual void multiply(const T* panel, Index columns, const T* vector, T* rows) const = 0;

 protected:
  ~CholeskyKernels() = default;
};

}  // namespace skerry
