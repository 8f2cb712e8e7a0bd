#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "jobs/job.hpp"
#include "skerry/execution.hpp"

namespace skerry::cli {

/// What parsing the command line decides.
struct Invocation {
  int threads = 0;
  bool quiet = false;
  bool json = false;
  std::function<jobs::Report(const Execution&)> job;
  /// Whether the job shares its work under `mpirun`. If not, the first rank runs it alone.
  bool divides = false;
  /// A line for people on what the job did, from its summary.
  std::function<std::string(const jobs::Json&)> describe;
};

/// Adds --threads, --quiet, --json and --seed.
void add_common_options(CLI::App& command, Invocation& invocation, std::uint64_t& seed);

/// Adds an option that is a decimal whole number, and may be written like 1e5.
CLI::Option* add_count(CLI::App& command, const std::string& name,
                       const std::function<void(Index)>& set, const std::string& help);

/// One system's demonstration.
struct Demo {
  jobs::Report (*job)(const jobs::Path& folder, std::uint64_t seed, const Execution& execution);
  std::string (*describe)(const jobs::Json& summary);
};

void add_field_commands(CLI::App& app, Invocation& invocation);
void add_lens_commands(CLI::App& app, Invocation& invocation);
Demo field_demo();
Demo lens_demo();

void add_regress_commands(CLI::App& app, Invocation& invocation);
Demo regress_demo();
void add_genome_commands(CLI::App& app, Invocation& invocation);
Demo genome_demo();
void add_radio_commands(CLI::App& app, Invocation& invocation);
Demo radio_demo();

void add_demo_command(CLI::App& app, Invocation& invocation);

}  // namespace skerry::cli
