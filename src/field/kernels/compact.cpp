#include "field/kernels/compact.hpp"

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "field/kernels/compact.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/butterflies-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::field::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

template <class T>
using Bits = hn::RebindToUnsigned<Tag<T>>;
template <class T>
constexpr int half_word = 4 * sizeof(T);

template <class T>
HWY_INLINE Vec<T> packed(Complex<T> value) {
  const auto half_step = hn::Set(Bits<T>(), hn::TFromD<Bits<T>>{1} << (half_word<T> - 1));
  const auto re = hn::ShiftRight<half_word<T>>(hn::BitCast(Bits<T>(), value.re) + half_step);
  const auto im = hn::ShiftRight<half_word<T>>(hn::BitCast(Bits<T>(), value.im) + half_step);
  return hn::BitCast(Tag<T>(), hn::Or(hn::ShiftLeft<half_word<T>>(re), im));
}

template <class T>
HWY_INLINE Complex<T> unpacked(Vec<T> word) {
  const auto bits = hn::BitCast(Bits<T>(), word);
  return {hn::BitCast(Tag<T>(), hn::ShiftLeft<half_word<T>>(hn::ShiftRight<half_word<T>>(bits))),
          hn::BitCast(Tag<T>(), hn::ShiftLeft<half_word<T>>(bits))};
}

template <class T>
HWY_INLINE Complex<T> times(Complex<T> value, Vec<T> factor) {
  return {value.re * factor, value.im * factor};
}

template <class T>
HWY_INLINE Vec<T> dot(Complex<T> a, Complex<T> b) {
  return hn::MulAdd(a.re, b.re, a.im * b.im);
}

/// One vector of a line's modes. Their factors are cheaper to compute than to store.
template <class T>
struct Mode {
  Index position;
  Index lane;
  /// H, G and B G.
  Vec<T> prior;
  Vec<T> gain;
  Vec<T> seen;
  Vec<T> copies;

  HWY_INLINE Complex<T> of(const Pack<T>* line) const {
    return load_complex<false>(line[position], lane);
  }
  HWY_INLINE void set(Pack<T>* line, Complex<T> value) const {
    store_complex<false>(value, line[position], lane);
  }
  HWY_INLINE Index word() const { return position * lanes + lane; }
};

template <class T, class Visit>
HWY_INLINE void for_modes(const CompactLine<T>& line, const Visit& visit) {
  const auto one = splat<T>(1);
  const auto weight = splat<T>(line.weight);
  constexpr Index ahead = 8;
  for (Index i = 0; i < std::ssize(line.columns); ++i) {
    if (i + ahead < std::ssize(line.columns))
      __builtin_prefetch(line.variances + line.columns[i + ahead] * lanes);
    for (Index lane = 0; lane < lanes; lane += width<T>) {
      const Index entry = line.columns[i] * lanes + lane;
      const auto variance = load(line.variances + entry);
      const auto beam = line.beam ? load(line.beam + entry) : one;
      const auto prior = one / hn::MulAdd(weight * variance, beam * beam, one);
      const auto gain = hn::Sqrt(variance * prior);
      visit(Mode<T>{i, lane, prior, gain, gain * beam, load(line.group.distinct + lane) + one});
    }
  }
}

template <class T>
class CpuCompactKernels final : public CompactKernels<T> {
 public:
  void add_noise(const CompactLine<T>& line, const Pack<T>* white) const override {
    for_modes(line, [=](const Mode<T>& mode) HWY_ATTR {
      const auto noise = times(mode.of(white), hn::Sqrt(mode.prior * splat<T>(0.5)));
      mode.set(line.residual, mode.of(line.residual) + noise);
    });
  }

  Sums turn(const CompactLine<T>& line, double beta, Pack<T>* modes) const override {
    const auto scale = splat<T>(line.scale);
    auto energy = splat<T>(0);
    auto slope = splat<T>(0);
    for_modes(line, [=, &energy, &slope](const Mode<T>& mode) HWY_ATTR {
      T* direction = line.direction + mode.word();
      const auto r = mode.of(line.residual);
      const auto word = packed(r.plus_scaled(unpacked<T>(load(direction)), static_cast<T>(beta)));
      store(word, direction);
      const auto p = unpacked<T>(word);
      mode.set(modes, times(p, mode.seen * scale));
      energy = hn::MulAdd(mode.copies * mode.prior, dot(p, p), energy);
      slope = hn::MulAdd(mode.copies, dot(r, p), slope);
    });
    return {total(energy), total(slope)};
  }

  Sums step(const CompactLine<T>& line, const Pack<T>* modes, double alpha) const override {
    // The forward transform doubles its modes.
    const auto scale = splat<T>(line.scale / 2);
    const auto length = static_cast<T>(alpha);
    Vec<T> sums[4] = {splat<T>(0), splat<T>(0), splat<T>(0), splat<T>(0)};
    for_modes(line, [=, &sums](const Mode<T>& mode) HWY_ATTR {
      const auto p = unpacked<T>(load(line.direction + mode.word()));
      const auto pull = times(p, mode.prior) + times(mode.of(modes), mode.seen * scale);
      const auto r = mode.of(line.residual).plus_scaled(pull, -length);
      const auto z = mode.of(line.solution).plus_scaled(p, length);
      mode.set(line.residual, r);
      mode.set(line.solution, z);
      const auto variance = mode.copies * mode.gain * mode.gain;
      sums[0] = hn::MulAdd(mode.copies, dot(r, r), sums[0]);
      sums[1] = hn::MulAdd(variance, dot(r, r), sums[1]);
      sums[2] = hn::MulAdd(variance, dot(z, z), sums[2]);
      sums[3] = hn::MulAdd(variance, dot(p, p), sums[3]);
    });
    return {total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])};
  }

  void signal(const CompactLine<T>& line, Pack<T>* modes) const override {
    const auto scale = splat<T>(line.scale);
    for_modes(line, [=](const Mode<T>& mode) HWY_ATTR {
      mode.set(modes, times(mode.of(line.solution), mode.gain * scale));
    });
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(CompactKernels)

}  // namespace skerry::field::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::field {
SKERRY_DISPATCH_KERNELS(CompactKernels)
}  // namespace skerry::field
#endif
