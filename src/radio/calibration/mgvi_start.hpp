#pragma once

#include "radio/calibration/gauss_newton.hpp"

namespace skerry::radio {

using Floats = std::vector<float>;

/// The log-amplitudes and the phases.
enum Part { amplitudes, phases };
template <class T>
using ByPart = std::array<T, 2>;

/// One window's intervals. A field is by time, frequency, hand and antenna, with the antennas
/// padded to `pitch()`; a column is one hand and antenna.
struct GainGrid {
  Index times, frequencies, hands, antennas;

  Index cells() const { return times * frequencies; }
  Index pitch() const { return round_up(antennas, lanes); }
  Index columns() const { return hands * pitch(); }
};

struct MgviStart {
  /// Log-amplitudes relative to `level`, and unwrapped phases.
  ByPart<Floats> fields;
  double level = 1;
  /// The mean of weight |noise|².
  double noise = 0;
  /// By column: 0 if it shows no signal, and else higher the better it would do as the reference.
  std::vector<double> scores;
  /// By time and column: whether the data show the gain, and whether it lies in a gap across which
  /// the number of whole turns is in doubt.
  std::vector<bool> seen = {}, unsure = {};
};

/// Solves by Gauss-Newton on intervals that are just long enough to show the gains clearly.
/// The cells have their places on the grid.
MgviStart find_start(std::span<const Cell> cells, const GainGrid& grid,
                     std::span<const double> times, double min_snr, Team& team);

}  // namespace skerry::radio
