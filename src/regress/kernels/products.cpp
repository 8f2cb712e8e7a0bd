#include "regress/kernels/products.hpp"

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "regress/kernels/products.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::regress::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

constexpr Index step = width<double>;
static_assert(step <= batch);

/// A tile of C that stays in registers: `Rows` rows of `Count` panels.
template <Index Rows, Index Count, class T>
HWY_INLINE void multiply_tile(const Strided<T>& a, const T* from, const double* b, Index b_step,
                              double* c, Index c_step) {
  constexpr Index vectors = Count * batch / step;
  const Index row_step = a.row_step;
  const Index column_step = a.column_step;
  const Index ahead = row_step == 1 ? 384 / sizeof(T) : 0;
  Vec<double> sums[Rows][vectors];
#pragma GCC unroll 8
  for (Index i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      sums[i][v] = splat<double>(0);
      __builtin_prefetch(c + i * c_step + v * step);
    }
  }
  for (Index k = a.columns; k > 0; --k, from += column_step, b += batch) {
    // One panel is bound by memory, and the processor does not follow so many streams itself.
    if constexpr (Count == 1) __builtin_prefetch(from + ahead);
    Vec<double> right[vectors];
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      right[v] = load(b + v * step / batch * b_step + v * step % batch);
    }
#pragma GCC unroll 8
    for (Index i = 0; i < Rows; ++i) {
      const auto left = splat<double>(from[i * row_step]);
#pragma GCC unroll 8
      for (Index v = 0; v < vectors; ++v) sums[i][v] = hn::MulAdd(left, right[v], sums[i][v]);
    }
  }
#pragma GCC unroll 8
  for (Index i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      double* to = c + i * c_step + v * step;
      store(load(to) + sums[i][v], to);
    }
  }
}

template <Index Rows, class T>
HWY_INLINE void multiply_rows(const Strided<T>& a, Index row, const Panels& b, double* c,
                              Index c_step) {
  const T* from = &a(row, 0);
  c += row * c_step;
  Index panel = 0;
  // Only the widest instruction sets have the 32 registers that three panels need.
  if constexpr (Rows == batch) {
    for (; panel + 3 <= b.count; panel += 3) {
      multiply_tile<Rows, 3>(a, from, b.data + panel * b.step, b.step, c + panel * batch, c_step);
    }
    if (panel + 2 == b.count) {
      multiply_tile<Rows, 2>(a, from, b.data + panel * b.step, b.step, c + panel * batch, c_step);
      return;
    }
  }
  for (; panel < b.count; ++panel) {
    multiply_tile<Rows, 1>(a, from, b.data + panel * b.step, b.step, c + panel * batch, c_step);
  }
}

template <class T>
class CpuProductKernels final : public ProductKernels<T> {
 public:
  void multiply(const Strided<T>& a, const Panels& b, double* c, Index c_step) const override {
    Index row = 0;
    for (; row + step <= a.rows; row += step) multiply_rows<step>(a, row, b, c, c_step);
    for (; row < a.rows; ++row) multiply_rows<1>(a, row, b, c, c_step);
  }

  void pack(const Strided<T>& x, std::span<const Index> rows, const double* scale,
            const double* shift, double* panels, Index panel_step) const override {
    const Index count = std::ssize(rows);
    const Index whole = x.column_step == 1 ? x.columns / batch * batch : 0;
    for (Index i = 0; i < count && whole > 0; ++i) {
      const T* from = x.data + rows[i] * x.row_step;
      const T* ahead = x.data + rows[std::min(i + 2, count - 1)] * x.row_step;
      const auto factor = splat<double>(scale[i]);
      for (Index j = 0; j < whole; j += step) {
        __builtin_prefetch(ahead + j);
        store((load_wide(from + j) - load(shift + j)) * factor,
              panels + j / batch * panel_step + i * batch + j % batch);
      }
    }
    for (Index j = whole; j < x.columns; ++j) {
      const T* from = x.data + j * x.column_step;
      double* to = panels + j / batch * panel_step + j % batch;
      const double centre = shift[j];
      for (Index i = 0; i < count; ++i) {
        to[i * batch] = (from[rows[i] * x.row_step] - centre) * scale[i];
      }
    }
  }

  void add_moments(const Strided<T>& x, const double* weights, const double* shift,
                   double* HWY_RESTRICT sums, double* HWY_RESTRICT squares) const override {
    if (x.column_step == 1) {
      for (Index i = 0; i < x.rows; ++i) {
        const T* row = x.data + i * x.row_step;
        const double weight = weights[i];
        for (Index j = 0; j < x.columns; ++j) {
          const double value = row[j] - shift[j];
          sums[j] += weight * value;
          squares[j] += weight * value * value;
        }
      }
      return;
    }
    for (Index j = 0; j < x.columns; ++j) {
      const T* column = x.data + j * x.column_step;
      auto sum = splat<double>(0);
      auto square = sum;
      Index i = 0;
      for (; i + step <= x.rows; i += step) {
        const auto value = load_wide(column + i) - splat<double>(shift[j]);
        const auto weighted = load(weights + i) * value;
        sum += weighted;
        square = hn::MulAdd(weighted, value, square);
      }
      sums[j] += total(sum);
      squares[j] += total(square);
      for (; i < x.rows; ++i) {
        const double value = column[i] - shift[j];
        sums[j] += weights[i] * value;
        squares[j] += weights[i] * value * value;
      }
    }
  }

  double dot(const T* x, const double* y, Index count) const override {
    const auto zero = splat<double>(0);
    Vec<double> sums[4] = {zero, zero, zero, zero};
    Index i = 0;
    for (; i + 4 * step <= count; i += 4 * step) {
      for (Index v = 0; v < 4; ++v) {
        sums[v] = hn::MulAdd(load_wide(x + i + v * step), load(y + i + v * step), sums[v]);
      }
    }
    for (; i + step <= count; i += step) {
      sums[0] = hn::MulAdd(load_wide(x + i), load(y + i), sums[0]);
    }
    double sum = total(sums[0] + sums[1] + (sums[2] + sums[3]));
    for (; i < count; ++i) sum += x[i] * y[i];
    return sum;
  }

  void axpy(double a, const T* HWY_RESTRICT x, double* HWY_RESTRICT y, Index count) const override {
    for (Index i = 0; i < count; ++i) y[i] += a * x[i];
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(ProductKernels)

}  // namespace skerry::regress::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::regress {
SKERRY_DISPATCH_KERNELS(ProductKernels)
}  // namespace skerry::regress
#endif
