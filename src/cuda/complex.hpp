#pragma once

#include <complex>
#include <numbers>

#include "core/fft_plan.hpp"
#include "cuda/launch.hpp"

namespace skerry::cuda {

/// It has the layout of std::complex, and is read and written in one access.
template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T re;
  T im;

  SKERRY_DEVICE Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
  SKERRY_DEVICE Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
  SKERRY_DEVICE Complex operator*(Complex other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
  SKERRY_DEVICE Complex plus_i(Complex other) const { return {re - other.im, im + other.re}; }
  SKERRY_DEVICE Complex minus_i(Complex other) const { return {re + other.im, im - other.re}; }
  SKERRY_DEVICE Complex scaled(T factor) const { return {re * factor, im * factor}; }
  SKERRY_DEVICE Complex plus_scaled(Complex other, T factor) const {
    return {re + other.re * factor, im + other.im * factor};
  }
  /// An inverse transform is a forward one with the real and imaginary parts swapped.
  SKERRY_DEVICE Complex swapped_if(bool swap) const { return swap ? Complex{im, re} : *this; }
};

#define SKERRY_LANE_INLINE SKERRY_DEVICE
#include "core/kernels/small_transforms-inl.hpp"

/// Reads what no thread of this launch writes, which lets the read start early.
template <class T>
SKERRY_DEVICE T constant(const T* from) {
#ifdef __CUDACC__
  if constexpr (std::is_arithmetic_v<T>) {
    return __ldg(from);
  } else {
    using Word = std::conditional_t<sizeof(T) == 8, uint2, uint4>;
    Word words[sizeof(T) / sizeof(Word)];
    for (std::size_t i = 0; i < sizeof(T) / sizeof(Word); ++i)
      words[i] = __ldg(reinterpret_cast<const Word*>(from) + i);
    T value;
    memcpy(&value, words, sizeof value);
    return value;
  }
#else
  return *from;
#endif
}

}  // namespace skerry::cuda
