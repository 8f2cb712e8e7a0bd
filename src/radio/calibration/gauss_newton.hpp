#pragma once

#include "radio/calibration/intervals.hpp"

namespace skerry::radio {

/// Weighted sums of squared residuals.
struct Misfit {
  /// With unit gains; with the solution; and with its overall size free too.
  double before = 0, after = 0, scaled = 0;
  double data = 0;
  /// Complex visibilities, and those less the complex unknowns.
  double count = 0, freedom = 0;

  void operator+=(const Misfit& other);
  /// The mean of weight |noise|², which is 2 for true weights. It is never lost in rounding.
  double noise() const;
};

/// The gains of one cell, with no reference and no flags yet.
struct Solution {
  Index time = 0, column = 0;
  /// By antenna, direction and polarisation. NaN if the data cannot determine it.
  Values gains = {};
  /// Of a real part, where the noise is 1; and that over the gain's size.
  std::vector<float> errors = {}, relative_errors = {};
  Misfit misfit = {};
  Index sweeps = 0;
  bool converged = true;
};

/// Adds the cells' solutions to `solutions`.
void solve_cells(std::span<const Cell> cells, const SumLayout& layout, bool phase_only,
                 Index max_sweeps, Team& team, std::vector<Solution>& solutions);

/// Gives every rank the solutions of all.
void share_solutions(std::vector<Solution>& solutions, const SumLayout& layout, Ranks& ranks);

/// Whether gains whose squared signal-to-noise ratios have that sum are more than noise.
bool shows_signal(double sum, double count, double min_snr);

}  // namespace skerry::radio
