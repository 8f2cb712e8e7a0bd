#include "cluster.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <thread>

#include "core/module.hpp"
#include "core/team.hpp"
#include "skerry/error.hpp"

namespace skerry::cli {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value ? value : "";
}

}  // namespace

std::unique_ptr<Ranks> join_ranks() {
  const auto several = [](const char* name) {
    return !variable(name).empty() && variable(name) != "1";
  };
  const bool launched = several("OMPI_COMM_WORLD_SIZE") || several("PMI_SIZE") ||
                        (!variable("PMIX_RANK").empty() && several("SLURM_STEP_NUM_TASKS"));
  if (!launched || variable("SKERRY_MPI") == "0") return std::make_unique<Ranks>();
  return std::unique_ptr<Ranks>(
      reinterpret_cast<Ranks* (*)()>(module_symbol("mpi", "skerry_join_ranks"))());
}

void require_same_command(Ranks& ranks, std::span<char*> arguments) {
  const std::string own = fmt::format("{}", fmt::join(arguments.subspan(1), "\n"));
  const auto commands = ranks.gather<char>(own, true);
  if (std::ranges::count(commands, commands[0]) == ranks.size()) return;
  throw InputError(
      "the ranks were given different arguments, but they share one job. To run a separate job "
      "on each, set SKERRY_MPI=0");
}

int threads_of_rank(const Ranks& ranks, int asked) {
  if (asked != 0 || ranks.local_size() == 1) return asked;
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / ranks.local_size();
  return std::clamp(share, 1, Team(0).size());
}

}  // namespace skerry::cli
