#pragma once

#include "radio/calibration/intervals.hpp"

namespace skerry::radio {

/// Throws InputError, before any data are read, if the sums and the metric would not fit.
void require_mgvi_memory(const Intervals& intervals, const CalibrationOptions& options);

/// Metric Gaussian variational inference (Knollmüller & Enßlin 2019) on all the cells of a pass,
/// which it uses up. Each window is a problem of its own.
Calibration solve_mgvi(std::vector<Cell>& cells, const Intervals& intervals,
                       const Observation& observation, const CalibrationOptions& options,
                       std::optional<Index> reference, Team& team, const Execution& execution);

}  // namespace skerry::radio
