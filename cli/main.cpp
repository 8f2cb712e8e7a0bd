#include <fmt/format.h>

#include <csignal>

#include "command.hpp"
#include "skerry/error.hpp"
#include "terminal.hpp"

namespace skerry::cli {
namespace {

enum Status { done = 0, failed = 1, bad_input = 2, not_converged = 3 };

int fail(const Invocation& invocation, int status, const std::string& message) {
  std::fprintf(stderr, "skerry: error: %s\n", message.c_str());
  if (invocation.json) std::puts(jobs::to_text({{"status", status}, {"error", message}}).c_str());
  return status;
}

void run_job(const Invocation& invocation) {
  Terminal terminal(invocation.quiet);
  const auto start = std::chrono::steady_clock::now();
  jobs::Json summary = invocation.job(terminal.execution(invocation.threads)).summary;
  summary["seconds"] =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  terminal.say(invocation.describe(summary));
  if (invocation.json &&
      (std::puts(jobs::to_text(summary).c_str()) < 0 || std::fflush(stdout) != 0)) {
    throw Error("cannot write the summary to standard output");
  }
}

int run(int argc, char** argv) {
  Invocation invocation;
  CLI::App app("Fast scientific inference on ordinary hardware.", "skerry");
  try {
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
    run_job(invocation);
    return done;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::vector<std::string> unknown = app.remaining(true);
    const std::string problem =
        unknown.empty() ? error.what() : fmt::format("'{}' is not expected", unknown[0]);
    return fail(invocation, bad_input, problem + " (--help lists the commands and options)");
  } catch (const InputError& error) {
    return fail(invocation, bad_input, error.what());
  } catch (const ConvergenceError& error) {
    return fail(invocation, not_converged, error.what());
  } catch (const Interrupted&) {
    fail(invocation, failed, "interrupted; a job with a checkpoint resumes if it is run again");
    std::fflush(stdout);
    // Dying of the signal tells a calling shell script to stop as well.
    std::raise(Terminal::stop_signal());
    return failed;
  } catch (const std::bad_alloc&) {
    return fail(invocation, bad_input, "the job is too large for the memory that is available");
  } catch (const std::exception& error) {
    return fail(invocation, failed, error.what());
  }
}

}  // namespace
}  // namespace skerry::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  // Let a closed pipe or a file size limit be an error that the job can clean up after.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return skerry::cli::run(argc, argv);
}
