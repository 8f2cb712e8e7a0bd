#pragma once

#include "jobs/radio_job.hpp"
#include "skerry/calibration.hpp"

// What calibration and self-calibration share.
namespace skerry::jobs {

/// Records them in the job too.
radio::CalibrationOptions calibration_options(const RadioRequest& request, RadioJob& job,
                                              const std::string& default_kind);
Json summary_of(const radio::Calibration& result);

/// Adds run.json, with the summary and the names of the other files.
void publish_folder(io::Staging& folder, const Path& output, const Json& files, Json summary,
                    const Execution& execution);

}  // namespace skerry::jobs
