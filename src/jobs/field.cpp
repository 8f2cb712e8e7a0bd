#include "jobs/field.hpp"

#include <fmt/format.h>

#include "io/checkpoint_file.hpp"
#include "jobs/field_inputs.hpp"
#include "jobs/sample_sinks.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

constexpr std::array<std::string_view, 3> precision_names = {"auto", "float32", "float64"};

field::Precision precision_of(const FieldRequest& request) {
  return choose<field::Precision>("--precision", request.precision, precision_names);
}

/// Starts the summary, and makes what is in it so far the provenance of every output.
Json begin_summary(std::string_view command, const FieldRequest& request, FieldInputs& inputs) {
  Json summary = {{"command", command},
                  {"version", version()},
                  {"seed", request.seed},
                  {"shape", inputs.shape},
                  {"options", inputs.options}};
  inputs.header.provenance = "skerry " + to_text(summary);
  return summary;
}

void add_solver_options(const FieldRequest& request, const std::string& method, Json& options) {
  options["method"] = method;
  options["tolerance"] = request.tolerance;
  if (request.max_iterations) options["max_iterations"] = *request.max_iterations;
}

/// A folder of images in the inputs' format, with the summary beside them.
class ResultFolder {
 public:
  ResultFolder(const Path& folder, const FieldInputs& inputs, const std::vector<std::string>& names,
               std::string_view tag = "partial")
      : staging(folder, io::Staging::Kind::folder, inputs.files, tag) {
    const char* extension = inputs.format == io::ImageFormat::fits ? ".fits" : ".npy";
    for (const std::string& name : names) paths[name] = staging.claim(name + extension);
    summary_path_ = staging.claim("run.json");
  }

  void publish(Json& summary) {
    for (const auto& [name, path] : paths) summary["files"].push_back(path.filename().string());
    io::File(summary_path_, io::File::Mode::replace).append(to_text(summary) + "\n");
    staging.publish();
  }

  io::Staging staging;
  std::map<std::string, Path> paths;

 private:
  Path summary_path_;
};

/// Names the checkpoint's folder. More samples can be added to a run unless it saves some.
std::string checkpoint_tag(const FieldRequest& request, const FieldInputs& inputs) {
  const std::string options = fmt::format(
      "{} {} {} {} {} {} {} {}", request.sample_method, request.precision, request.tolerance,
      request.chains.value_or(-1), request.burn_in.value_or(-1), request.seed, request.save_every,
      request.save_every > 0 || request.samples < 4 ? request.samples : 0);
  return fmt::format("{:016x}",
                     io::hash_of(std::as_bytes(std::span(options)), inputs.fingerprint()));
}

void add_results(const field::Posterior& posterior, bool messenger, Json& summary) {
  summary["precision"] = precision_names[static_cast<int>(posterior.precision)];
  summary["samples"] = posterior.samples;
  summary["resumed"] = posterior.resumed;
  summary["r_hat"] = posterior.r_hat;
  summary["effective_samples"] = posterior.effective_samples;
  if (!messenger) {
    summary["iterations"] = posterior.iterations;
    return;
  }
  summary["chains"] = posterior.chains;
  summary["burn_in"] = posterior.burn_in;
  for (const field::Probe& probe : posterior.probes) {
    summary["probes"].push_back({{"name", probe.name},
                                 {"r_hat", probe.r_hat},
                                 {"effective_samples", probe.effective_samples}});
  }
}

}  // namespace

Report field_simulate(const FieldRequest& request, const Execution& execution) {
  FieldInputs inputs(request, execution);
  if (inputs.shape.empty()) throw InputError("the grid's shape is needed: give --shape");
  Report report = {begin_summary("field simulate", request, inputs)};
  std::optional<ResultFolder> folder;
  if (!request.output.empty())
    folder.emplace(request.output, inputs, std::vector<std::string>{"signal", "data"});
  PendingPlot plot(request.plot, inputs.files);

  const auto [signal, data] =
      field::simulate(inputs.shape, inputs.model, {request.seed, precision_of(request)}, execution);
  report.arrays = {{"signal", signal}, {"data", data}};
  if (folder) {
    for (const auto& [name, path] : folder->paths)
      io::write_image(path, report.arrays[name], inputs.header);
    folder->publish(report.summary);
  }
  if (plot) {
    plot.publish({io::image_panel("Signal", signal), io::image_panel("Data", data)},
                 inputs.header.provenance);
  }
  return report;
}

