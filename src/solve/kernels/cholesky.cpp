#include "solve/kernels/cholesky.hpp"

#include <cmath>

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "solve/kernels/cholesky.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::HWY_NAMESPACE {
namespace {

template <class T>
class CpuCholeskyKernels final : public CholeskyKernels<T> {
 public:
  bool substitute(T* panel, Index first, Index last, const T* factor, Index pitch) const override {
    for (Index j = first; j < last; j += together) {
      const T* rows = factor + j / lanes * pitch + first * lanes + j % lanes;
      const bool own = rows == panel + j % lanes;
      subtract<together>(panel, rows, 0, j - first, j - first);
      for (Index i = 0; i < together; ++i) {
        const Index column = j - first + i;
        subtract<1>(panel, rows + i, j - first, column, column);
        const T pivot = rows[column * lanes + i];
        if (!(pivot > 0)) return false;
        const auto scale = splat<T>(1 / (own ? std::sqrt(pivot) : pivot));
        for (T* x = panel + column * lanes; x < panel + (column + 1) * lanes; x += width<T>) {
          store(load(x) * scale, x);
        }
      }
    }
    return true;
  }

  void add_scaled(const T* panel, Index columns, const T* rows, T* sums) const override {
    for (Index i = 0; i < columns * lanes; i += width<T>) {
      store(hn::MulAdd(load(panel + i), load(rows + i % lanes), load(sums + i)), sums + i);
    }
  }

  void multiply(const T* panel, Index columns, const T* vector, T* rows) const override {
    for (Index lane = 0; lane < lanes; lane += width<T>) {
      auto even = splat<T>(0);
      auto odd = even;
      for (Index k = 0; k < columns; k += 2) {
        even = hn::MulAdd(load(panel + k * lanes + lane), splat<T>(vector[k]), even);
        odd = hn::MulAdd(load(panel + (k + 1) * lanes + lane), splat<T>(vector[k + 1]), odd);
      }
      store(even + odd, rows + lane);
    }
  }

 private:
  static constexpr Index together = 4;
  static constexpr Index vectors = width<T> == lanes ? 1 : 2;

  /// panel[column + i] -= the sum of panel[k] rows[k][i] over k from `begin` to `end`.
  template <Index Count>
  static HWY_INLINE void subtract(T* panel, const T* rows, Index begin, Index end, Index column) {
#pragma GCC unroll 1
    for (T* part = panel; part < panel + lanes; part += vectors * width<T>) {
      const auto at = [&](Index k, Index vector) { return part + k * lanes + vector * width<T>; };
      Vec<T> sums[Count * vectors];
      for (Index i = 0; i < Count * vectors; ++i)
        sums[i] = load(at(column + i / vectors, i % vectors));
      for (Index k = begin; k < end; ++k) {
        for (Index i = 0; i < Count * vectors; ++i) {
          sums[i] = hn::NegMulAdd(load(at(k, i % vectors)),
                                  hn::Set(Tag<T>(), rows[k * lanes + i / vectors]), sums[i]);
        }
      }
      for (Index i = 0; i < Count * vectors; ++i)
        store(sums[i], at(column + i / vectors, i % vectors));
    }
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(CholeskyKernels)

}  // namespace skerry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry {
SKERRY_DISPATCH_KERNELS(CholeskyKernels)
}  // namespace skerry
#endif
