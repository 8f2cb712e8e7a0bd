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

/// An option that may be repeated, once for each image.
CLI::Option* add_sources(CLI::App& command, const std::string& name, jobs::Source& first,
                         std::vector<jobs::Source>& more, const std::string& type,
                         const std::string& help) {
  const auto set = [&first, &more,
                    numeric = type != "FILE"](const std::vector<std::string>& texts) {
    for (std::size_t i = 0; i < texts.size(); ++i) {
      (i == 0 ? first : more.emplace_back()) =
          numeric ? jobs::source_from_text(texts[i]) : jobs::Path(texts[i]);
    }
  };
  return command.add_option_function<std::vector<std::string>>(name, set, help)
      ->type_name(type)
      ->allow_extra_args(name == "DATA");
}

void add_prior(CLI::App& command, FieldRequest& request) {
  add_source(command, "--spectrum", request.spectrum, "FILE",
             "Table of k and P(k); k is 2 pi / wavelength");
  command.add_flag("--d-ell", request.d_ell, "The table holds l(l+1)C_l/2pi");
  add_index(command, "--spectrum-column", request.spectrum_column,
            "Which column is P(k), from 1, if there are more than two");
  add_source(command, "--power-map", request.power_map, "FILE",
             "Variance of each unitary mode, in unshifted FFT order; implies periodic");
}

void add_model(CLI::App& command, FieldRequest& request) {
  const std::string noise = "Noise variance of each pixel";
  const std::string mask = "Non-zero where observed";
  if (command.get_name() == "spectrum") {
    const std::string each = "; once, or once for each image";
    add_sources(command, "--noise-var", request.noise_var, request.more_noise, "FILE|NUMBER",
                noise + each)
        ->required();
    add_sources(command, "--mask", request.mask, request.more_masks, "FILE", mask + each);
  } else {
    add_source(command, "--noise-var", request.noise_var, "FILE|NUMBER", noise)
        ->required(command.get_name() != "map");
    add_prior(command, request);
    add_source(command, "--mask", request.mask, "FILE", mask);
  }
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
  command.add_option("--tolerance", request.tolerance, "Relative L2 error of each solve")
      ->capture_default_str();
  add_index(command, "--max-iterations", request.max_iterations,
            "Limit on each solve (default: 10000, or 1e6 for the messenger filter)");
}

void add_data(CLI::App& command, FieldRequest& request) {
  add_source(command, "DATA", request.data, "FILE", "The image: FITS, .npy or text; NaN is missing")
      ->required();
  command
      .add_option("--memory-limit", request.memory_limit,
                  "Beyond it, scratch files in TMPDIR are used (default: the machine's memory)")
      ->type_name("SIZE");
}

void add_sampling(CLI::App& command, FieldRequest& request, const std::string& burn_in) {
  add_solver(command, request);
  add_index(command, "--chains", request.chains, "Markov chains (default: 4)");
  add_index(command, "--burn-in", request.burn_in,
            "What each chain drops (default: " + burn_in + "); 0 gives the raw chains, unjudged");
  add_index(command, "--save-every", request.save_every, "Save one sample in N (default: none)");
  command
      .add_option("--checkpoint-every", request.checkpoint_every,
                  "Time between checkpoints; the same command resumes from one")
      ->type_name("SECONDS")
      ->capture_default_str();
}

void add_samples(CLI::App& command, FieldRequest& request) {
  add_index(command, "--samples", request.samples, "Samples of all chains together, after burn-in")
      ->default_str(std::to_string(request.samples));
}

void add_bands(CLI::App& command, FieldRequest& request) {
  add_index(command, "--bands", request.bands, "Bands of the inferred spectrum, logarithmic in k")
      ->default_str(std::to_string(request.bands));
  command.add_option("--edges", request.edges, "Their limits in k instead")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("K,...")
      ->excludes("--bands");
  add_sampling(command, request, "20 samples");
}

using Request = std::shared_ptr<FieldRequest>;

