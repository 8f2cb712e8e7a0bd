#include "field/kernels/wiener.hpp"

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "field/kernels/wiener.cpp"
#include <hwy/foreach_target.h>

#include "field/kernels/interpolation-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::field::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

template <class T>
HWY_INLINE Vec<T> where_observed(Vec<T> noise, Vec<T> value) {
  return hn::IfThenElseZero(noise > splat<T>(0), value);
}

/// c, which is cheaper to compute than to fetch.
template <class T>
HWY_INLINE Vec<T> weight(Vec<T> noise, Vec<T> local_variance) {
  const auto excess = hn::Max(noise - splat<T>(1), splat<T>(0));
  return where_observed<T>(noise, splat<T>(1) / (local_variance + excess));
}

/// Calls visit(column, u) along a row of the image.
template <class T, class Visit>
HWY_INLINE void for_smooth(const Grid<T>& smooth, const Extents& image, Index row,
                           const Visit& visit) {
  const Interpolator<T> interpolate(smooth, position_of(row, image));
  alignas(64) T values[piece];
  for (Index first = 0; first < image.x; first += piece) {
    const Index count = std::min(piece, image.x - first);
    interpolate(first, count, values);
    for (Index i = 0; i < count; i += width<T>) visit(first + i, load(values + i));
  }
}

