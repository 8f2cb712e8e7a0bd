#include "field/kernels/pyramid.hpp"

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "field/kernels/pyramid.cpp"
#include <hwy/foreach_target.h>

#include "field/kernels/interpolation-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::field::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

/// A weighted sum of rows.
template <class T>
struct Blend {
  const T* rows[9];
  T weights[9];
  int count = 0;

  HWY_INLINE T at(Index column) const {
    T sum = 0;
    for (int i = 0; i < count; ++i) sum += weights[i] * rows[i][column];
    return sum;
  }

  /// Sums the even and the odd columns of two vectors' worth.
  HWY_INLINE void split(Index column, Vec<T>& even, Vec<T>& odd) const {
    auto low = splat<T>(0);
    auto high = splat<T>(0);
    for (int i = 0; i < count; ++i) {
      const auto weight = hn::Set(Tag<T>(), weights[i]);
      low = hn::MulAdd(weight, load(rows[i] + column), low);
      high = hn::MulAdd(weight, load(rows[i] + column + width<T>), high);
    }
#if HWY_TARGET == HWY_SCALAR
    even = low;
    odd = high;
#else
    even = hn::ConcatEven(Tag<T>(), high, low);
    odd = hn::ConcatOdd(Tag<T>(), high, low);
#endif
  }
};

template <class T>
HWY_INLINE void wrap(T* row, Index length) {
  row[-1] = row[length - 1];
  row[length] = row[0];
}

/// Calls finish(column, mass guess) along one row.
template <int Lines, class T, class Finish>
HWY_INLINE void apply_mass(const PyramidLevel<T>& level, Index row, const Finish& finish) {
  const Extents& size = level.values.extents();
  const auto [z, y] = position_of(row, size);
  const auto cyclic = [](Index i, Index n) { return i < 0 ? n - 1 : i == n ? 0 : i; };
  const T* nodes[Lines];
  const T* edges[Lines];
  const T* guesses[Lines];
  for (int line = 0; line < Lines; ++line) {
    const int dy = Lines > 1 ? line % 3 - 1 : 0;
    const int dz = Lines > 3 ? line / 3 - 1 : 0;
    const Index at =
        cyclic(z + std::min(dz, 0), size.z) * size.y + cyclic(y + std::min(dy, 0), size.y);
    const int kind = (dy != 0 ? 2 : 0) + (dz != 0 ? 4 : 0);
    nodes[line] = level.mass[kind].row(at);
    edges[line] = level.mass[kind + 1].row(at);
    guesses[line] = level.guess.row(cyclic(z + dz, size.z) * size.y + cyclic(y + dy, size.y));
  }
  for (Index x = 0; x < size.x; x += width<T>) {
    auto sum = splat<T>(0);
    for (int line = 0; line < Lines; ++line) {
      sum = hn::MulAdd(load(nodes[line] + x), load(guesses[line] + x), sum);
      sum = hn::MulAdd(load(edges[line] + x), load(guesses[line] + x + 1), sum);
      sum = hn::MulAdd(load(edges[line] + x - 1), load(guesses[line] + x - 1), sum);
    }
    finish(x, sum);
  }
}

template <class T, class Finish>
HWY_INLINE void apply_mass(const PyramidLevel<T>& level, Index row, const Finish& finish) {
  if (level.mass.size() == 4) return apply_mass<3>(level, row, finish);
  return level.mass.size() == 2 ? apply_mass<1>(level, row, finish)
                                : apply_mass<9>(level, row, finish);
}