void runs(CLI::App& command, Invocation& invocation, const Request& request,
          jobs::Report (*job)(const FieldRequest&, const Execution&),
          std::string (*describe)(const Json&)) {
  command.callback([=, &invocation] {
    invocation.job = [=](const Execution& execution) { return job(*request, execution); };
    invocation.divides = job != jobs::field_simulate && job != jobs::field_filter;
    invocation.describe = [=](const Json& summary) {
      return fmt::format("wrote {}: {}", request->output.string(), describe(summary));
    };
  });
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
  const Request request = std::make_shared<FieldRequest>();

  CLI::App& simulate = add_command(
      field, "simulate", "Draw a signal from the prior, and data from it", *request, invocation);
  runs(simulate, invocation, request, jobs::field_simulate,
       [](const Json&) { return std::string("a signal and its data"); });

  CLI::App& filter =
      add_command(field, "filter", "The Wiener filter: the posterior mean", *request, invocation);
  add_data(filter, *request);
  add_solver(filter, *request);
  filter.add_option("--method", request->filter_method, "cg or messenger")
      ->type_name("NAME")
      ->capture_default_str();
  runs(filter, invocation, request, jobs::field_filter, [](const Json& summary) {
    return fmt::format("{} iterations, estimated error {:.1e}", summary["iterations"].dump(),
                       summary["error"].get<double>());
  });

  CLI::App& sample = add_command(field, "sample", "Posterior samples, with their mean and variance",
                                 *request, invocation);
  add_data(sample, *request);
  sample
      .add_option("--method", request->sample_method,
                  "exact (independent draws) or messenger (Markov chains)")
      ->type_name("NAME")
      ->capture_default_str();
  add_samples(sample, *request);
  add_sampling(sample, *request, "measured");
  runs(sample, invocation, request, jobs::field_sample, describe_sampling);

  const Request banded =
      std::make_shared<FieldRequest>(FieldRequest{.samples = field::default_spectrum_samples});
  CLI::App& spectrum = add_command(
      field, "spectrum", "Infer the power spectrum together with the field", *banded, invocation);
  add_sources(spectrum, "DATA", banded->data, banded->more_data, "FILE",
              "One image, or several for cross-spectra too")
      ->required();
  spectrum.add_flag("--shear", banded->shear,
                    "The images are pairs g1 g2, whose convergence is the field");
  add_samples(spectrum, *banded);
  add_bands(spectrum, *banded);
  runs(spectrum, invocation, banded, jobs::field_spectrum, describe_sampling);
}

void add_lens_commands(CLI::App& app, Invocation& invocation) {
  CLI::App& lens = *app.add_subcommand("lens", "Dark-matter maps from weak-lensing shear");
  lens.require_subcommand(1);
  const Request request = std::make_shared<FieldRequest>();
  CLI::App& map =
      add_command(lens, "map", "Map the convergence; with no prior, infer its spectrum too",
                  *request, invocation);
  const auto add_second = [&](const char* name, std::vector<jobs::Source>& list, const char* type,
                              const char* help) {
    map.add_option_function<std::string>(
           name, [&list](const std::string& text) { list = {jobs::source_from_text(text)}; }, help)
        ->type_name(type);
  };
  add_source(map, "--g1", request->data, "FILE", "Shear that is positive along x");
  add_second("--g2", request->more_data, "FILE", "Shear that is positive along x = y");
  add_second("--noise-var2", request->more_noise, "FILE|NUMBER",
             "Noise variance of g2, if it differs");
  add_source(map, "--catalogue", request->catalogue, "FILE",
             "Instead, a FITS or text table of galaxies; x is RA and y is Dec");
  map.add_option("--columns", request->columns,
                 "Its columns, if their names are not the usual ones")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("RA,DEC,E1,E2[,W]");
  map.add_flag("--flip-g1", request->flip_g1, "Negate the first component");
  map.add_flag("--flip-g2", request->flip_g2, "Negate the second component");
  map.add_flag("!--no-null-tests", request->null_tests,
               "Leave out kappa_b and the Kaiser-Squires maps");
  add_index(map, "--messenger-steps", request->messenger_steps,
            "Stop the filter after N messenger steps, converged or not");
  add_index(map, "--samples", request->lens_samples,
            "Posterior samples (default: 100, or 400 with an inferred spectrum); 0 for none");
  add_bands(map, *request);
  runs(map, invocation, request, jobs::lens_map, [](const Json& summary) {
    return summary.contains("samples") ? "maps, and " + describe_sampling(summary)
                                       : std::string("maps");
  });
}

Demo lens_demo() { return {jobs::lens_demo, describe_sampling}; }

Demo field_demo() {
  return {jobs::field_demo, [](const Json& summary) {
            return fmt::format("{}. Their mean is within {:.2f}% of the Wiener filter",
                               describe_sampling(summary),
                               100 * summary["mean_against_filter"].get<double>());
          }};
}

}  // namespace skerry::cli
