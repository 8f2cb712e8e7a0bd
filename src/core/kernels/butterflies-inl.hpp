// Vectors of complex numbers, and their butterflies. Included once for each instruction set.
#if defined(SKERRY_BUTTERFLIES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SKERRY_BUTTERFLIES_INL
#undef SKERRY_BUTTERFLIES_INL
#else
#define SKERRY_BUTTERFLIES_INL
#endif

#include <complex>
#include <numbers>

#include "core/fft_plan.hpp"
#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::HWY_NAMESPACE {

template <class T>
struct Complex {
  Vec<T> re;
  Vec<T> im;

  HWY_INLINE Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
  HWY_INLINE Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
  HWY_INLINE Complex operator*(Complex other) const {
    return {hn::NegMulAdd(im, other.im, re * other.re), hn::MulAdd(re, other.im, im * other.re)};
  }
  HWY_INLINE Complex operator*(const std::complex<T>& factor) const {
    return *this * Complex{hn::Set(Tag<T>(), factor.real()), hn::Set(Tag<T>(), factor.imag())};
  }
  HWY_INLINE Complex plus_i(Complex other) const { return {re - other.im, im + other.re}; }
  HWY_INLINE Complex minus_i(Complex other) const { return {re + other.im, im - other.re}; }
  HWY_INLINE Complex scaled(T factor) const {
    const auto scale = hn::Set(Tag<T>(), factor);
    return {re * scale, im * scale};
  }
  HWY_INLINE Complex plus_scaled(Complex other, T factor) const {
    const auto scale = hn::Set(Tag<T>(), factor);
    return {hn::MulAdd(other.re, scale, re), hn::MulAdd(other.im, scale, im)};
  }
};

/// An inverse transform is a forward one with the real and imaginary parts swapped.
template <bool Swapped, class T>
HWY_INLINE Complex<T> load_complex(const Pack<T>& pack, Index lane) {
  return {load((Swapped ? pack.im : pack.re) + lane), load((Swapped ? pack.re : pack.im) + lane)};
}

template <bool Swapped, class T>
HWY_INLINE void store_complex(Complex<T> value, Pack<T>& pack, Index lane) {
  store(value.re, (Swapped ? pack.im : pack.re) + lane);
  store(value.im, (Swapped ? pack.re : pack.im) + lane);
}

/// log2(width) perfect unshuffles of a square of values transpose it.
template <class T>
HWY_INLINE void transpose([[maybe_unused]] Vec<T>* rows) {
#if HWY_TARGET != HWY_SCALAR
  constexpr Index half = width<T> / 2;
#pragma GCC unroll 4
  for (Index done = 1; done < width<T>; done *= 2) {
    Vec<T> next[width<T>];
    for (Index i = 0; i < half; ++i) {
      next[i] = hn::ConcatEven(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
      next[half + i] = hn::ConcatOdd(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
    }
    for (Index i = 0; i < width<T>; ++i) rows[i] = next[i];
  }
#endif
}

#define SKERRY_LANE_INLINE HWY_INLINE
#include "core/kernels/small_transforms-inl.hpp"

}  // namespace skerry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
