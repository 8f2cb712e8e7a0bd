#include <fmt/format.h>

#include "command.hpp"

namespace skerry::cli {

void add_demo_command(CLI::App& app, Invocation& invocation) {
  static const std::map<std::string, Demo> demos = {
      {"field", field_demo()}, {"genome", genome_demo()},   {"lens", lens_demo()},
      {"radio", radio_demo()}, {"regress", regress_demo()},
  };
  struct Choices {
    std::string system = "field";
    std::string output = "skerry-demo";
    std::uint64_t seed = 0;
  };
  const auto choices = std::make_shared<Choices>();
  CLI::App& command = *app.add_subcommand(
      "demo", "Simulate a problem, solve it and draw the results; needs no files");
  command.add_option("SYSTEM", choices->system, "Which demonstration")
      ->check(CLI::IsMember(demos))
      ->capture_default_str();
  command.add_option("-o,--output", choices->output, "Folder for the results")
      ->type_name("DIR")
      ->capture_default_str();
  command.add_option("--device", "Where to compute")
      ->check(CLI::IsMember({"cpu"}))
      ->default_str("cpu");
  add_common_options(command, invocation, choices->seed);
  command.callback([&invocation, choices] {
    const Demo demo = demos.at(choices->system);
    invocation.job = [=](const Execution& execution) {
      return demo.job(choices->output, choices->seed, execution);
    };
    invocation.describe = [=](const jobs::Json& summary) {
      return fmt::format("{}.\nThe figures and results are in {}", demo.describe(summary),
                         choices->output);
    };
  });
}

}  // namespace skerry::cli
