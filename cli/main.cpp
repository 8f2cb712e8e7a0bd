#include <fmt/format.h>

#include <csignal>

#include "cluster.hpp"
#include "command.hpp"
#include "skerry/error.hpp"
#include "terminal.hpp"

namespace skerry::cli {
namespace {

enum Status { done = 0, failed = 1, bad_input = 2, not_converged = 3 };

/// Of several ranks that fail, only one reports it.
int fail(const Invocation& invocation, Ranks& ranks, int status, const std::string& message) {
  ranks.finish(status);
  std::fprintf(stderr, "skerry: error: %s\n", message.c_str());
  if (invocation.json) std::puts(jobs::to_text({{"status", status}, {"error", message}}).c_str());
  std::fflush(stdout);
  return status;
}

void run_job(const Invocation& invocation, Ranks& ranks) {
  if (!ranks.leads() && !invocation.divides) return;
  Terminal terminal(invocation.quiet || !ranks.leads());
  Execution execution = terminal.execution(threads_of_rank(ranks, invocation.threads));
  if (ranks.size() > 1 && invocation.divides) {
    execution.ranks = &ranks;
    execution.on_progress = [&ranks, show = execution.on_progress](auto stage, double fraction) {
      ranks.poll();
      show(stage, fraction);
    };
  } else if (ranks.size() > 1) {
    execution.note("this job cannot be divided, so one rank runs it");
  }
  const auto start = std::chrono::steady_clock::now();
  jobs::Json summary = invocation.job(execution).summary;
  if (!ranks.leads()) return;
  summary["ranks"] = Ranks::of(execution).size();
  summary["seconds"] =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  terminal.say(invocation.describe(summary));
  if (invocation.json &&
      (std::puts(jobs::to_text(summary).c_str()) < 0 || std::fflush(stdout) != 0)) {
    throw Error("cannot write the summary to standard output");
  }
}

int run(int argc, char** argv, Ranks& ranks) {
  Invocation invocation;
  CLI::App app("Fast scientific inference on ordinary hardware.", "skerry");
  try {
    require_same_command(ranks, {argv, argv + argc});
    app.set_version_flag("--version", "skerry " + version());
    app.require_subcommand(1);
    app.get_formatter()->column_width(40);
    add_demo_command(app, invocation);
    add_field_commands(app, invocation);
    add_genome_commands(app, invocation);
    add_lens_commands(app, invocation);
    add_radio_commands(app, invocation);
    add_regress_commands(app, invocation);
    app.parse(argc, argv);
    run_job(invocation, ranks);
    ranks.finish(done);
    return done;
  } catch (const CLI::Success& request) {
    return ranks.leads() ? app.exit(request) : done;
  } catch (const CLI::ParseError& error) {
    const std::vector<std::string> unknown = app.remaining(true);
    const std::string problem =
        unknown.empty() ? error.what() : fmt::format("'{}' is not expected", unknown[0]);
    return fail(invocation, ranks, bad_input, problem + " (--help lists the commands and options)");
  } catch (const InputError& error) {
    return fail(invocation, ranks, bad_input, error.what());
  } catch (const ConvergenceError& error) {
    return fail(invocation, ranks, not_converged, error.what());
  } catch (const Interrupted&) {
    fail(invocation, ranks, failed,
         "interrupted; a job with a checkpoint resumes if it is run again");
    // Dying of the signal tells a calling shell script to stop as well.
    if (ranks.size() == 1) std::raise(Terminal::stop_signal());
    return failed;
  } catch (const std::bad_alloc&) {
    return fail(invocation, ranks, bad_input,
                "the job is too large for the memory that is available");
  } catch (const std::exception& error) {
    return fail(invocation, ranks, failed, error.what());
  }
}

int run_on_ranks(int argc, char** argv) {
  std::unique_ptr<Ranks> ranks;
  try {
    ranks = join_ranks();
  } catch (const Error& error) {
    Ranks alone;
    return fail({}, alone, failed, error.what());
  }
  try {
    return run(argc, argv, *ranks);
  } catch (const RankFailed& failure) {
    return failure.status;
  }
}

}  // namespace
}  // namespace skerry::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  // Let a closed pipe or a file size limit be an error that the job can clean up after.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return skerry::cli::run_on_ranks(argc, argv);
}
