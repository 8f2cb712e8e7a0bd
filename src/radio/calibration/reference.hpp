#pragma once

#include "radio/calibration/intervals.hpp"

namespace skerry::radio {

/// The antenna of that name or number, if one is given.
std::optional<Index> find_reference(const std::string& wanted,
                                    const std::vector<Antenna>& antennas);

/// `wanted` if there is one, and else the antenna with the highest score. One whose score is 0 has
/// no gains, and is refused.
Index choose_reference(std::optional<Index> wanted, const std::vector<double>& scores,
                       const std::vector<Antenna>& antennas);

/// Removes what the data cannot tell: a phase for each feed, or a unitary matrix for full gains and
/// an unpolarised model. Where the reference is flagged, the gains are turned to match their
/// neighbours in time.
void apply_reference(Gains& gains, Index reference, const Intervals& intervals);

}  // namespace skerry::radio
