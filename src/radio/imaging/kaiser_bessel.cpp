#include "radio/imaging/kaiser_bessel.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

namespace skerry::radio {
namespace {

using std::numbers::pi;

double square(double x) { return x * x; }

/// sinh(x) / x, from the square of x, which may be negative.
double sinhc(double squared) {
  const double x = std::sqrt(std::abs(squared)) + 1e-30;
  return (squared > 0 ? std::sinh(x) : std::sin(x)) / x;
}

/// The Bessel function I0(x), from the square of x.
double bessel_i0(double squared) {
  double sum = 1;
  for (double k = 1, term = 1; std::abs(term) > 1e-17 * sum; ++k) {
    term *= squared / (4 * k * k);
    sum += term;
  }
  return sum;
}

}  // namespace

// The shape is that of Beatty, Nishimura and Pauly (2005).
KaiserBessel::KaiserBessel(Index support, double oversampling)
    : support_(support),
      oversampling_(oversampling),
      shape_(pi * std::sqrt(square(support * (1 - edge())) - 0.8)),
      area_(sinhc(square(shape_))) {}

std::optional<KaiserBessel> KaiserBessel::coarsest(Index support, double error,
                                                   double most_oversampling) {
  double low = 1.15;
  double high = most_oversampling;
  if (KaiserBessel(support, high).error() > error) return std::nullopt;
  while (high > 1.01 * low) {
    const double middle = std::sqrt(low * high);
    (KaiserBessel(support, middle).error() > error ? low : high) = middle;
  }
  return KaiserBessel(support, high);
}

double KaiserBessel::value(double distance) const {
  return bessel_i0(square(shape_) * (1 - square(2 * distance / support_))) / (support_ * area_);
}

double KaiserBessel::transform(double frequency) const {
  return sinhc(square(shape_) - square(pi * support_ * frequency)) / area_;
}

double KaiserBessel::error() const {
  constexpr int aliases = 6;
  double worst = 0;
  for (const double place : {1.0, 0.96, 0.9, 0.82, 0.7, 0.5, 0.25}) {
    const double frequency = place * edge();
    // Far aliases fall as 1/k, so they add up to this.
    double power = 1 / (aliases * square(pi * support_ * area_));
    for (int k = 1; k <= aliases; ++k) {
      power += square(transform(k + frequency)) + square(transform(k - frequency));
    }
    worst = std::max(worst, std::sqrt(power) / transform(frequency));
  }
  return worst;
}

std::vector<double> fit_polynomial(const std::function<double(double)>& function,
                                   double tolerance) {
  constexpr int nodes = 24;
  std::array<double, nodes> chebyshev{};
  for (int node = 0; node < nodes; ++node) {
    const double x = std::cos(pi * (node + 0.5) / nodes);
    const double value = function(x) * 2 / nodes;
    double previous = x;
    double current = 1;
    for (double& coefficient : chebyshev) {
      coefficient += value * current;
      previous = std::exchange(current, 2 * x * current - previous);
    }
  }
  chebyshev[0] /= 2;
  int terms = nodes;
  for (double tail = 0; terms > 1 && (tail += std::abs(chebyshev[terms - 1])) < tolerance;) --terms;

  std::vector<double> result(terms);
  std::array<double, nodes + 1> previous = {0, 1};
  std::array<double, nodes + 1> current = {1};
  for (int k = 0; k < terms; ++k) {
    for (int i = 0; i <= k; ++i) result[i] += chebyshev[k] * current[i];
    for (int i = 0; i <= k + 1; ++i) previous[i] = (i > 0 ? 2 * current[i - 1] : 0) - previous[i];
    std::swap(previous, current);
  }
  return result;
}

}  // namespace skerry::radio
