#include "jobs/run_record.hpp"

#include <fmt/format.h>

#include <fstream>

namespace skerry::jobs {

std::vector<std::string> files_of_last_run(const Path& folder) {
  Json record = Json::parse(std::ifstream(folder / "run.json"), nullptr, false);
  std::vector<std::string> names;
  if (!record.is_object()) return names;
  for (const Json& name : record["files"]) {
    if (name.is_string()) names.push_back(name);
  }
  return names;
}

void publish_with_record(io::Staging& staging, const Path& output, const Json& summary,
                         const Execution& execution) {
  std::vector<std::string> left = files_of_last_run(output);
  std::erase_if(left, [&](const std::string& name) {
    return std::ranges::count(summary["files"], Json(name)) > 0 ||
           !std::filesystem::exists(output / name);
  });
  io::File(staging.claim("run.json"), io::File::Mode::replace).append(to_text(summary) + "\n");
  staging.publish();
  if (left.empty()) return;
  execution.note(fmt::format("{} also holds files from an earlier run: {}", output.string(),
                             fmt::join(left, ", ")));
}

}  // namespace skerry::jobs