template <class T>
class CpuPyramidKernels final : public PyramidKernels<T> {
 public:
  void coarsen(const Grid<T>& fine, const Stencils& stencils, const Grid<T>& coarse, bool add,
               Range rows) const override {
    const Extents& size = fine.extents();
    const Index length = coarse.extents().x;
    const Stencil& along = stencils[2];
    const auto before = splat<T>(along.before);
    const auto centre = splat<T>(along.centre);
    const auto after = splat<T>(along.after);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const RowPosition position = position_of(row, coarse.extents());
      Blend<T> blend;
      stencils[0].for_taps(position.z, size.z, [&](Index z, double z_weight) HWY_ATTR {
        stencils[1].for_taps(position.y, size.y, [&](Index y, double y_weight) HWY_ATTR {
          blend.rows[blend.count] = fine.row(z * size.y + y);
          blend.weights[blend.count++] = static_cast<T>(z_weight * y_weight);
        });
      });
      T* out = coarse.row(row);
      const auto edge = [&](Index column) HWY_ATTR {
        double sum = add ? out[column] : 0;
        along.for_taps(column, size.x,
                       [&](Index x, double weight) HWY_ATTR { sum += weight * blend.at(x); });
        return static_cast<T>(sum);
      };
      const T first = edge(0);
      const T last = edge(length - 1);
      for (Index x = 0; x < length; x += width<T>) {
        Vec<T> even;
        Vec<T> odd;
        Vec<T> previous;
        blend.split(2 * x - 1, previous, even);
        blend.split(2 * x, even, odd);
        auto sum = hn::MulAdd(previous, before, hn::MulAdd(even, centre, odd * after));
        if (add) sum = sum + load(out + x);
        store(hn::IfThenElseZero(hn::FirstN(Tag<T>(), std::min(length - x, width<T>)), sum),
              out + x);
      }
      out[0] = first;
      out[-1] = out[length - 1] = last;
    }
  }

  void guess_from(const Grid<T>& coarse, const PyramidLevel<T>& level, Range rows) const override {
    const Extents& size = level.guess.extents();
    for (Index row = rows.begin; row < rows.end; ++row) {
      Interpolator<T>(coarse, position_of(row, size))(0, size.x, level.guess.row(row));
      wrap(level.guess.row(row), size.x);
    }
  }

  void relax(const PyramidLevel<T>& level, Range rows) const override {
    for (Index row = rows.begin; row < rows.end; ++row) {
      T* values = level.values.row(row);
      const T* step = level.step.row(row);
      const T* guess = level.guess.row(row);
      apply_mass(level, row, [=](Index x, Vec<T> product) HWY_ATTR {
        store(hn::MulAdd(load(step + x), load(values + x) - product, load(guess + x)), values + x);
      });
      wrap(values, level.values.extents().x);
    }
  }

  void guess_by_step(const PyramidLevel<T>& level, Range rows) const override {
    const Index length = level.values.extents().x;
    for (Index row = rows.begin; row < rows.end; ++row) {
      T* guess = level.guess.row(row);
      const T* step = level.step.row(row);
      const T* values = level.values.row(row);
      for (Index x = 0; x < length; x += width<T>)
        store(load(step + x) * load(values + x), guess + x);
      wrap(guess, length);
    }
  }

  void subtract_guess(const PyramidLevel<T>& level, Range rows) const override {
    for (Index row = rows.begin; row < rows.end; ++row) {
      T* values = level.values.row(row);
      apply_mass(level, row, [=](Index x, Vec<T> product) HWY_ATTR {
        store(load(values + x) - product, values + x);
      });
    }
  }

  void correct_from(const Grid<T>& coarse, const PyramidLevel<T>& level,
                    Range rows) const override {
    const Extents& size = level.values.extents();
    for (Index row = rows.begin; row < rows.end; ++row) {
      T* values = level.values.row(row);
      const T* guess = level.guess.row(row);
      Interpolator<T>(coarse, position_of(row, size))(0, size.x, values);
      for (Index x = 0; x < size.x; x += width<T>)
        store(load(values + x) + load(guess + x), values + x);
      wrap(values, size.x);
    }
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(PyramidKernels)

}  // namespace skerry::field::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::field {
SKERRY_DISPATCH_KERNELS(PyramidKernels)
}  // namespace skerry::field
#endif
