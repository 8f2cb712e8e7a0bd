#pragma once

#include "command.hpp"
#include "jobs/radio_imaging.hpp"

namespace skerry::cli {

/// Adds VIS, --field, --windows, --channels and --column.
inline void add_visibility_options(CLI::App& command, jobs::VisibilityInput& input,
                                   io::Purpose purpose) {
  io::VisibilitySelection& selection = input.selection;
  command.add_option("VIS", input.path, "A Measurement Set or UVFITS file")
      ->type_name("PATH")
      ->required();
  command
      .add_option("--field", selection.field, "Number or name (default: the only one with data)")
      ->type_name("FIELD");
  command
      .add_option("--windows", selection.windows, "Spectral windows or IFs from 0, such as 0,2-3")
      ->type_name("LIST");
  command.add_option("--channels", selection.channels, "Channels of each window, likewise")
      ->type_name("LIST");
  command
      .add_option("--column", selection.column,
                  purpose == io::Purpose::imaging
                      ? "Column to read (default: CORRECTED_DATA if there is one, else DATA)"
                      : "Column to read (default: DATA)")
      ->type_name("NAME");
}

void add_reduction_options(CLI::App& command, jobs::ImagingRequest& request);
void add_deconvolution_options(CLI::App& command, jobs::ImagingRequest& request);
/// Adds image, reduce and deconvolve.
void add_radio_imaging_commands(CLI::App& radio, Invocation& invocation);

}  // namespace skerry::cli
