#include "radio/deconvolution/beam.hpp"

#include <cmath>
#include <numbers>
#include <set>

#include "solve/inverse_factor.hpp"
#include "solve/small_matrix.hpp"

namespace skerry::radio {
namespace {

/// A Gaussian is exp(-this (distance / FWHM)²).
constexpr double falloff = 4 * std::numbers::ln2;

}  // namespace

// Least squares on -log(psf) = a x² + b x y + c y², weighted to stand for a fit to the PSF itself.
Beam fit_beam(const Array& psf) {
  constexpr double lowest = 0.35;
  const Index height = psf.shape()[0];
  const Index width = psf.shape()[1];
  const auto at = [&](Index x, Index y) {
    const bool inside = std::abs(x) < (width + 1) / 2 && std::abs(y) < (height + 1) / 2;
    return inside ? psf[(height / 2 + y) * width + width / 2 + x] : 0;
  };
  PanelMatrix normal(3);
  std::array<double, 3> right = {};
  std::set<std::array<Index, 2>> seen = {{0, 0}};
  // The lobe is what lies downhill of the peak. The nearest pixels count however low they are.
  for (std::vector<std::array<Index, 2>> open = {{0, 0}}; !open.empty() && seen.size() < 1 << 18;) {
    const auto [from_x, from_y] = open.back();
    open.pop_back();
    for (Index step = 0; step < 9; ++step) {
      const Index x = from_x + step % 3 - 1;
      const Index y = from_y + step / 3 - 1;
      const bool nearest = from_x == 0 && from_y == 0;
      if (!nearest && (at(x, y) < lowest || at(x, y) > at(from_x, from_y))) continue;
      if (!seen.insert({x, y}).second) continue;
      open.push_back({x, y});
      const double value = std::max(at(x, y) / at(0, 0), std::exp(-falloff * (x * x + y * y)));
      const std::array<double, 3> terms = {1.0 * x * x, 1.0 * x * y, 1.0 * y * y};
      for (Index i = 0; i < 3; ++i) {
        right[i] -= value * value * terms[i] * std::log(value);
        for (Index j = 0; j <= i; ++j) normal(i, j) += value * value * terms[i] * terms[j];
      }
    }
  }
  InverseFactor inverse;
  inverse.invert(normal, std::array{1e-12, 1e-12, 1e-12});
  inverse.apply(right.data(), right.data());
  SmallMatrix form(2);
  form.entries = {right[0], right[1] / 2, right[1] / 2, right[2]};
  const SmallMatrix axes = diagonalise(form);
  const Index major = form(0, 0) < form(1, 1) ? 0 : 1;
  const auto fwhm = [&](Index axis) {
    return std::sqrt(falloff / std::max(form(axis, axis), falloff / (width * height)));
  };
  return {fwhm(major), fwhm(1 - major), std::atan(-axes(0, major) / axes(1, major))};
}

double area_of(const Beam& beam) { return std::numbers::pi * beam.major * beam.minor / falloff; }

Array draw_beam(const Beam& beam, const Shape& image) {
  const auto radius = [&](Index side) {
    return std::min<Index>(side, std::ceil(2.6 * beam.major));
  };
  const Index rows = radius(image[0]);
  const Index columns = radius(image[1]);
  Array kernel({2 * rows + 1, 2 * columns + 1}, DType::float32);
  float* pixel = kernel.data<float>();
  const std::complex<double> turn = std::polar(1.0, -beam.angle);
  for (Index y = -rows; y <= rows; ++y) {
    for (Index x = -columns; x <= columns; ++x) {
      const std::complex<double> place = std::complex<double>(y, -x) * turn;
      const double exponent = falloff * (std::pow(place.real() / beam.major, 2) +
                                         std::pow(place.imag() / beam.minor, 2));
      *pixel++ = exponent < 30 ? static_cast<float>(std::exp(-exponent)) : 0;
    }
  }
  return kernel;
}

}  // namespace skerry::radio
