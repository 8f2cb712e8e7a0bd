#pragma once

#include <vector>

#include "core/grid.hpp"

namespace skerry {

/// The lower triangle of a symmetric matrix, in panels of 16 rows.
class PanelMatrix {
 public:
  /// Zeros.
  explicit PanelMatrix(Index size)
      : size_(size), padded_(round_up(size, lanes)), values_(padded_ * padded_) {}

  double& operator()(Index row, Index column) {
    return values_[(row / lanes * padded_ + column) * lanes + row % lanes];
  }

 private:
  friend class InverseFactor;
  Index size_;
  Index padded_;
  std::vector<double> values_;
};

/// The inverse of a positive-definite matrix of up to some hundreds of rows, held as L⁻ᵀ.
class InverseFactor {
 public:
  /// Inverts matrix + diag(ridge), or returns false if that is not positive definite.
  bool invert(const PanelMatrix& matrix, std::span<const double> ridge);
  /// out = inverse in
  void apply(const double* in, double* out) const;
  std::vector<double> diagonal() const;

 private:
  /// Panel p starts at column 16 p.
  Index start_of(Index row) const { return row * (2 * padded_ + lanes - row) / 2; }

  Index size_ = 0;
  Index padded_ = 0;
  std::vector<double> panels_;
};

}  // namespace skerry
