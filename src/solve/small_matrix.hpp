#pragma once

#include <array>

#include "skerry/array.hpp"

namespace skerry {

/// A square matrix that is too small, and too often needed, to be worth a call to LAPACK.
struct SmallMatrix {
  static constexpr Index largest = 8;

  explicit SmallMatrix(Index order) : size(order) {
    for (Index i = 0; i < size * size; ++i) entries[i] = 0;
  }

  double& operator()(Index row, Index column) { return entries[row * size + column]; }
  double operator()(Index row, Index column) const { return entries[row * size + column]; }

  Index size;
  std::array<double, largest * largest> entries;
};

/// factor factorᵀ
SmallMatrix gram(const SmallMatrix& factor);

/// Makes a symmetric matrix diagonal, and returns the eigenvectors as columns.
SmallMatrix diagonalise(SmallMatrix& matrix);

/// Of A = scale matrix + shift I, which must be positive definite.
struct ShiftedInverse {
  double determinant;
  /// trace(A⁻¹ other)
  double trace;
};
ShiftedInverse shifted_inverse(const SmallMatrix& matrix, double scale, double shift,
                               const double* other);

}  // namespace skerry
