#pragma once

#include "core/ranks.hpp"
#include "jobs/radio_job.hpp"
#include "skerry/calibration.hpp"

// What calibration and self-calibration share.
namespace skerry::jobs {

/// Records them in the job too.
radio::CalibrationOptions calibration_options(const RadioRequest& request, RadioJob& job,
                                              const std::string& default_kind);
Json summary_of(const radio::Calibration& result);

/// A new column rewrites the table's description, so every rank must have read that first. The
/// others take no lock, and have read their rows before the first rank writes any.
void await_readers(Ranks& ranks);
void apply_on_first_rank(radio::VisibilitySource& source, const radio::Gains& gains,
                         radio::VisibilitySink& sink, const radio::ApplyOptions& options,
                         const Execution& execution);

/// Adds run.json, with the summary and the names of the other files.
void publish_folder(io::Staging& folder, const Path& output, const Json& files, Json summary,
                    const Execution& execution);

}  // namespace skerry::jobs
