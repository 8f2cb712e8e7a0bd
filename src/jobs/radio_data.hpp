#pragma once

#include "jobs/radio_inputs.hpp"

namespace skerry::jobs {

struct RadioRequest {
  VisibilityInput input;
};

/// Gathers the selected visibilities into arrays.
Report radio_read(const RadioRequest& request, const Execution& execution);

}  // namespace skerry::jobs
