#include "solve/small_matrix.hpp"

#include <algorithm>
#include <cmath>

namespace skerry {

SmallMatrix gram(const SmallMatrix& factor) {
  SmallMatrix product(factor.size);
  for (Index i = 0; i < factor.size; ++i) {
    for (Index j = 0; j < factor.size; ++j) {
      for (Index k = 0; k < factor.size; ++k) product(i, j) += factor(i, k) * factor(j, k);
    }
  }
  return product;
}

// Jacobi's method: plane rotations, each of which zeroes one entry.
SmallMatrix diagonalise(SmallMatrix& matrix) {
  const Index n = matrix.size;
  SmallMatrix vectors(n);
  for (Index i = 0; i < n; ++i) vectors(i, i) = 1;
  for (bool rotated = true; rotated;) {
    rotated = false;
    for (Index p = 0; p < n; ++p) {
      for (Index q = p + 1; q < n; ++q) {
        if (!(std::abs(matrix(p, q)) > 1e-14 * (std::abs(matrix(p, p)) + std::abs(matrix(q, q)))))
          continue;
        rotated = true;
        const double angle = std::atan(2 * matrix(p, q) / (matrix(p, p) - matrix(q, q))) / 2;
        const auto rotate = [c = std::cos(angle), s = std::sin(angle)](double& a, double& b) {
          const double first = c * a + s * b;
          b = c * b - s * a;
          a = first;
        };
        for (Index k = 0; k < n; ++k) rotate(matrix(k, p), matrix(k, q));
        for (Index k = 0; k < n; ++k) rotate(matrix(p, k), matrix(q, k));
        for (Index k = 0; k < n; ++k) rotate(vectors(k, p), vectors(k, q));
        matrix(p, q) = matrix(q, p) = 0;
      }
    }
  }
  return vectors;
}

// Gaussian elimination, applied to `other` from both sides, leaves A diagonal.
ShiftedInverse shifted_inverse(const SmallMatrix& matrix, double scale, double shift,
                               const double* other) {
  const Index n = matrix.size;
  if (n == 1) {
    const double value = scale * matrix(0, 0) + shift;
    return {value, other[0] / value};
  }
  SmallMatrix a(n);
  SmallMatrix b(n);
  for (Index i = 0; i < n * n; ++i) a.entries[i] = scale * matrix.entries[i];
  for (Index i = 0; i < n; ++i) a(i, i) += shift;
  std::copy_n(other, n * n, b.entries.begin());
  ShiftedInverse result = {1, 0};
  for (Index k = 0; k < n; ++k) {
    result.determinant *= a(k, k);
    result.trace += b(k, k) / a(k, k);
    for (Index i = k + 1; i < n; ++i) {
      const double factor = a(i, k) / a(k, k);
      for (Index j = k; j < n; ++j) {
        a(i, j) -= factor * a(k, j);
        b(i, j) -= factor * b(k, j);
      }
      for (Index j = k; j < n; ++j) b(j, i) -= factor * b(j, k);
    }
  }
  return result;
}

}  // namespace skerry
