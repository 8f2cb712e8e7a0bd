#pragma once

#include "core/ranks.hpp"
#include "regress/batch.hpp"
#include "regress/kernels/system_step.hpp"

namespace skerry::regress {

/// A square matrix with a unit diagonal, in narrow floats with a scale for each row.
/// Of a symmetric one, only the part below the diagonal is held. Each rank holds its own rows.
class PackedMatrix {
 public:
  PackedMatrix(Index size, Storage storage, bool symmetric, Ranks& ranks);

  /// The bytes of this rank's rows.
  static double bytes_for(Index size, Storage storage, bool symmetric, const Ranks& ranks);

  /// The values that `set_row` takes for that row.
  Index row_length(Index row) const { return symmetric_ ? row : size_; }
  /// Any diagonal element among `values` must be 0. Rows may be set side by side.
  void set_row(Index row, std::span<const double> values);
  /// Call it once all rows are set. Null leaves the matrix on the host.
  void move_to(Gpu* gpu);
  /// y = A x, for an x of moderate size. The sums do not depend on the thread count. The pointers
  /// are to where the matrix lies. A GPU skips the product if `course` has stopped.
  void multiply(const double* x, double* y, Team& team, const Course* course = nullptr) const;

  Gpu* gpu() const { return elements_.gpu(); }
  bool is_divided() const { return ranks_.size() > 1; }
  std::span<const std::byte> bytes() const { return elements_.bytes(); }

 private:
  template <class T>
  void set_row_as(Index row, std::span<const double> values);
  template <class T>
  void multiply_as(const double* x, double* y, Team& team) const;

  Index size_;
  Storage storage_;
  bool symmetric_;
  Ranks& ranks_;
  /// The first byte of each strip, and then the end. Other ranks' strips are empty.
  Buffer<Index> starts_;
  Buffer<double> scales_;
  Buffer<std::byte> scratch_;
  Buffer<std::byte> elements_;
};

}  // namespace skerry::regress
