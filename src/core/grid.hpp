#pragma once

#include <algorithm>
#include <array>

#include "core/memory.hpp"

namespace skerry {

/// The lanes of the widest vector. Layouts and random streams use this count on every machine.
constexpr Index lanes = 16;

/// The lengths of a grid of up to three axes; absent axes lead, with length 1.
struct Extents {
  Index z = 1;
  Index y = 1;
  Index x = 1;

  Index rows() const { return z * y; }
  Index size() const { return z * y * x; }
  std::array<Index, 3> axes() const { return {z, y, x}; }
  int dimensions() const { return z > 1 ? 3 : y > 1 ? 2 : 1; }
  bool operator==(const Extents&) const = default;

  /// Applies `change` to the length of each axis that is present.
  template <class Change>
  Extents map(const Change& change) const {
    return {z > 1 ? change(z) : 1, y > 1 ? change(y) : 1, x > 1 ? change(x) : 1};
  }
  /// The row of `this` at which row `row` of a window in its first corner lies.
  Index row_from(const Extents& window, Index row) const {
    return window.z == 1 ? row : row / window.y * y + row % window.y;
  }
  /// The inverse of `row_from`, or -1 for a row outside the window.
  Index row_in(const Extents& window, Index row) const {
    if (z == 1) return row < window.y ? row : -1;
    return row / y < window.z && row % y < window.y ? row / y * window.y + row % y : -1;
  }
};

/// A working array whose rows are aligned and padded, so that kernels need no remainder loops.
/// A row may be read from index -1 and written up to the next multiple of 32, inclusive.
template <class T>
class Grid {
 public:
  Grid() = default;
  explicit Grid(const Extents& extents, Gpu* gpu = nullptr)
      : extents_(extents),
        pitch_(pitch_of(extents)),
        values_(extents.rows() * pitch_ + lanes, gpu) {}

  static Index pitch_of(const Extents& extents) { return round_up(extents.x, 2 * lanes) + lanes; }
  static double bytes_of(const Extents& extents) {
    return static_cast<double>(extents.rows()) * static_cast<double>(pitch_of(extents)) * sizeof(T);
  }

  explicit operator bool() const { return static_cast<bool>(values_); }
  const Extents& extents() const { return extents_; }
  Index pitch() const { return pitch_; }
  T* row(Index index) const { return values_.data() + lanes + index * pitch_; }
  void clear() const { clear_bytes(gpu(), values_.data(), values_.bytes().size()); }
  std::span<std::byte> bytes() const { return values_.bytes(); }

  /// Null on the host.
  Gpu* gpu() const { return values_.gpu(); }
  void move_to(Gpu* place) { values_.move_to(place); }
  /// Copies a grid of the same extents, wherever each of them is.
  void assign(const Grid& other) const {
    copy_bytes(gpu() ? gpu() : other.gpu(), other.values_.data(), bytes().size(), values_.data());
  }

 private:
  Extents extents_;
  Index pitch_ = 0;
  Buffer<T> values_;
};

}  // namespace skerry
