#pragma once

#include <cmath>

#include "core/random.hpp"

namespace skerry {

/// One update of x that keeps the density exp(log_density) (Neal 2003). Any `width` is right
/// if it does not depend on x; the density's own is fastest. `level` is log_density(x), and stays
/// so.
template <class LogDensity>
double slice_sample(double x, double& level, double width, const LogDensity& log_density,
                    UniformStream& uniform) {
  constexpr int most_steps = 32;
  const double floor = level + std::log(uniform());
  double low = x - width * uniform();
  double high = low + width;
  int down = static_cast<int>(most_steps * uniform());
  int up = most_steps - 1 - down;
  for (; down > 0 && log_density(low) > floor; --down) low -= width;
  for (; up > 0 && log_density(high) > floor; --up) high += width;
  // The interval closes on x, so only rounding can exhaust the tries.
  for (int tries = 0; tries < 200; ++tries) {
    const double candidate = low + (high - low) * uniform();
    const double value = log_density(candidate);
    if (value > floor) {
      level = value;
      return candidate;
    }
    (candidate < x ? low : high) = candidate;
  }
  return x;
}

}  // namespace skerry
