#pragma once

#include "core/random.hpp"
#include "core/team.hpp"
#include "field/signal_power.hpp"

namespace skerry::field {

/// The modes of an unbounded field that are too long for a padded grid: they would wrap around it.
/// A smooth window H(k) takes them off the grid, and Gauss quadrature integrates them instead.
/// What stays on the grid, S (1 - H), has a covariance that dies out within the padding.
class LargeScales {
 public:
  /// `gap` is the least padding on any axis.
  LargeScales(const SignalPower& power, Index gap);

  /// Multiplies a grid's variances by 1 - H.
  void remove_from(ModeValues& modes) const;
  /// Adds the transform of these modes' covariance, times the beam to `beam_exponent`, cut off at
  /// half of the grid. So a periodic convolution applies it exactly within the window.
  void add_covariance(ModeValues& eigenvalues, int beam_exponent) const;
  /// The wavenumber, in radians a pixel, up to which the quadrature carries most of the power.
  static double reach(Index gap);

  const AxisValues& wavenumbers() const { return wavenumbers_; }
  /// The variance carried by each combination of the wavenumbers.
  std::vector<double> variances(int beam_exponent) const;

 private:
  double window(double k) const;

  const SignalPower& power_;
  Index gap_;
  AxisValues wavenumbers_;
  std::vector<double> variances_;
};

/// Draws the large scales as a sum of waves with random amplitudes.
template <class T>
class LargeScaleWaves {
 public:
  LargeScaleWaves(const LargeScales& scales, const Extents& window, int beam_exponent, double unit);

  void move_to(Gpu* gpu) {
    for (Grid<T>* waves : {&along_z_, &along_y_, &along_x_}) waves->move_to(gpu);
  }
  void add_draw(const StreamKey& key, const Grid<T>& field, Team& team) const;

 private:
  std::vector<double> wavenumbers_x_;
  /// Of a cosine and a sine for each wavenumber along each axis.
  Grid<T> amplitudes_;
  Grid<T> along_z_;
  Grid<T> along_y_;
  /// Transposed, and for the first block of columns only; other blocks shift the phases.
  Grid<T> along_x_;
};

}  // namespace skerry::field
