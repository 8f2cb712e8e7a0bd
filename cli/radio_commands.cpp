#include <fmt/format.h>

#include "jobs/radio_selfcal.hpp"
#include "radio_options.hpp"
#include "skerry/calibration.hpp"

namespace skerry::cli {
namespace {

using jobs::Json;
using jobs::RadioRequest;

constexpr const char* mgvi_group = "MGVI, which estimates the scales that are not given";

/// A subcommand with a request of its own.
class Command {
 public:
  Command(CLI::App& parent, Invocation& invocation, const char* name, const char* help,
          const std::function<jobs::Report(const RadioRequest&, const Execution&)>& job,
          std::string (*describe)(const Json&), bool (*divides)(const RadioRequest&) = nullptr)
      : app(*parent.add_subcommand(name, help)), invocation_(invocation) {
    request.in_place = true;
    app.callback([&invocation, owned = owner_, job, describe, divides] {
      invocation.job = [=](const Execution& execution) { return job(*owned, execution); };
      invocation.describe = describe;
      invocation.divides = divides && divides(*owned);
    });
  }

  template <class T>
  CLI::Option* add(const char* name, T& value, const char* type, const char* help) {
    if constexpr (std::is_same_v<T, Index> || std::is_same_v<T, std::optional<Index>>) {
      return add_count(
          app, name, [&value](Index count) { value = count; }, help);
    } else if constexpr (std::is_same_v<T, double> || std::is_same_v<T, std::optional<double>>) {
      return app
          .add_option_function<double>(
              name, [&value](double number) { value = number; }, help)
          ->type_name(type);
    } else {
      const auto set = [&value, name](const std::string& text) {
        if (text.empty()) throw CLI::ValidationError(std::string(name) + " needs a value");
        value = std::conditional_t<std::is_same_v<T, std::string>, std::string, jobs::Path>(text);
      };
      return app.add_option_function<std::string>(name, set, help)->type_name(type);
    }
  }

  void add_sky_files() {
    const auto add_files = [&sky = request.sky](const std::vector<std::string>& names) {
      for (const std::string& name : names) sky.push_back({"", jobs::Path(name)});
    };
    app.add_option_function<std::vector<std::string>>(
           "--sky", add_files, "A FITS image in Jy/pixel, or a source list; each is a direction")
        ->type_name("FILE")
        ->allow_extra_args(false);
    add("--point-source", request.point_source, "JY", "A point source at the phase centre");
  }

  void add_sky() {
    add_sky_files();
    app.add_flag("--patches", request.patches, "Make each patch of a source list a direction");
    add("--cell", request.cell, "ANGLE", "The pixel size of a sky image that has no WCS");
    add("--accuracy", request.accuracy, "E", "Relative error of an image's visibilities")
        ->default_str("1e-4");
  }

  void add_model() {
    add_sky();
    app.add_option("--model-column", request.model_columns,
                   "A column of model visibilities; each is a direction")
        ->type_name("NAME")
        ->allow_extra_args(false);
  }

  void add_scales(const std::string& group) {
    add("--amplitude-scale", request.amplitude_scale, "S", "Standard deviation of log-amplitudes")
        ->group(group);
    add("--phase-scale", request.phase_scale, "ANGLE", "That of phases, in radians or with a unit")
        ->group(group);
    add("--time-scale", request.time_scale, "TIME", "Their correlation time, such as 10min")
        ->group(group);
    add("--frequency-scale", request.frequency_scale, "FREQ", "Likewise, such as 50MHz")
        ->group(group);
  }

  void add_direction(const std::string& group) {
    add("--direction", request.direction, "NAME",
        "Whose gains to divide out; for residuals, it may be none")
        ->group(group);
    app.add_flag("--residual", request.residual, "Subtract the corrupted model first")
        ->group(group);
  }

  void add_new_file() {
    add("-o,--output", request.output, "PATH", "A new .ms or .uvfits, in place of a column");
  }

  /// Adds the options that every command has.
  void finish() {
    app.add_flag("--overwrite", request.overwrite,
                 "Replace visibilities that another program wrote");
    add("--plot", request.plot, "PATH", "Draw the result, as PNG");
    add("--device", request.device, "NAME", "cpu, or cuda to predict from sky images")
        ->default_str("cpu");
    add_common_options(app, invocation_, request.seed);
  }

 private:
  std::shared_ptr<RadioRequest> owner_ = std::make_shared<RadioRequest>();

