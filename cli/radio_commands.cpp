#include "radio_options.hpp"

namespace skerry::cli {

void add_radio_commands(CLI::App& app, Invocation& invocation) {
  CLI::App& radio = *app.add_subcommand("radio", "Interferometric imaging and calibration");
  radio.require_subcommand(1);
  add_radio_imaging_commands(radio, invocation);
}

}  // namespace skerry::cli
