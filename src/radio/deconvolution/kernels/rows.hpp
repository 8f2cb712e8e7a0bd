#pragma once

#include <array>
#include <span>

#include "skerry/array.hpp"

namespace skerry::radio {

/// Rows are padded as a Grid's are, so whole vectors may be read and written.
template <class T>
class RowKernels {
 public:
  static const RowKernels& get();

  /// out[x] = the sum of factors[k] rows[k][x]. `out` may be one of the rows.
  virtual void combine(std::span<const T* const> rows, const T* factors, Index count,
                       T* out) const = 0;
  /// The sum of squares, and the largest absolute value.
  virtual std::array<double, 2> measure(const T* row, Index count) const = 0;
  /// Writes the places where |row| is above a level, and returns their number.
  virtual Index find_above(const T* row, Index count, T level, std::int32_t* places) const = 0;

 protected:
  ~RowKernels() = default;
};

}  // namespace skerry::radio