 public:
  CLI::App& app;
  RadioRequest& request = *owner_;

 private:
  Invocation& invocation_;
};

std::string describe_written(const Json& summary) {
  return fmt::format("wrote {}: {} visibilities", summary["written"].get<std::string>(),
                     summary["visibilities"].get<Index>());
}

void add_simulate(CLI::App& radio, Invocation& invocation) {
  Command command(radio, invocation, "simulate", "Observe a sky model, with noise and gains",
                  jobs::radio_simulate, describe_written);
  RadioRequest& request = command.request;
  command.add("-o,--output", request.output, "PATH", "A new .ms or .uvfits")->required();
  command.add_sky();
  command.add("--layout", request.layout, "FILE", "Rows of ITRF X, Y, Z, diameter and name");
  command.add("--antennas", request.antennas, "N", "Without a layout: antennas in a spiral")
      ->default_str("27");
  command.add("--extent", request.extent, "LENGTH", "The spiral's diameter")->default_str("4km");
  command.add("--ra", request.ra, "ANGLE", "The phase centre (default: the sky's centre)");
  command.add("--dec", request.dec, "ANGLE", "Likewise");
  command.add("--hour-angle", request.hour_angle, "ANGLE", "At the middle time")->default_str("0");
  command.add("--times", request.times, "N", "Integrations")
      ->default_str(std::to_string(request.times));
  command.add("--integration", request.integration, "TIME", "The length of each")
      ->default_str("60s");
  command.add("--channels", request.channel_count, "N", "Channels")
      ->default_str(std::to_string(request.channel_count));
  command.add("--frequency", request.frequency, "FREQ", "Of the first channel")
      ->default_str("1.4GHz");
  command.add("--channel-width", request.channel_width, "FREQ", "The step to the next")
      ->default_str("1MHz");
  command.add("--correlations", request.correlations, "LIST", "Such as RR,LL")
      ->default_str("XX,XY,YX,YY");
  command.app.add_flag("--autocorrelations", request.autocorrelations, "Write them too");
  command.add("--noise", request.noise, "JY", "Of each real and imaginary part")->default_str("0");
  const std::string group = "Gains";
  command.add("--gains", request.gains, "FILE", "Corrupt with the gains of an H5parm")
      ->group(group);
  command.add("--corrupt", request.corrupt, "KIND", "Or with random ones: phase, diagonal or full")
      ->group(group);
  command.add_scales(group);
  command.add("--save-gains", request.save_gains, "FILE", "Write the random gains")->group(group);
  command.finish();
}

void add_predict(CLI::App& radio, Invocation& invocation) {
  Command command(radio, invocation, "predict",
                  "Write a sky model's visibilities for an observation", jobs::radio_predict,
                  describe_written);
  RadioRequest& request = command.request;
  add_visibility_options(command.app, request.input, io::Purpose::calibration);
  command.add_sky();
  command.add("--gains", request.gains, "FILE", "Corrupt with the gains of an H5parm");
  command.add("--output-column", request.output_column, "NAME", "Column to write")
      ->default_str("MODEL_DATA");
  command.add_new_file();
  command.finish();
}

std::string describe_calibration(const Json& summary) {
  std::string text = fmt::format(
      "chi-squared fell from {:.4g} to {:.4g}; the reference is {}, and {:.1f}% of gains are "
      "flagged",
      summary["chi2_before"].get<double>(), summary["chi2_after"].get<double>(),
      summary["reference"].get<std::string>(), 100 * summary["flagged"].get<double>());
  if (const Json& unsolved = summary["unsolved_antennas"]; !unsolved.empty())
    text += fmt::format(", besides all of {}",
                        fmt::join(unsolved.get<std::vector<std::string>>(), ", "));
  return summary.contains("written") ? text + "\n" + describe_written(summary) : text;
}

void add_solving(Command& command, const char* default_kind) {
  RadioRequest& request = command.request;
  const radio::CalibrationOptions defaults;
  command.add("-o,--output", request.output, "DIR", "Folder for the results")->required();
  command.add("--solve", request.solve, "KIND", "phase, diagonal or full")
      ->default_str(default_kind);
  command.add("--interval", request.interval, "TIMES,CHANNELS",
              "Those that share a solution (default: 1,all; MGVI cuts a window in 8)");
  command.add("--method", request.method, "NAME", "gauss-newton or mgvi")
      ->default_str(request.method);
  command.add("--reference", request.reference, "ANTENNA", "Its phases are 0 (default: the best)");
  command.add("--min-snr", request.min_snr, "R", "Flag gains under R times their error")
      ->default_str(fmt::format("{}", defaults.min_snr));
  command.app.add_flag("--robust", request.robust,
                       "Take weight from outliers, such as interference");
  command.add("--max-iterations", request.max_iterations, "N", "For each solution")
      ->default_str(std::to_string(defaults.max_iterations));
  command.add_scales(mgvi_group);
  const std::string group = "Corrected data";
  command.app.add_flag("--apply", request.apply, "Write them, to CORRECTED_DATA")->group(group);
  command.add("--output-column", request.output_column, "NAME", "Or to this column")->group(group);
  command.add("--corrected", request.corrected, "PATH", "Or to a new .ms or .uvfits")->group(group);
}

/// MGVI's prior ties the intervals together, so ranks cannot divide them.
bool solves_apart(const RadioRequest& request) { return request.method != "mgvi"; }

void add_calibrate(CLI::App& radio, Invocation& invocation) {
  Command command(radio, invocation, "calibrate", "Solve for antenna gains, with their errors",
                  jobs::radio_calibrate, describe_calibration, solves_apart);
  RadioRequest& request = command.request;
  add_visibility_options(command.app, request.input, io::Purpose::calibration);
  command.add_model();
  add_solving(command, "diagonal");
  command.add("--samples", request.samples, "N", "Posterior samples")
      ->default_str(std::to_string(radio::CalibrationOptions().samples))
      ->group(mgvi_group);
  command.app.add_flag("--save-samples", request.save_samples, "Write MGVI's samples.npy")
      ->group(mgvi_group);
  command.add_direction("Corrected data");
  command.finish();
}

void add_selfcal(CLI::App& radio, Invocation& invocation) {
  const auto imaging = std::make_shared<jobs::ImagingRequest>();
  const auto job = [imaging](const RadioRequest& solving, const Execution& execution) {
    return jobs::radio_selfcal({solving, *imaging}, execution);
  };
  const auto describe = [](const Json& summary) {
    return fmt::format("the last image has noise of {:.3g} Jy/beam; {}",
                       summary["image"]["noise"].get<double>(), describe_calibration(summary));
  };
  Command command(radio, invocation, "selfcal", "Image and calibrate in turn", job, describe,
                  solves_apart);
  RadioRequest& request = command.request;
  add_visibility_options(command.app, request.input, io::Purpose::calibration);
  add_reduction_options(command.app, *imaging);
  add_deconvolution_options(command.app, *imaging);
  command.add("--rounds", request.rounds, "N", "Of imaging and solving")
      ->default_str(std::to_string(request.rounds));
  command.add_sky_files();
  add_solving(command, "phase");
  command.finish();
}

void add_apply(CLI::App& radio, Invocation& invocation) {
  Command command(radio, invocation, "apply", "Write corrected or residual visibilities",
                  jobs::radio_apply, describe_written);
  RadioRequest& request = command.request;
  add_visibility_options(command.app, request.input, io::Purpose::calibration);
  command.add("GAINS", request.gains, "PATH", "An H5parm, or the folder that calibrate wrote")
      ->required();
  command.add("--interpolation", request.interpolation, "NAME", "auto, linear or nearest")
      ->default_str("auto");
  command.add_direction("Options");
  command.add_model();
  command.add("--output-column", request.output_column, "NAME",
              "Column to write (default: CORRECTED_DATA or RESIDUAL_DATA)");
  command.add_new_file();
  command.finish();
}

}  // namespace

void add_radio_commands(CLI::App& app, Invocation& invocation) {
  CLI::App& radio = *app.add_subcommand("radio", "Interferometric imaging and calibration");
  radio.require_subcommand(1);
  add_radio_imaging_commands(radio, invocation);
  add_simulate(radio, invocation);
  add_predict(radio, invocation);
  add_calibrate(radio, invocation);
  add_apply(radio, invocation);
  add_selfcal(radio, invocation);
}

Demo radio_demo() {
  const auto describe = [](const Json& summary) {
    return fmt::format("Self-calibration brought the image's noise from {:.2g} to {:.2g} mJy/beam",
                       1e3 * summary["noise_before"].get<double>(),
                       1e3 * summary["noise_after"].get<double>());
  };
  return {jobs::radio_demo, describe};
}

}  // namespace skerry::cli
