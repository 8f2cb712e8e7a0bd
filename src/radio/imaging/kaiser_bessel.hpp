#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "skerry/array.hpp"

namespace skerry::radio {

/// The function that spreads a visibility over `support` cells of a grid which is `oversampling`
/// times finer than the image needs. Its transform, and so its error, have closed forms.
class KaiserBessel {
 public:
  KaiserBessel(Index support, double oversampling);

  /// The one of that support with the least oversampling whose `error` is small enough.
  static std::optional<KaiserBessel> coarsest(Index support, double error,
                                              double most_oversampling);

  Index support() const { return support_; }
  double oversampling() const { return oversampling_; }
  /// The image's edge, in cycles per cell.
  double edge() const { return 0.5 / oversampling_; }

  /// At a distance in cells.
  double value(double distance) const;
  /// At a frequency in cycles per cell. It is 1 at 0.
  double transform(double frequency) const;
  /// The relative r.m.s. error from aliasing, at the worst place in the image.
  double error() const;

 private:
  Index support_;
  double oversampling_;
  double shape_;
  double area_;
};

/// The ascending coefficients of a polynomial within `tolerance` of a smooth function on [-1, 1].
std::vector<double> fit_polynomial(const std::function<double(double)>& function, double tolerance);

}  // namespace skerry::radio
