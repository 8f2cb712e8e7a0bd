#include "radio/deconvolution/kernels/rows.hpp"

#include <cmath>

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "radio/deconvolution/kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::radio::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

template <class T>
class CpuRowKernels final : public RowKernels<T> {
 public:
  void combine(std::span<const T* const> rows, const T* factors, Index count,
               T* out) const override {
    for (Index x = 0; x < count; x += 2 * width<T>) {
      auto left = splat<T>(0);
      auto right = left;
      for (std::size_t k = 0; k < rows.size(); ++k) {
        const auto factor = hn::Set(Tag<T>(), factors[k]);
        left = hn::MulAdd(load(rows[k] + x), factor, left);
        right = hn::MulAdd(load(rows[k] + x + width<T>), factor, right);
      }
      store(left, out + x);
      store(right, out + x + width<T>);
    }
  }

  std::array<double, 2> measure(const T* row, Index count) const override {
    auto squares = splat<double>(0);
    auto largest = squares;
    for (Index x = 0; x < count; x += width<double>) {
      const auto value =
          hn::IfThenElseZero(hn::FirstN(Tag<double>(), count - x), load_wide(row + x));
      squares = hn::MulAdd(value, value, squares);
      largest = hn::Max(largest, hn::Abs(value));
    }
    return {total(squares), hn::GetLane(hn::MaxOfLanes(Tag<double>(), largest))};
  }

  Index find_above(const T* row, Index count, T level, std::int32_t* places) const override {
    Index found = 0;
    for (Index first = 0; first < count; first += width<T>) {
      if (hn::AllFalse(Tag<T>(), hn::Abs(load(row + first)) > hn::Set(Tag<T>(), level))) continue;
      for (Index x = first; x < std::min(count, first + width<T>); ++x) {
        if (std::abs(row[x]) > level) places[found++] = static_cast<std::int32_t>(x);
      }
    }
    return found;
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(RowKernels)

}  // namespace skerry::radio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::radio {
SKERRY_DISPATCH_KERNELS(RowKernels)
}  // namespace skerry::radio
#endif
