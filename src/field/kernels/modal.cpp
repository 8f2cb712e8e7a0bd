#include "field/kernels/modal.hpp"

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "field/kernels/modal.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::field::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

template <class T>
T* flat(Pack<T>* packs) {
  return reinterpret_cast<T*>(packs);
}

template <class T>
const T* flat(const Pack<T>* packs) {
  return reinterpret_cast<const T*>(packs);
}

/// Calls visit(offset in the packs, offset in a table, lane) for the real and imaginary parts.
template <class T, class Visit>
HWY_INLINE void for_parts(Index count, const Visit& visit) {
  for (Index i = 0; i < count; ++i) {
    for (Index lane = 0; lane < lanes; lane += width<T>) {
      visit(2 * i * lanes + lane, i * lanes + lane, lane);
      visit((2 * i + 1) * lanes + lane, i * lanes + lane, lane);
    }
  }
}

template <class T>
class CpuModalKernels final : public ModalKernels<T> {
 public:
  void multiply(const Pack<T>* in, const T* table, double factor, bool add, Index count,
                Pack<T>* out) const override {
    const auto scale = splat<T>(factor);
    for_parts<T>(count, [=](Index at, Index entry, Index) HWY_ATTR {
      const auto product = load(flat(in) + at) * (table ? load(table + entry) * scale : scale);
      store(add ? product + load(flat(out) + at) : product, flat(out) + at);
    });
  }

  void add_noise(const Pack<T>* noise, const T* variances, Index count,
                 Pack<T>* out) const override {
    if (!variances) return multiply(noise, nullptr, std::sqrt(0.5), true, count, out);
    for_parts<T>(count, [=](Index at, Index entry, Index) HWY_ATTR {
      const auto spread = hn::Sqrt(load(variances + entry) * splat<T>(0.5));
      store(hn::MulAdd(load(flat(noise) + at), spread, load(flat(out) + at)), flat(out) + at);
    });
  }

  double weigh(Pack<T>* strip, const Pack<T>* weights, Index count) const override {
    auto energy = splat<T>(0);
    for (Index i = 0; i < count * 2 * lanes; i += width<T>) {
      const auto value = load(flat(strip) + i);
      const auto weighted = value * load(flat(weights) + i);
      energy = energy + value * weighted;
      store(weighted, flat(strip) + i);
    }
    return total(energy);
  }

  void weigh_data(Pack<T>* strip, const Pack<T>* weights, const Pack<T>* data, Index count,
                  bool noisy) const override {
    for (Index i = 0; i < count * 2 * lanes; i += width<T>) {
      const auto weight = load(flat(weights) + i);
      const auto value = weight * load(flat(data) + i);
      store(noisy ? hn::MulAdd(hn::Sqrt(weight), load(flat(strip) + i), value) : value,
            flat(strip) + i);
    }
  }

  double turn(const ModalLine<T>& line, double beta) const override {
    const auto memory = splat<T>(beta);
    auto energy = splat<T>(0);
    for_parts<T>(line.count, [=, &energy](Index at, Index entry, Index lane) HWY_ATTR {
      T* direction = flat(line.direction) + at;
      const auto p = hn::MulAdd(memory, load(direction), load(flat(line.residual) + at));
      const auto prior = load(line.prior + entry);
      store(p, direction);
      energy = energy + hn::MulAdd(prior, load(line.groups->distinct + lane), prior) * p * p;
    });
    return total(energy);
  }

  Sums step(const ModalLine<T>& line, const Pack<T>* product, double alpha) const override {
    const auto length = splat<T>(alpha);
    Vec<T> sums[4] = {splat<T>(0), splat<T>(0), splat<T>(0), splat<T>(0)};
    for_parts<T>(line.count, [=, &sums](Index at, Index entry, Index lane) HWY_ATTR {
      const auto p = load(flat(line.direction) + at);
      const auto pull = hn::MulAdd(load(line.prior + entry), p, load(flat(product) + at));
      const auto r = hn::NegMulAdd(length, pull, load(flat(line.residual) + at));
      const auto z = hn::MulAdd(length, p, load(flat(line.solution) + at));
      store(r, flat(line.residual) + at);
      store(z, flat(line.solution) + at);
      const auto copies = load(line.groups->distinct + lane) + splat<T>(1);
      const auto scale = copies * load(line.scale + entry);
      sums[0] = hn::MulAdd(copies * r, r, sums[0]);
      sums[1] = hn::MulAdd(scale * r, r, sums[1]);
      sums[2] = hn::MulAdd(scale * z, z, sums[2]);
      sums[3] = hn::MulAdd(scale * p, p, sums[3]);
    });
    return {total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])};
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(ModalKernels)

}  // namespace skerry::field::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::field {
SKERRY_DISPATCH_KERNELS(ModalKernels)
}  // namespace skerry::field
#endif
