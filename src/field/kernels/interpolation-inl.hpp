// Linear interpolation between the levels of a periodic pyramid. Included once for each
// instruction set. Coarse node J sits on fine node 2J.
#if defined(SKERRY_INTERPOLATION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SKERRY_INTERPOLATION_INL
#undef SKERRY_INTERPOLATION_INL
#else
#define SKERRY_INTERPOLATION_INL
#endif

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::HWY_NAMESPACE {

/// Long rows are worked in pieces of this many columns, so that scratch fits on the stack.
constexpr Index piece = 1024;

struct RowPosition {
  Index z;
  Index y;
};

HWY_INLINE RowPosition position_of(Index row, const Extents& extents) {
  return extents.z == 1 ? RowPosition{0, row} : RowPosition{row / extents.y, row % extents.y};
}

/// The coarse rows that one fine row lies between. They need a halo: row[n] = row[0].
template <class T>
class Interpolator {
 public:
  HWY_INLINE Interpolator(const Grid<T>& coarse, RowPosition fine) {
    const Extents& size = coarse.extents();
    for (Index dz = 0; dz <= fine.z % 2; ++dz) {
      for (Index dy = 0; dy <= fine.y % 2; ++dy) {
        const Index z = fine.z / 2 + dz;
        const Index y = fine.y / 2 + dy;
        rows_[count_++] = coarse.row((z == size.z ? 0 : z) * size.y + (y == size.y ? 0 : y));
      }
    }
  }

  /// Writes `count` fine columns from `first` on, rounded up to two vectors.
  HWY_INLINE void operator()(Index first, Index count, T* out) const {
    if (count_ == 1) return blend<1>(first, count, out);
    return count_ == 2 ? blend<2>(first, count, out) : blend<4>(first, count, out);
  }

 private:
  template <int Rows>
  HWY_INLINE void blend(Index first, Index count, T* out) const {
    for (Index i = 0; i < count; i += 2 * width<T>) {
      const Index column = (first + i) / 2;
      auto here = load(rows_[0] + column);
      auto next = load(rows_[0] + column + 1);
      for (int row = 1; row < Rows; ++row) {
        here = here + load(rows_[row] + column);
        next = next + load(rows_[row] + column + 1);
      }
      hn::StoreInterleaved2(here * splat<T>(1.0 / Rows), (here + next) * splat<T>(0.5 / Rows),
                            Tag<T>(), out + i);
    }
  }

  const T* rows_[4] = {};
  int count_ = 0;
};

}  // namespace skerry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
