#pragma once

#include "jobs/radio_data.hpp"
#include "jobs/radio_imaging.hpp"

namespace skerry::jobs {

/// The input, the outputs, the seed and the device are those of `solving`.
struct SelfcalRequest {
  RadioRequest solving;
  ImagingRequest imaging;
};

Report radio_selfcal(const SelfcalRequest& request, const Execution& execution);

/// Simulates a field with corrupted gains, and images it before and after self-calibration.
Report radio_demo(const Path& folder, std::uint64_t seed, const Execution& execution);

}  // namespace skerry::jobs
