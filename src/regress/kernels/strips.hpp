#pragma once

#include "core/grid.hpp"
#include "skerry/regress.hpp"

namespace skerry::regress {

/// A strip is `strip_rows` rows, stored as tiles of `lanes` columns, so it is read as one stream.
constexpr Index strip_rows = 16;

constexpr Index element_bytes(Storage storage) {
  constexpr Index sizes[] = {1, 2, 2, 4, 8};
  return sizes[static_cast<int>(storage)];
}

/// T is double for Storage::f64, and float for the rest.
template <class T>
class StripKernels {
 public:
  static const StripKernels& get();

  /// Writes `tiles` tiles of one row, rounded to nearest. `strip` points at its first element.
  virtual void narrow(Storage storage, const T* row, Index tiles, void* strip) const = 0;
  /// sums[i] = Σ_j a[i, j] x[j]. Unless `y` is null, also y[j] += Σ_i a[i, j] mirror[i], so that
  /// one read of half a symmetric matrix serves both halves.
  virtual void multiply(Storage storage, const void* strip, Index tiles, const T* x, double* sums,
                        const T* mirror, T* y) const = 0;

 protected:
  ~StripKernels() = default;
};

}  // namespace skerry::regress
