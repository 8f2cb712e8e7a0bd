#pragma once

#include "core/team.hpp"
#include "regress/batch.hpp"
#include "skerry/regress.hpp"

namespace skerry::regress {

/// A square matrix with a unit diagonal, in narrow floats with a scale for each row.
/// Of a symmetric one, only the part below the diagonal is held.
class PackedMatrix {
 public:
  PackedMatrix(Index size, Storage storage, bool symmetric);

  static double bytes_for(Index size, Storage storage, bool symmetric);

  /// The values that `set_row` takes for that row.
  Index row_length(Index row) const { return symmetric_ ? row : size_; }
  /// Any diagonal element among `values` must be 0. Rows may be set side by side.
  void set_row(Index row, std::span<const double> values);
  /// y = A x, for an x of moderate size. The sums do not depend on the thread count.
  void multiply(const Vector& x, Vector& y, Team& team) const;

  std::span<const std::byte> bytes() const { return elements_.bytes(); }

 private:
  template <class T>
  void set_row_as(Index row, std::span<const double> values);
  template <class T>
  void multiply_as(const Vector& x, Vector& y, Team& team) const;
  Index tiles(Index strip) const;

  Index size_;
  Storage storage_;
  bool symmetric_;
  /// The first byte of each strip, and then the end.
  Shape starts_;
  Vector scales_;
  Buffer<std::byte> elements_;
};

}  // namespace skerry::regress
