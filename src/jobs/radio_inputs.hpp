#pragma once

#include "io/visibility_file.hpp"
#include "jobs/job.hpp"
#include "skerry/execution.hpp"

// What all radio jobs share.
namespace skerry::jobs {

/// A file with its selection, or arrays.
struct VisibilityInput {  // NOLINT(bugprone-exception-escape)
  Path path;
  io::VisibilitySelection selection = {};
  std::optional<radio::VisibilityArrays> arrays = {};
  /// In place of both: what another job has opened, and the options to record for it.
  std::shared_ptr<radio::VisibilitySource> opened = {};
  Json origin = {};
};

struct OpenVisibilities {  // NOLINT(bugprone-exception-escape)
  std::shared_ptr<radio::VisibilitySource> source;
  /// The source again, unless it is arrays.
  io::VisibilityFile* file = nullptr;
  /// What was read, for the job's summary: vis, column, field and any selection.
  Json options = Json::object();
  /// The inputs that no output may replace.
  std::vector<Path> files = {};
};

/// Notes which column and field it reads.
OpenVisibilities open_input(const VisibilityInput& input, io::Purpose purpose,
                            const Execution& execution, bool writable = false);

/// An observation as Python holds it, without its times.
Json to_json(const radio::Observation& observation);
radio::Observation observation_from(const Json& json);

/// Adds "observation" to the summary, and times_0, antennas_0, uvw_0, values_0, weights_0 and so on
/// to the arrays.
void add_visibilities(const radio::VisibilityArrays& arrays, Report& report);

}  // namespace skerry::jobs
