#include "jobs/field.hpp"

#include "core/ranks.hpp"
#include "jobs/field_outputs.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {

Report field_simulate(const FieldRequest& request, const Execution& caller) {
  const Execution execution = on_device(request.device, caller);
  FieldInputs inputs(request, execution);
  if (inputs.shape.empty()) throw InputError("the grid's shape is needed: give --shape");
  Report report = {begin_summary("field simulate", request, inputs)};
  ResultFolder folder(request, inputs, {"signal", "data"});
  PendingPlot plot(request.plot, inputs.files);

  const auto [signal, data] =
      field::simulate(inputs.shape, inputs.model, {request.seed, precision_of(request)}, execution);
  execution.progress("simulating", 1);
  report.arrays = {{"signal", signal}, {"data", data}};
  folder.publish(report, execution);
  if (plot) {
    plot.publish({io::image_panel("Signal", signal), io::image_panel("Data", data)},
                 inputs.header.provenance);
  }
  return report;
}

Report field_filter(const FieldRequest& request, const Execution& caller) {
  const Execution execution = on_device(request.device, caller);
  const field::FilterOptions options = {
      .method = choose<field::FilterMethod>("--method", request.filter_method,
                                            std::array<std::string_view, 2>{"cg", "messenger"}),
      .tolerance = request.tolerance,
      .max_iterations = request.max_iterations,
      .precision = precision_of(request),
      .memory_limit = memory_limit_of(request)};
  FieldInputs inputs(request, execution);
  inputs.options["method"] = request.filter_method;
  inputs.options["tolerance"] = request.tolerance;
  if (request.memory_limit) inputs.options["memory_limit"] = *request.memory_limit;
  if (request.max_iterations) inputs.options["max_iterations"] = *request.max_iterations;
  Report report = {begin_summary("field filter", request, inputs)};
  std::optional<io::Staging> staging;
  Path staged;
  if (!request.output.empty()) {
    io::check_writable(request.output, inputs.shape);
    staged = staging.emplace(request.output, io::Staging::Kind::file, inputs.files).claim();
  }
  PendingPlot plot(request.plot, inputs.files);

  const field::Filtered result = field::filter(inputs.data, inputs.model, options, execution);
  report.arrays["image"] = result.image;
  report.summary["precision"] = name_of(result.precision);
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

Report field_sample(const FieldRequest& asked, const Execution& caller) {
  const Execution execution = on_device(asked.device, caller);
  const FieldRequest request = request_of_rank(asked, execution);
  FieldInputs inputs(request, execution);
  inputs.options["method"] = request.sample_method;
  field::SampleOptions options = sample_options(request, inputs);
  Report report = {begin_summary("field sample", request, inputs)};
  ResultFolder folder(request, inputs, {"mean", "variance"}, {}, &options);
  PendingPlot plot(request.plot, inputs.files);

  const field::Posterior posterior =
      field::sample(std::move(inputs.data), std::move(inputs.model), options, execution);
  if (!Ranks::of(execution).leads()) return report;
  add_results(posterior, report.summary);
  report.arrays = {{"mean", posterior.mean}, {"variance", posterior.variance}};
  if (posterior.trace) report.arrays["trace"] = posterior.trace;
  folder.publish(report, execution);
  if (plot) {
    plot.publish({io::image_panel("Posterior mean", posterior.mean),
                  io::image_panel("Posterior variance", posterior.variance)},
                 inputs.header.provenance);
  }
  return report;
}

Report field_spectrum(const FieldRequest& asked, const Execution& caller) {
  const Execution execution = on_device(asked.device, caller);
  const FieldRequest request = request_of_rank(asked, execution);
  FieldInputs inputs(request, execution, true);
  inputs.options["shear"] = request.shear;
  const field::BandOptions bands = inputs.band_options(request, request.shear);
  field::SampleOptions options = sample_options(request, inputs);
  Report report = {begin_summary("field spectrum", request, inputs)};
  ResultFolder folder(request, inputs, {"mean", "variance"}, {"bands.csv", "chains.npy"}, &options);
  PendingPlot plot(request.plot, inputs.files);

  const field::SpectrumPosterior posterior =
      field::infer_spectrum(inputs.channels(), inputs.model, bands, options, execution);
  if (!Ranks::of(execution).leads()) return report;
  add_results(posterior.field, report.summary);
  report.arrays = {{"mean", posterior.field.mean}, {"variance", posterior.field.variance}};
  add_bands(posterior, folder, inputs.header, report);
  folder.publish(report, execution);
  std::vector<plot::Panel> panels;
  for (Index map = 0; map <= posterior.powers.back().map_a; ++map)
    panels.push_back(band_panel(posterior, map));
  plot.publish(panels, inputs.header.provenance);
  return report;
}

}  // namespace skerry::jobs
