#pragma once

#include "core/fourier.hpp"
#include "field/large_scales.hpp"

namespace skerry::field {

/// The messenger has no waves beside its grid, so it takes more room around a thin cube.
enum class Padding { lean, ample };

/// The periodic grid that the prior is applied on: the image's own, or for an open boundary one
/// with room for every lag in the image. `widening` multiplies that padding.
Extents embedding_grid(const SignalPower& power, double widening = 1,
                       Padding padding = Padding::lean);

/// The prior covariance of the image, as a convolution on a grid that holds the image in a corner.
class Prior {
 public:
  Prior(const SignalPower& power, const Extents& grid);

  const SignalPower& power() const { return power_; }
  const Extents& grid() const { return gridded_.grid(); }
  /// The convolution's gains for the covariance times the beam to `beam_exponent`.
  /// With an open boundary some may be negative, though the image's own covariance is valid.
  ModeValues eigenvalues(int beam_exponent) const;

 private:
  template <class>
  friend class PriorDraws;

  const SignalPower& power_;
  ModeValues gridded_;
  std::optional<LargeScales> large_scales_;
};

/// Exact draws of the signal from the prior, with or without the beam.
template <class T>
class PriorDraws {
 public:
  /// Draws come in multiples of `unit`. One key gives the same signal, blurred or not.
  PriorDraws(const Prior& prior, const FourierPlan<T>& plan, bool blurred, double unit);

  void move_to(Gpu* gpu) {
    amplitudes_.move_to(gpu);
    if (waves_) waves_->move_to(gpu);
  }
  void draw(const StreamKey& key, FourierWork<T>& work, const Grid<T>& field, Team& team) const;

 private:
  ModeTable<T> amplitudes_;
  std::optional<LargeScaleWaves<T>> waves_;
};

}  // namespace skerry::field
