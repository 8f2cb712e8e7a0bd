#pragma once

#include <cmath>

#include "skerry/visibilities.hpp"

namespace skerry::radio {

using Vector = std::array<double, 3>;
/// Unit vectors to the east, to the north, and towards a place on the sky.
using Axes = std::array<Vector, 3>;

inline double dot(const Vector& a, const Vector& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

inline Vector in_axes(const Axes& axes, const Vector& vector) {
  return {dot(axes[0], vector), dot(axes[1], vector), dot(axes[2], vector)};
}

inline Axes axes_at(Direction place) {
  const double sin_ra = std::sin(place.ra), cos_ra = std::cos(place.ra);
  const double sin_dec = std::sin(place.dec), cos_dec = std::cos(place.dec);
  return {{{-sin_ra, cos_ra, 0},
           {-sin_dec * cos_ra, -sin_dec * sin_ra, cos_dec},
           {cos_dec * cos_ra, cos_dec * sin_ra, sin_dec}}};
}

/// The axes at `place`, in terms of those at `centre`.
inline Axes relative_axes(Direction place, Direction centre) {
  Axes axes = axes_at(place);
  for (Vector& axis : axes) axis = in_axes(axes_at(centre), axis);
  return axes;
}

}  // namespace skerry::radio
