#include "field/kernels/messenger.hpp"

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "field/kernels/messenger.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::field::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

constexpr Index per_pack = 2 * lanes;

template <class T>
class CpuMessengerKernels final : public MessengerKernels<T> {
 public:
  void update_pixels(Pack<T>* signal, const Pack<T>* weights, const Pack<T>* data, Index count,
                     double variance, NormalStream* normals) const override {
    constexpr Index chunk = 32;
    alignas(64) T noise[chunk * per_pack];
    const auto spread = splat<T>(variance);
    for (Index first = 0; first < count; first += chunk) {
      const Index length = std::min(chunk, count - first) * per_pack;
      T* values = reinterpret_cast<T*>(signal + first);
      const T* trust = reinterpret_cast<const T*>(weights + first);
      const T* targets = data ? reinterpret_cast<const T*>(data + first) : nullptr;
      if (normals) normals->fill(noise, length);
      for (Index i = 0; i < length; i += width<T>) {
        const auto w = load(trust + i);
        const auto s = load(values + i);
        auto t = hn::MulAdd(w, (targets ? load(targets + i) : splat<T>(0)) - s, s);
        if (normals) t = hn::MulAdd(hn::Sqrt(spread * (splat<T>(1) - w)), load(noise + i), t);
        store(t, values + i);
      }
    }
  }

  void project(const Pack<T>* signal, Index count, const T (*rows)[patterns],
               const Pack<T>* columns, double (*sums)[patterns]) const override {
    const T* values = reinterpret_cast<const T*>(signal);
    const T* across = reinterpret_cast<const T*>(columns);
    for (Index lane = 0; lane < per_pack; lane += 2 * width<T>) {
      Vec<T> down[patterns][2];
      for (auto& pair : down) pair[0] = pair[1] = splat<T>(0);
      for (Index row = 0; row < count; ++row) {
        for (Index i = 0; i < patterns; ++i) {
          for (Index half = 0; half < 2; ++half) {
            down[i][half] = hn::MulAdd(load(values + row * per_pack + lane + half * width<T>),
                                       hn::Set(Tag<T>(), rows[row][i]), down[i][half]);
          }
        }
      }
      for (Index i = 0; i < patterns; ++i) {
        for (Index j = 0; j < patterns; ++j) {
          const T* pattern = across + j * per_pack + lane;
          sums[i][j] += total(down[i][0] * load(pattern) + down[i][1] * load(pattern + width<T>));
        }
      }
    }
  }

  void welford(const Pack<T>* signal, Index count, double share, Pack<T>* moments) const override {
    const auto weight = splat<T>(share);
    for (Index pack = 0; pack < count; ++pack) {
      T* means = reinterpret_cast<T*>(moments + 2 * pack);
      T* squares = means + per_pack;
      for (Index i = 0; i < per_pack; i += width<T>) {
        const auto value = load(reinterpret_cast<const T*>(signal + pack) + i);
        const auto gap = value - load(means + i);
        const auto mean = hn::MulAdd(gap, weight, load(means + i));
        store(mean, means + i);
        store(hn::MulAdd(gap, value - mean, load(squares + i)), squares + i);
      }
    }
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(MessengerKernels)

}  // namespace skerry::field::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::field {
SKERRY_DISPATCH_KERNELS(MessengerKernels)
}  // namespace skerry::field
#endif
