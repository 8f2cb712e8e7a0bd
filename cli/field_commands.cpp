#include <fmt/format.h>

#include "command.hpp"
#include "jobs/field.hpp"

namespace skerry::cli {
namespace {

using jobs::FieldRequest;
using jobs::Json;

CLI::Option* add_source(CLI::App& command, const std::string& name, jobs::Source& source,
                        const std::string& type, const std::string& help) {
  const auto set = [&source, numeric = type != "FILE"](const std::string& text) {
    source = numeric ? jobs::source_from_text(text) : jobs::Path(text);
  };
  return command.add_option_function<std::string>(name, set, help)->type_name(type);
}

template <class Target>
CLI::Option* add_index(CLI::App& command, const std::string& name, Target& target,
                       const std::string& help) {
  return add_count(
      command, name, [&target](Index value) { target = value; }, help);
}

void add_model(CLI::App& command, FieldRequest& request) {
  add_source(command, "--noise-var", request.noise_var, "FILE|NUMBER",
             "Noise variance of each pixel")
      ->required();
  add_source(command, "--spectrum", request.spectrum, "FILE",
             "Table of k and P(k); k is 2 pi / wavelength");
  command.add_flag("--d-ell", request.d_ell, "The table holds l(l+1)C_l/2pi");
  add_index(command, "--spectrum-column", request.spectrum_column,
            "Which column is P(k), from 1, if there are more than two");
  add_source(command, "--power-map", request.power_map, "FILE",
             "Variance of each unitary mode, in unshifted FFT order; implies periodic");
  add_source(command, "--mask", request.mask, "FILE", "Non-zero where observed");
  add_source(command, "--response", request.response, "FILE|NUMBER",
             "Gain of each pixel, applied after the beam");
  command.add_option("--beam", request.beam, "FWHM of a Gaussian beam, such as 5arcmin or 2.5px")
      ->type_name("FWHM");
  add_source(command, "--mean", request.mean, "NUMBER|FILE|fit", "Prior mean (default: 0)");
  command
      .add_option("--pixel-size", request.pixel_size,
                  "Side of a pixel (default: a celestial WCS's, else 1)")
      ->type_name("L");
  command.add_option("--boundary", request.boundary, "open (the default) or periodic")
      ->type_name("NAME");
  command
      .add_option("--shape", request.shape,
                  "Axis lengths, slowest first, such as 128,128; it also folds flat files")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("N,...");
}

void add_solver(CLI::App& command, FieldRequest& request) {
  add_source(command, "DATA", request.data, "FILE", "The image: FITS, .npy or text; NaN is missing")
      ->required();
  command.add_option("--tolerance", request.tolerance, "Relative L2 error of each solve")
      ->capture_default_str();
  add_index(command, "--max-iterations", request.max_iterations,
            "Limit on each solve (default: 10000, or 1e6 for the messenger filter)");
}

CLI::App& add_command(CLI::App& field, const std::string& name, const std::string& help,
                      FieldRequest& request, Invocation& invocation) {
  CLI::App& command = *field.add_subcommand(name, help);
  const bool folder = name != "filter";
  command
      .add_option("-o,--output", request.output,
                  folder ? "Folder for the results" : "The result: .fits, .npy, .txt or .csv")
      ->type_name(folder ? "DIR" : "FILE")
      ->required()
      ->check([](const std::string& text) { return text.empty() ? "the path is empty" : ""; });
  add_model(command, request);
  if (folder) {
    command
        .add_option("--format", request.format,
                    "fits or npy (default: the input's, and npy for text)")
        ->type_name("NAME");
  }
  command.add_option("--precision", request.precision, "Arithmetic: auto, float32 or float64")
      ->type_name("NAME")
      ->capture_default_str();
  command.add_option("--device", request.device, "cpu or cuda")
      ->type_name("NAME")
      ->capture_default_str();
  command.add_option("--plot", request.plot, "Draw the result")->type_name("FILE.png");
  add_common_options(command, invocation, request.seed);
  return command;
}

std::string describe_sampling(const Json& summary) {
  if (!summary.contains("chains"))
    return fmt::format("{} independent samples", summary["samples"].dump());
  return fmt::format(
      "{} samples from {} chains after a burn-in of {}; R-hat {:.3f}, {:.0f} effective samples at "
      "worst",
      summary["samples"].dump(), summary["chains"].dump(), summary["burn_in"].dump(),
      summary["r_hat"].get<double>(), summary["effective_samples"].get<double>());
}

}  // namespace

void add_field_commands(CLI::App& app, Invocation& invocation) {
  CLI::App& field =
      *app.add_subcommand("field", "Wiener filters and posterior samples of noisy, masked images");
  field.require_subcommand(1);
  const auto shared = std::make_shared<FieldRequest>();
  FieldRequest& request = *shared;
  const auto runs = [&](CLI::App& command, auto job, std::string (*describe)(const Json&)) {
    command.callback([&invocation, shared, job, describe] {
      invocation.job = [shared, job](const Execution& execution) {
        return job(*shared, execution);
      };
      invocation.describe = [shared, describe](const Json& summary) {
        return fmt::format("wrote {}: {}", shared->output.string(), describe(summary));
      };
    });
  };

  runs(add_command(field, "simulate", "Draw a signal from the prior, and data from it", request,
                   invocation),
       jobs::field_simulate, [](const Json&) { return std::string("a signal and its data"); });

  CLI::App& filter =
      add_command(field, "filter", "The Wiener filter: the posterior mean", request, invocation);
  add_solver(filter, request);
  filter.add_option("--method", request.filter_method, "cg or messenger")
      ->type_name("NAME")
      ->capture_default_str();
  runs(filter, jobs::field_filter, [](const Json& summary) {
    return fmt::format("{} iterations, estimated error {:.1e}", summary["iterations"].dump(),
                       summary["error"].get<double>());
  });

  CLI::App& sample = add_command(field, "sample", "Posterior samples, with their mean and variance",
                                 request, invocation);
  add_solver(sample, request);
  sample
      .add_option("--method", request.sample_method,
                  "exact (independent draws) or messenger (Markov chains)")
      ->type_name("NAME")
      ->capture_default_str();
  add_index(sample, "--samples", request.samples, "Samples of all chains together, after burn-in")
      ->default_str(std::to_string(request.samples));
  add_index(sample, "--chains", request.chains, "Messenger chains (default: 4)");
  add_index(sample, "--burn-in", request.burn_in,
            "Steps that each chain drops (default: measured); 0 gives the raw chains, unjudged");
  add_index(sample, "--save-every", request.save_every, "Save one sample in N (default: none)");
  sample
      .add_option("--checkpoint-every", request.checkpoint_every,
                  "Time between checkpoints; the same command resumes from one")
      ->type_name("SECONDS")
      ->capture_default_str();
  runs(sample, jobs::field_sample, describe_sampling);
}

Demo field_demo() {
  return {jobs::field_demo, [](const Json& summary) {
            return fmt::format("{}. Their mean is within {:.2f}% of the Wiener filter",
                               describe_sampling(summary),
                               100 * summary["mean_against_filter"].get<double>());
          }};
}

}  // namespace skerry::cli
