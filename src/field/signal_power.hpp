#pragma once

#include "core/modes.hpp"
#include "skerry/field.hpp"

namespace skerry::field {

/// For each axis, slowest first, a number for each of some wavenumbers along it.
using AxisValues = std::array<std::vector<double>, 3>;

/// Multiplies each element of a 3-D array by one factor from each axis.
void multiply_separable(const AxisValues& factors, std::span<double> values);

/// The wavenumbers, in radians a pixel, of the modes that ModeValues stores.
AxisValues wavenumbers_of(const Extents& grid, bool folded);
inline AxisValues wavenumbers_of(const ModeValues& modes) {
  return wavenumbers_of(modes.grid(), modes.folded());
}

/// A model's prior and beam in the units of its grid: variances of unitary modes, and pixels.
class SignalPower {
 public:
  /// Throws InputError if the model's prior, beam, pixel size or boundary is wrong.
  SignalPower(const Model& model, const Shape& shape);

  /// The image's shape without its axes of length 1.
  const Extents& window() const { return window_; }
  Boundary boundary() const { return boundary_; }
  bool has_beam() const { return beam_sigma_ > 0; }
  double beam_sigma() const { return beam_sigma_; }

  /// The variance of each mode of a periodic grid.
  ModeValues on_grid(const Extents& grid) const;
  /// The variances at every combination of the axes' wavenumbers. It needs a spectrum.
  void evaluate(const AxisValues& wavenumbers, std::span<double> values) const;
  /// The wavenumbers of the spectrum's rows.
  std::vector<double> knots() const;
  /// The beam's factors, raised to `exponent`.
  AxisValues beam(AxisValues wavenumbers, int exponent) const;
  /// `modes` times the beam raised to `exponent`.
  ModeValues blurred(const ModeValues& modes, int exponent) const;
  /// The beam itself, at the same modes as `modes`.
  ModeValues beam_like(const ModeValues& modes) const;

 private:
  Extents window_;
  Boundary boundary_;
  std::optional<Spectrum> spectrum_;
  Array power_map_;
  double pixel_size_;
  double beam_sigma_;
};

/// Throws InputError unless the shape has some pixels, and at most three axes longer than 1.
Extents extents_of(const Shape& shape);

/// Throws InputError, naming `what`, unless `image` is absent, a number, or of that shape.
void require_shape(const Array& image, const Shape& shape, std::string_view what);

/// A flat index as "[y, x]".
std::string pixel_name(Index index, const Shape& shape);

}  // namespace skerry::field