Report field_filter(const FieldRequest& request, const Execution& execution) {
  const field::FilterOptions options = {
      .method = choose<field::FilterMethod>("--method", request.filter_method,
                                            std::array<std::string_view, 2>{"cg", "messenger"}),
      .tolerance = request.tolerance,
      .max_iterations = request.max_iterations,
      .precision = precision_of(request)};
  FieldInputs inputs(request, execution);
  add_solver_options(request, request.filter_method, inputs.options);
  Report report = {begin_summary("field filter", request, inputs)};
  std::optional<io::Staging> staging;
  Path staged;
  if (!request.output.empty()) {
    staged = staging.emplace(request.output, io::Staging::Kind::file, inputs.files).claim();
    io::check_writable(staged.filename(), inputs.shape);
  }
  PendingPlot plot(request.plot, inputs.files);

  const field::Filtered result =
      field::filter(std::move(inputs.data), std::move(inputs.model), options, execution);
  report.arrays["image"] = result.image;
  report.summary["precision"] = precision_names[static_cast<int>(result.precision)];
  report.summary["iterations"] = result.iterations;
  report.summary["error"] = result.error;
  if (staging) {
    io::write_image(staged, result.image, inputs.header);
    staging->publish();
  }
  if (plot)
    plot.publish({io::image_panel("Wiener filter", result.image)}, inputs.header.provenance);
  return report;
}

Report field_sample(const FieldRequest& request, const Execution& execution) {
  field::SampleOptions options = {
      .method = choose<field::SampleMethod>("--method", request.sample_method,
                                            std::array<std::string_view, 2>{"exact", "messenger"}),
      .samples = request.samples,
      .chains = request.chains,
      .burn_in = request.burn_in,
      .save_every = request.save_every,
      .tolerance = request.tolerance,
      .max_iterations = request.max_iterations,
      .seed = request.seed,
      .precision = precision_of(request)};
  if (!(request.checkpoint_every >= 0)) throw InputError("--checkpoint-every must not be negative");
  FieldInputs inputs(request, execution);
  add_solver_options(request, request.sample_method, inputs.options);
  inputs.options["samples"] = request.samples;
  inputs.options["save_every"] = request.save_every;
  if (request.chains) inputs.options["chains"] = *request.chains;
  if (request.burn_in) inputs.options["burn_in"] = *request.burn_in;
  Report report = {begin_summary("field sample", request, inputs)};

  SamplesInMemory in_memory;
  std::optional<ResultFolder> folder;
  std::optional<SamplesOnDisk> on_disk;
  std::optional<io::CheckpointFile> checkpoint;
  options.sink = &in_memory;
  if (!request.output.empty()) {
    std::vector<std::string> names = {"mean", "variance"};
    if (request.save_every > 0) names.emplace_back("samples");
    const io::Staging& staging =
        folder.emplace(request.output, inputs, names, checkpoint_tag(request, inputs)).staging;
    options.sink = &on_disk.emplace(staging.scratch("samples"));
    options.checkpoint = &checkpoint.emplace(staging.checkpoint(), request.checkpoint_every,
                                             [&] { on_disk->sync(); });
  }
  PendingPlot plot(request.plot, inputs.files);

  const field::Posterior posterior =
      field::sample(std::move(inputs.data), std::move(inputs.model), options, execution);
  add_results(posterior, options.method == field::SampleMethod::messenger, report.summary);
  report.arrays = {{"mean", posterior.mean}, {"variance", posterior.variance}};
  if (posterior.trace) report.arrays["trace"] = posterior.trace;
  if (in_memory.samples()) report.arrays["samples"] = in_memory.samples();
  if (folder && on_disk) {
    io::ImageHeader squared = inputs.header;
    if (!squared.unit.empty()) squared.unit = fmt::format("({})**2", squared.unit);
    io::write_image(folder->paths["mean"], posterior.mean, inputs.header);
    io::write_image(folder->paths["variance"], posterior.variance, squared);
    if (request.save_every > 0) on_disk->export_to(folder->paths["samples"], inputs.header);
    folder->publish(report.summary);
  }
  if (plot) {
    plot.publish({io::image_panel("Posterior mean", posterior.mean),
                  io::image_panel("Posterior variance", posterior.variance)},
                 inputs.header.provenance);
  }
  return report;
}

}  // namespace skerry::jobs
