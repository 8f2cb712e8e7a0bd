#include "solve/kernels/moments.hpp"

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "solve/kernels/moments.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::HWY_NAMESPACE {
namespace {

template <class T>
class CpuMomentKernels final : public MomentKernels<T> {
 public:
  void welford(const T* values, Index count, double share, double* moments) const override {
    const auto weight = splat<double>(share);
    for (Index first = 0; first < count; first += Moments::block) {
      double* means = moments + 2 * first;
      double* squares = means + Moments::block;
      for (Index i = 0; i < Moments::block; i += width<double>) {
        const auto value = load_wide(values + first + i);
        const auto gap = value - load(means + i);
        const auto mean = hn::MulAdd(gap, weight, load(means + i));
        store(mean, means + i);
        store(hn::MulAdd(gap, value - mean, load(squares + i)), squares + i);
      }
    }
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(MomentKernels)

}  // namespace skerry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry {
SKERRY_DISPATCH_KERNELS(MomentKernels)
}  // namespace skerry
#endif
