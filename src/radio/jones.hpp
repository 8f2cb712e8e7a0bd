#pragma once

#include <array>
#include <complex>

#include "skerry/visibilities.hpp"

namespace skerry::radio {

using Complex = std::complex<float>;
/// A 2x2 matrix, by rows.
using Jones = std::array<Complex, 4>;

/// Unlike the operator, it has no branch for infinities, so loops of it are vectorised.
inline Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

inline float power(Complex a) { return a.real() * a.real() + a.imag() * a.imag(); }
inline bool is_flagged(Complex gain) { return std::isnan(gain.real()); }

inline Jones product(const Jones& a, const Jones& b) {
  return {times(a[0], b[0]) + times(a[1], b[2]), times(a[0], b[1]) + times(a[1], b[3]),
          times(a[2], b[0]) + times(a[3], b[2]), times(a[2], b[1]) + times(a[3], b[3])};
}

inline Jones adjoint(const Jones& a) { return {conj(a[0]), conj(a[2]), conj(a[1]), conj(a[3])}; }

inline Complex reciprocal(Complex a) { return conj(a) / power(a); }

inline Jones inverse(const Jones& a) {
  const Complex scale = reciprocal(times(a[0], a[3]) - times(a[1], a[2]));
  return {times(a[3], scale), -times(a[1], scale), -times(a[2], scale), times(a[0], scale)};
}

/// A correlation's place in a Jones matrix. That of Stokes I is 0.
inline int slot_of(Correlation correlation) { return static_cast<int>(correlation) % 4; }

/// RR, XX or I: the first correlation of its kind.
inline Correlation family_of(Correlation correlation) {
  return static_cast<Correlation>(static_cast<int>(correlation) / 4 * 4);
}

inline std::string_view name_of(Correlation correlation) {
  return correlation_names[static_cast<int>(correlation)];
}

}  // namespace skerry::radio
