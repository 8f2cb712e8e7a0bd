// Short names for Highway's vectors. Included once for each instruction set.
#if defined(SKERRY_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SKERRY_VECTOR_INL
#undef SKERRY_VECTOR_INL
#else
#define SKERRY_VECTOR_INL
#endif

#include <hwy/highway.h>

#include "core/grid.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::CappedTag<T, lanes>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
constexpr Index width = hn::MaxLanes(Tag<T>());

template <class T>
HWY_INLINE Vec<T> load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}

template <class T>
HWY_INLINE void store(Vec<T> value, T* to) {
  hn::StoreU(value, Tag<T>(), to);
}

template <class T>
HWY_INLINE Vec<T> splat(double value) {
  return hn::Set(Tag<T>(), static_cast<T>(value));
}

template <class V>
HWY_INLINE double total(V value) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), value));
}

/// One vector of doubles from elements of either type.
HWY_INLINE Vec<double> load_wide(const double* from) { return load(from); }
HWY_INLINE Vec<double> load_wide(const float* from) {
  return hn::PromoteTo(Tag<double>(), hn::LoadU(hn::Rebind<float, Tag<double>>(), from));
}

}  // namespace skerry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
