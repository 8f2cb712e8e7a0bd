// Small forward transforms on vectors of complex numbers. Included once for each instruction set.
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

template <class T>
HWY_INLINE void butterfly4(Complex<T>& a, Complex<T>& b, Complex<T>& c, Complex<T>& d) {
  const auto even_sum = a + c;
  const auto even_difference = a - c;
  const auto odd_sum = b + d;
  const auto odd_difference = b - d;
  a = even_sum + odd_sum;
  b = even_difference.minus_i(odd_difference);
  c = even_sum - odd_sum;
  d = even_difference.plus_i(odd_difference);
}

template <class T>
HWY_INLINE void butterfly8(Complex<T>* x) {
  constexpr T root_half = std::numbers::sqrt2_v<T> / 2;
  Complex<T> even[4] = {x[0], x[2], x[4], x[6]};
  Complex<T> odd[4] = {x[1], x[3], x[5], x[7]};
  butterfly4(even[0], even[1], even[2], even[3]);
  butterfly4(odd[0], odd[1], odd[2], odd[3]);
  const auto first = odd[1].minus_i(odd[1]);
  const auto third = odd[3].plus_i(odd[3]);
  x[0] = even[0] + odd[0];
  x[4] = even[0] - odd[0];
  x[1] = even[1].plus_scaled(first, root_half);
  x[5] = even[1].plus_scaled(first, -root_half);
  x[2] = even[2].minus_i(odd[2]);
  x[6] = even[2].plus_i(odd[2]);
  x[3] = even[3].plus_scaled(third, -root_half);
  x[7] = even[3].plus_scaled(third, root_half);
}

/// Pairs each element with its mirror image, which leaves only real factors.
template <class T>
HWY_INLINE void odd_butterfly(Complex<T>* x, Index radix, const std::complex<T>* roots) {
  const Index half = radix / 2;
  const Complex<T> first = x[0];
  Complex<T> sums[largest_radix / 2];
  Complex<T> differences[largest_radix / 2];
  for (Index j = 0; j < half; ++j) {
    sums[j] = x[j + 1] + x[radix - 1 - j];
    differences[j] = x[j + 1] - x[radix - 1 - j];
    x[0] = x[0] + sums[j];
  }
  for (Index k = 1; k <= half; ++k) {
    const auto sine = hn::Set(Tag<T>(), roots[k].imag());
    Complex<T> cosines = first.plus_scaled(sums[0], roots[k].real());
    Complex<T> sines = {differences[0].re * sine, differences[0].im * sine};
    for (Index j = 1, power = k; j < half; ++j) {
      power = power + k >= radix ? power + k - radix : power + k;
      cosines = cosines.plus_scaled(sums[j], roots[power].real());
      sines = sines.plus_scaled(differences[j], roots[power].imag());
    }
    x[k] = cosines.plus_i(sines);
    x[radix - k] = cosines.minus_i(sines);
  }
}

/// `Radix` is 0 where the radix is known only at run time.
template <Index Radix, class T>
HWY_INLINE void butterfly(Complex<T>* x, Index radix, const std::complex<T>* roots) {
  if constexpr (Radix == 2) {
    const auto difference = x[0] - x[1];
    x[0] = x[0] + x[1];
    x[1] = difference;
  } else if constexpr (Radix == 4) {
    butterfly4(x[0], x[1], x[2], x[3]);
  } else if constexpr (Radix == 8) {
    butterfly8(x);
  } else {
    odd_butterfly(x, radix, roots);
  }
}

}  // namespace skerry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
