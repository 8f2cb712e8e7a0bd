#pragma once

#include <memory>
#include <span>

#include "skerry/execution.hpp"
#include "skerry/visibilities.hpp"

namespace skerry::radio {

/// Square pixels in the SIN projection, stored as in FITS: pixel (x, y) lies at
/// l = (width / 2 - x) cell and m = (y - height / 2) cell, so east is left.
struct ImageGrid {
  Index width = 0;
  Index height = 0;
  /// In radians.
  double cell = 0;
};

constexpr double finest_float_accuracy = 1e-5;

struct GriddingOptions {
  /// The relative L2 error against the direct sum.
  double accuracy = 1e-4;
  /// False treats every w as 0.
  bool w_correction = true;
};

/// The measurement operator R, from an image in Jy/pixel to visibilities, and its adjoint.
/// `T` is float, for accuracies down to 1e-5, or double. Visibilities are by row, then channel.
template <class T>
class Gridder {
 public:
  /// Plans for rows of `uvw` in metres, each at all the `frequencies` in Hz.
  Gridder(std::span<const std::array<double, 3>> uvw, std::span<const double> frequencies,
          const ImageGrid& grid, const GriddingOptions& options = {},
          const Execution& execution = {});
  ~Gridder();

  /// The image sum W Re[V exp(-2 pi i (u l + v m + w (n - 1)))]. Empty `weights` are all 1.
  Array grid(std::span<const std::complex<T>> values, std::span<const T> weights = {});
  /// Writes R `image` to `values`.
  void degrid(const Array& image, std::span<std::complex<T>> values);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace skerry::radio