template <class T>
class CpuWienerKernels final : public WienerKernels<T> {
 public:
  void subtract_simulation(const WienerArrays<T>& arrays, const Grid<T>& data, const Grid<T>& seen,
                           const StreamKey& key, Range rows) const override {
    const Index length = data.extents().x;
    NormalStream stream(key, rows.begin);
    alignas(64) T normals[piece];
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index first = 0; first < length; first += piece) {
        const Index count = std::min(piece, length - first);
        stream.fill(normals, count);
        const T* noise = arrays.noise.row(row) + first;
        const T* real = data.row(row) + first;
        const T* simulated = seen.row(row) + first;
        T* residual = arrays.residual.row(row) + first;
        for (Index i = 0; i < count; i += width<T>) {
          const auto variance = load(noise + i);
          const auto difference = hn::NegMulAdd(hn::Sqrt(variance), load(normals + i),
                                                load(real + i) - load(simulated + i));
          store(where_observed<T>(variance, difference), residual + i);
        }
      }
    }
  }

  Sums step(const WienerArrays<T>& arrays, const Grid<T>& change, double alpha,
            Range rows) const override {
    const Extents image = arrays.noise.extents();
    const auto v = splat<T>(arrays.local_variance);
    const auto length = splat<T>(alpha);
    auto sum = splat<T>(0);
    auto squares = splat<T>(0);
    auto changes = splat<T>(0);
    auto excess = splat<T>(0);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* noise = arrays.noise.row(row);
      const T* direction = arrays.direction.row(row);
      const T* moves = change.row(change.extents().row_from(image, row));
      T* residual = arrays.residual.row(row);
      T* signal = arrays.signal.row(row);
      T* work = arrays.work.row(arrays.work.extents().row_from(image, row));
      for (Index x = 0; x < image.x; x += width<T>) {
        const auto variance = load(noise + x);
        const auto move = load(moves + x);
        const auto product = hn::MulAdd(variance, load(direction + x), load(work + x));
        const auto r =
            where_observed<T>(variance, hn::NegMulAdd(length, product, load(residual + x)));
        const auto s = hn::MulAdd(length, move, load(signal + x));
        store(r, residual + x);
        store(s, signal + x);
        store(weight<T>(variance, v) * r, work + x);
        sum = sum + s;
        squares = hn::MulAdd(s, s, squares);
        changes = hn::MulAdd(move, move, changes);
        excess = hn::Max(excess, hn::NegMulAdd(variance, splat<T>(0.02 * 0.02), r * r));
      }
    }
    return {total(sum), total(squares), total(changes), total(excess)};
  }

  Sums inpaint(const WienerArrays<T>& arrays, const Grid<T>& smooth, Range rows) const override {
    const Extents image = arrays.noise.extents();
    const Extents grid = arrays.work.extents();
    const auto v = splat<T>(arrays.local_variance);
    auto squares = splat<T>(0);
    auto misfit = splat<T>(0);
    for (Index grid_row = rows.begin; grid_row < rows.end; ++grid_row) {
      T* work = arrays.work.row(grid_row);
      Interpolator<T>(smooth, position_of(grid_row, grid))(0, grid.x, work);
      const Index row = grid.row_in(image, grid_row);
      if (row < 0) continue;
      const T* noise = arrays.noise.row(row);
      const T* residual = arrays.residual.row(row);
      for (Index x = 0; x < image.x; x += width<T>) {
        const auto c = weight<T>(load(noise + x), v);
        const auto u = load(work + x);
        const auto gap = load(residual + x) - u;
        const auto t = hn::MulAdd(c * v, gap, u);
        store(t, work + x);
        squares = hn::MulAdd(t, t, squares);
        misfit = hn::MulAdd(hn::NegMulAdd(c * v, c, c) * gap, gap, misfit);
      }
    }
    return {total(squares), total(misfit)};
  }

  void begin_direction(const WienerArrays<T>& arrays, const Grid<T>& smooth, double beta,
                       Range rows) const override {
    const Extents image = arrays.noise.extents();
    const auto v = splat<T>(arrays.local_variance);
    const auto memory = splat<T>(beta);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* noise = arrays.noise.row(row);
      const T* residual = arrays.residual.row(row);
      T* direction = arrays.direction.row(row);
      T* work = arrays.work.row(arrays.work.extents().row_from(image, row));
      for_smooth(smooth, image, row, [=](Index x, Vec<T> u) HWY_ATTR {
        const auto c = weight<T>(load(noise + x), v);
        const auto g = load(work + x);
        const auto h = hn::NegMulAdd(c * v, c, c) * (load(residual + x) - u);
        const auto local = hn::MulAdd(c * v, g, h);
        store(hn::MulAdd(memory, load(direction + x), local), direction + x);
        store(g - local, work + x);
      });
    }
  }

  Sums finish_direction(const WienerArrays<T>& arrays, const Grid<T>& smooth,
                        Range rows) const override {
    const auto v = splat<T>(arrays.local_variance);
    auto energy = splat<T>(0);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* noise = arrays.noise.row(row);
      T* direction = arrays.direction.row(row);
      for_smooth(smooth, arrays.noise.extents(), row, [=, &energy](Index x, Vec<T> u) HWY_ATTR {
        const auto variance = load(noise + x);
        const auto p = hn::MulAdd(weight<T>(variance, v), u, load(direction + x));
        store(p, direction + x);
        energy = hn::MulAdd(variance * p, p, energy);
      });
    }
    return {total(energy)};
  }

  void clear_padding(const WienerArrays<T>& arrays, Range rows) const override {
    const Extents& image = arrays.noise.extents();
    const Extents& grid = arrays.work.extents();
    for (Index row = rows.begin; row < rows.end; ++row) {
      T* values = arrays.work.row(row);
      std::fill(values + (grid.row_in(image, row) < 0 ? 0 : image.x),
                values + round_up(grid.x, lanes), T{0});
    }
  }

  Sums dot(const Grid<T>& a, const Grid<T>& b, Range rows) const override {
    double sum = 0;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index x = 0; x < a.extents().x; ++x) sum += a.row(row)[x] * b.row(row)[x];
    }
    return {sum};
  }

  void add(const Grid<T>& in, T factor, T offset, const Grid<T>& out, Range rows) const override {
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index x = 0; x < in.extents().x; ++x)
        out.row(row)[x] += factor * in.row(row)[x] + offset;
    }
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(WienerKernels)

}  // namespace skerry::field::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::field {
SKERRY_DISPATCH_KERNELS(WienerKernels)
}  // namespace skerry::field
#endif
