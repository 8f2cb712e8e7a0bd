#include <fmt/format.h>

#include "jobs/radio_imaging.hpp"
#include "radio_options.hpp"

namespace skerry::cli {
namespace {

using jobs::ImagingRequest;
using jobs::Json;

std::string describe(const Json& summary) {
  std::vector<std::string> parts;
  for (const auto& entry : summary["stokes"].items()) {
    const Json& result = entry.value();
    if (!result.contains("stop")) {
      parts.push_back(
          fmt::format("{} from {} visibilities", entry.key(), result["visibilities"].get<Index>()));
      continue;
    }
    const Json& beam = result["beam"];
    parts.push_back(
        fmt::format("{} has {:.4g} Jy in the model, noise of {:.3g} Jy/beam and a beam of {:.3g} "
                    "by {:.3g} {} (stop: {})",
                    entry.key(), result["flux"].get<double>(), result["noise"].get<double>(),
                    beam["major"].get<double>(), beam["minor"].get<double>(),
                    beam["unit"].get<std::string>(), result["stop"].get<std::string>()));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

void add_image_option(CLI::App& command, const std::string& name, jobs::Source& source,
                      const std::string& help) {
  command
      .add_option_function<std::string>(
          name, [&source](const std::string& text) { source = jobs::Path(text); }, help)
      ->type_name("FILE");
}

}  // namespace

void add_reduction_options(CLI::App& command, ImagingRequest& request) {
  command.add_option("--size", request.size, "Pixels on a side, or WIDTH,HEIGHT")
      ->type_name("N")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->required();
  command.add_option("--cell", request.cell, "Side of a pixel, such as 1.5arcsec")
      ->type_name("ANGLE")
      ->required();
  command.add_option("--weighting", request.weighting, "natural, uniform or briggs:R")
      ->type_name("NAME")
      ->capture_default_str();
  command.add_option("--taper", request.taper, "FWHM of a Gaussian that smooths the image")
      ->type_name("ANGLE");
  command.add_option("--stokes", request.stokes, "Letters from IQUV, or RR, LL, XX or YY")
      ->type_name("NAME")
      ->default_str("I");
  add_count(
      command, "--channels-out", [&](Index count) { request.channels_out = count; },
      "Sub-bands, which are deconvolved jointly")
      ->default_str("1");
  command.add_option("--accuracy", request.accuracy, "Relative error of gridding")
      ->type_name("E")
      ->capture_default_str();
  command.add_flag("--no-w-correction{false}", request.w_correction, "Take every w as 0");
  command
      .add_option("--memory-limit", request.memory_limit,
                  "Such as 4G (default: half of the machine's)")
      ->type_name("SIZE");
}

void add_deconvolution_options(CLI::App& command, ImagingRequest& request) {
  command.add_option("--prior", request.prior, "auto, sparse or gaussian")
      ->type_name("NAME")
      ->capture_default_str();
  add_image_option(command, "--regions", request.regions,
                   "Image: 0 no emission, 1 --prior, 2 sparse, 3 gaussian");
  command
      .add_option("--threshold", request.threshold,
                  "Times the noise that a source must reach (default: 4 to 6, by size)")
      ->type_name("N");
  command.add_option("--noise", request.noise, "Take the noise to be at least this, in Jy/beam")
      ->type_name("RMS");
  command.add_flag("--allow-negative", request.allow_negative,
                   "Find negative sources in Stokes I too");
  command
      .add_option("--beam", request.beam, "FWHM, or MAJOR,MINOR,ANGLE (default: fitted to the PSF)")
      ->type_name("BEAM");
  add_count(
      command, "--spectral-terms", [&](Index count) { request.spectral_terms = count; },
      "Terms of the polynomial across sub-bands, up to 4")
      ->default_str(std::to_string(request.spectral_terms));
  add_count(
      command, "--max-rounds", [&](Index count) { request.max_rounds = count; },
      "Most rounds of finding and fitting sources")
      ->default_str(std::to_string(request.max_rounds));
  add_count(
      command, "--samples", [&](Index count) { request.samples = count; },
      "Posterior draws for a map of the standard deviation")
      ->default_str("0");
}

void add_radio_imaging_commands(CLI::App& radio, Invocation& invocation) {
  const auto request = std::make_shared<ImagingRequest>();
  request->keep_images = false;
  const auto add = [&](const std::string& name, const std::string& help, auto job,
                       auto add_options) {
    CLI::App& command = *radio.add_subcommand(name, help);
    command.callback([&invocation, request, job] {
      if (request->output.empty()) throw CLI::ValidationError("--output needs a path");
      invocation.job = [=](const Execution& execution) { return job(*request, execution); };
      invocation.divides = job != jobs::radio_deconvolve;
      invocation.describe = [=](const Json& summary) {
        return fmt::format("wrote {}: {}", request->output.string(), describe(summary));
      };
    });
    add_options(command);
    command.add_option("-o,--output", request->output, "Folder for the images")
        ->type_name("DIR")
        ->required();
    command.add_option("--plot", request->plot, "Draw the images")->type_name("FILE.png");
    command.add_option("--device", request->device, "Where to compute: cpu or cuda")
        ->type_name("NAME")
        ->capture_default_str();
    add_common_options(command, invocation, request->seed);
  };
  add("image", "Make a deconvolved image from visibilities", jobs::radio_image,
      [&](CLI::App& command) {
        add_visibility_options(command, request->input, io::Purpose::imaging);
        add_reduction_options(command, *request);
        add_deconvolution_options(command, *request);
      });
  add("reduce", "Reduce visibilities to a dirty image and a PSF", jobs::radio_reduce,
      [&](CLI::App& command) {
        add_visibility_options(command, request->input, io::Purpose::imaging);
        add_reduction_options(command, *request);
      });
  add("deconvolve", "Deconvolve a dirty image, without the visibilities", jobs::radio_deconvolve,
      [&](CLI::App& command) {
        command.add_option("REDUCED", request->reduced, "A folder from reduce")->type_name("DIR");
        add_image_option(command, "--dirty", request->dirty, "Instead, any imager's dirty image");
        add_image_option(command, "--psf", request->psf,
                         "Its PSF, of the same size or, better, twice that");
        command.add_option("--cell", request->cell, "Side of their pixels, if they have no header")
            ->type_name("ANGLE");
        command
            .add_option("--stokes", request->stokes,
                        "What they show (default: as the header says, or I)")
            ->type_name("NAME");
        add_deconvolution_options(command, *request);
      });
}

}  // namespace skerry::cli
