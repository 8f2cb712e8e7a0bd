#pragma once

#include "core/grid.hpp"
#include "skerry/gains.hpp"

namespace skerry::radio {

/// The model of a hand is linear in its terms: each direction's visibility, or for full gains all
/// four of them. So the sums of weight conj(x_k) x_l over an interval, where x holds the terms and
/// then the data, stand in for the visibilities of a baseline. Their upper triangle is stored, and
/// the last entry's imaginary part counts the visibilities.
struct SumLayout {
  Index antennas;
  Index directions;
  /// 1 or 2 parallel hands, or all 4.
  Index hands;

  constexpr Index side() const { return hands == 4 ? 2 : 1; }
  constexpr Index feeds() const { return hands == 1 ? 1 : 2; }
  /// The gains in one row of an antenna's matrices.
  constexpr Index unknowns() const { return directions * side(); }
  constexpr Index terms() const { return unknowns() * side(); }
  /// In floats, for k <= l.
  static constexpr Index entry(Index k, Index l) { return l * (l + 1) + 2 * k; }
  constexpr Index per_hand() const { return entry(0, terms() + 1); }
  constexpr Index per_baseline() const { return hands * per_hand(); }
  /// For p < q.
  static constexpr Index baseline(Index p, Index q) { return q * (q - 1) / 2 + p; }
  constexpr Index baselines() const { return baseline(0, antennas); }
};

/// One number for each of 16 rows, or of 16 solution intervals.
struct alignas(64) Lanes : std::array<float, lanes> {};

/// Sixteen intervals that are solved side by side.
struct Batch {
  SumLayout layout;
  bool phase_only;
  /// By baseline, hand and entry.
  std::vector<Lanes> sums = {};
  /// Whether a baseline has data in any lane.
  std::vector<char> used = {};
  /// By antenna, feed, unknown and complex part.
  std::vector<Lanes> gains = {};
};

class CalibrationKernels {
 public:
  static const CalibrationKernels& get();

  /// Forms the sums over some channels, for 16 rows. A channel has the complex model of each
  /// direction and hand, the complex data of each hand, and then the weights. It may change them.
  virtual void sum_channels(const SumLayout& layout, Lanes* channels, Index count,
                            Lanes* sums) const = 0;

  /// One Gauss-Newton step for each antenna in turn, with its own block of JᴴWJ. It gives the step
  /// and the gains as squared lengths in the metric of that block's diagonal.
  virtual void sweep(Batch& batch, Lanes& step, Lanes& size) const = 0;
  /// For each gain, in the place of its two parts: its entry in the inverse block, and its squared
  /// size were it free of constraints.
  virtual void measure(const Batch& batch, Lanes* results) const = 0;

  struct Fit {
    /// Weighted sums of |data - model|², Re(data conj(model)) and |model|².
    Lanes misfit, overlap, model;
  };
  virtual Fit assess(const Batch& batch, const Lanes* gains) const = 0;

 protected:
  ~CalibrationKernels() = default;
};

}  // namespace skerry::radio
