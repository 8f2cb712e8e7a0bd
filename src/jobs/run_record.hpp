#pragma once

#include "jobs/job.hpp"
#include "skerry/execution.hpp"

// run.json, in which a folder of results has its summary.
namespace skerry::jobs {

/// The files that a folder's record lists. None if it has no record.
std::vector<std::string> files_of_last_run(const Path& folder);

/// Writes the record, and moves the results into `output`. Notes what is left of the last run.
void publish_with_record(io::Staging& staging, const Path& output, const Json& summary,
                         const Execution& execution);

}  // namespace skerry::jobs
