#include "regress/kernels/strips.hpp"

#include "core/kernels/dispatch.hpp"
#include "core/small_float.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "regress/kernels/strips.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::regress::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

template <class Lane>
using Narrow = hn::Rebind<Lane, Tag<float>>;

HWY_INLINE Vec<double> widen(const double* from) { return load(from); }
HWY_INLINE Vec<float> widen(const float* from) { return load(from); }

HWY_INLINE Vec<float> widen(const BFloat16* from) {
  const auto bits =
      hn::PromoteTo(Narrow<std::uint32_t>(), hn::LoadU(Narrow<std::uint16_t>(), &from->bits));
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(bits));
}

HWY_INLINE Vec<float> widen(const Float16* from) {
  const auto bits = hn::LoadU(Narrow<std::uint16_t>(), &from->bits);
  return hn::PromoteTo(Tag<float>(), hn::BitCast(Narrow<hwy::float16_t>(), bits));
}

/// Shifted into a float16, the bits give the value over 256, subnormals included.
HWY_INLINE Vec<float> widen(const Float8E4M3* from) {
  const Narrow<std::int16_t> words;
  const auto bytes = hn::LoadU(Narrow<std::int8_t>(), reinterpret_cast<const std::int8_t*>(from));
  const auto bits =
      hn::AndNot(hn::Set(words, 0x4000), hn::ShiftLeft<7>(hn::PromoteTo(words, bytes)));
  return hn::PromoteTo(Tag<float>(), hn::BitCast(Narrow<hwy::float16_t>(), bits));
}

template <bool Mirrored, class Stored, class T>
void multiply_strip(const Stored* tile, Index tiles, const T* x, double* sums, const T* mirror,
                    T* y) {
  constexpr Index tile_size = strip_rows * lanes;
  constexpr double unit = std::is_same_v<Stored, Float8E4M3> ? 256 : 1;
  Vec<T> dots[strip_rows];
  T factors[strip_rows];
  for (Index i = 0; i < strip_rows; ++i) {
    dots[i] = splat<T>(0);
    factors[i] = Mirrored ? unit * mirror[i] : 0;
  }
  for (Index first = 0; first < tiles * lanes; first += lanes, tile += tile_size) {
    for (std::size_t line = 0; line < tile_size * sizeof(Stored); line += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(tile) + 8192 + line);
    }
    for (Index j = 0; j < lanes; j += width<T>) {
      const Vec<T> right = load(x + first + j);
      Vec<T> halves[2] = {splat<T>(0), splat<T>(0)};
#pragma GCC unroll 16
      for (Index i = 0; i < strip_rows; ++i) {
        const Vec<T> a = widen(tile + i * lanes + j);
        dots[i] = hn::MulAdd(a, right, dots[i]);
        if constexpr (Mirrored) halves[i % 2] = hn::MulAdd(a, splat<T>(factors[i]), halves[i % 2]);
      }
      if constexpr (Mirrored) store(load(y + first + j) + halves[0] + halves[1], y + first + j);
    }
  }
  for (Index i = 0; i < strip_rows; ++i) sums[i] = unit * total(dots[i]);
}

template <class Stored, class T>
void narrow_row(const T* HWY_RESTRICT row, Index tiles, Stored* HWY_RESTRICT to) {
  for (; tiles > 0; --tiles, row += lanes, to += strip_rows * lanes) {
#pragma GCC unroll 1
    for (Index j = 0; j < lanes; ++j) to[j] = Stored(row[j]);
  }
}

template <class T>
class CpuStripKernels final : public StripKernels<T> {
 public:
  void narrow(Storage storage, const T* row, Index tiles, void* strip) const override {
    with_type(storage,
              [&](auto zero) { narrow_row(row, tiles, static_cast<decltype(zero)*>(strip)); });
  }

  void multiply(Storage storage, const void* strip, Index tiles, const T* x, double* sums,
                const T* mirror, T* y) const override {
    with_type(storage, [&](auto zero) {
      const auto* stored = static_cast<const decltype(zero)*>(strip);
      if (y) return multiply_strip<true>(stored, tiles, x, sums, mirror, y);
      multiply_strip<false>(stored, tiles, x, sums, mirror, y);
    });
  }

 private:
  template <class Task>
  static void with_type([[maybe_unused]] Storage storage, const Task& task) {
    if constexpr (std::is_same_v<T, float>) {
      if (storage == Storage::f8) return task(Float8E4M3{});
      if (storage == Storage::bf16) return task(BFloat16{});
      if (storage == Storage::f16) return task(Float16{});
    }
    task(T{});
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(StripKernels)

}  // namespace skerry::regress::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::regress {
SKERRY_DISPATCH_KERNELS(StripKernels)
}  // namespace skerry::regress
#endif
