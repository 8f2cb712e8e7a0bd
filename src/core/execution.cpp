#include "skerry/execution.hpp"

#include <fmt/format.h>
#include <hwy/highway.h>

#include "skerry/error.hpp"

namespace skerry {
namespace {

const std::vector<std::int64_t>& usable_targets() {
  static const auto targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::string version() { return SKERRY_VERSION; }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto target : usable_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

void use_instruction_set(const std::string& name) {
  for (const auto target : usable_targets()) {
    if (name == hwy::TargetName(target)) return hwy::SetSupportedTargetsForTest(target);
  }
  throw InputError(fmt::format("the instruction set '{}' is not one of this machine's: {}", name,
                               fmt::join(instruction_sets(), ", ")));
}

}  // namespace skerry
