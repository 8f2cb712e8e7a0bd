#include "jobs/radio_calibration.hpp"

#include <fmt/format.h>

#include <numeric>

#include "core/ranks.hpp"
#include "io/formats.hpp"
#include "io/gains_file.hpp"
#include "io/text.hpp"
#include "jobs/run_record.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

void read_interval(const std::string& text, radio::CalibrationOptions& options) {
  if (text.empty()) return;
  std::vector<std::string_view> parts;
  io::split(text, ',', parts);
  const auto length = [&](std::string_view part) -> Index {
    if (part == "all") return 0;
    const double value = io::parse_number(part).value_or(NAN);
    if (parts.size() <= 2 && value >= 0 && value < 1e9 && value == std::floor(value))
      return static_cast<Index>(value);
    throw InputError(fmt::format(
        "--interval must be TIMES,CHANNELS, each a whole number or 'all', not '{}'", text));
  };
  options.times = length(parts[0]);
  if (parts.size() > 1) options.channels = length(parts.back());
}

Json to_json(const radio::FittedPrior& prior) {
  const auto axis = [](const radio::FittedPrior::Axis& along) -> Json {
    return {{"scale", along.scale}, {"form", along.form}, {"constant", along.constant}};
  };
  return {{"window", prior.window},
          {"part", prior.is_phase ? "phase" : "amplitude"},
          {"deviation", prior.deviation},
          {"time", axis(prior.time)},
          {"frequency", axis(prior.frequency)}};
}

}  // namespace

radio::CalibrationOptions calibration_options(const RadioRequest& request, RadioJob& job,
                                              const std::string& default_kind) {
  const std::string kind = request.solve.empty() ? default_kind : request.solve;
  radio::CalibrationOptions options = {
      .kind = choose<radio::GainKind>("--solve", kind, radio::gain_kind_names),
      .method = choose<radio::CalibrationMethod>("--method", request.method,
                                                 radio::calibration_method_names),
      .reference = request.reference,
      .min_snr = request.min_snr,
      .robust = request.robust,
      .scales = job.scales(),
      .keep_samples = request.save_samples,
      .seed = request.seed};
  read_interval(request.interval, options);
  options.max_iterations = request.max_iterations.value_or(options.max_iterations);
  options.samples = request.samples.value_or(options.samples);
  job.options().update({{"solve", kind},
                        {"method", request.method},
                        {"min_snr", options.min_snr},
                        {"robust", options.robust},
                        {"max_iterations", options.max_iterations}});
  if (!request.interval.empty()) job.options()["interval"] = request.interval;
  if (!request.reference.empty()) job.options()["reference"] = request.reference;
  if (options.method == radio::CalibrationMethod::mgvi) {
    job.options()["samples"] = options.samples;
  } else if (request.samples) {
    throw InputError("--samples needs --method mgvi");
  }
  return options;
}

Json summary_of(const radio::Calibration& result) {
  const radio::Gains& gains = result.gains;
  const Index per_cell = gains.place(0, 1), per_antenna = gains.place(0, 0, 1);
  std::vector<Index> solved(gains.antennas.size());
  for (Index i = 0; i < std::ssize(gains.values); ++i)
    solved[i % per_cell / per_antenna] += std::isnan(gains.values[i].real()) ? 0 : 1;
  // Tables list absent antennas without a name.
  std::vector<std::string> unsolved;
  for (std::size_t p = 0; p < solved.size(); ++p) {
    if (solved[p] == 0 && !gains.antennas[p].name.empty())
      unsolved.push_back(gains.antennas[p].name);
  }
  const auto possible =
      gains.values.size() / solved.size() * (solved.size() - std::ranges::count(solved, 0));
  Json summary = {{"shape", gains.shape()},
                  {"reference", gains.antennas[result.reference].name},
                  {"chi2_before", result.chi2_before},
                  {"chi2_after", result.chi2_after},
                  {"flagged", 1 - static_cast<double>(std::reduce(solved.begin(), solved.end())) /
                                      static_cast<double>(possible)},
                  {"unsolved_antennas", unsolved},
                  {"iterations", result.iterations}};
  for (const radio::FittedPrior& prior : result.priors) summary["priors"].push_back(to_json(prior));
  return summary;
}

Report radio_calibrate(const RadioRequest& request, const Execution& execution) {
  RadioJob job("calibrate", request, execution);
  const radio::CalibrationOptions options = calibration_options(request, job, "diagonal");
  const bool applies = request.apply || request.residual || !request.output_column.empty() ||
                       !request.corrected.empty();
  if (!applies && !request.direction.empty()) throw InputError("--direction needs --apply");
  Ranks& ranks = Ranks::of(execution);
  radio::VisibilitySource& source =
      job.open(io::Purpose::calibration, ranks.leads() && applies && request.corrected.empty());
  const radio::Model model = job.model();
  radio::ApplyOptions applying;
  if (applies)
    applying = job.apply_options(patches_of(model), request.residual ? model : radio::Model());
  await_readers(ranks);
  if (!ranks.leads()) {
    radio::calibrate(source, model, options, execution);
    return {};
  }

  std::optional<io::Staging> folder;
  if (!request.output.empty())
    folder.emplace(request.output, io::Staging::Kind::folder, job.inputs());
  const Path gains_file = folder ? folder->claim("gains.h5") : Path();
  PendingPlot plot(request.plot, job.inputs());
  const std::string provenance = job.provenance();
  radio::VisibilitySink* sink = applies ? &job.create_sink(request.corrected, false) : nullptr;

  const radio::Calibration result = radio::calibrate(source, model, options, execution);
  job.report.summary.update(summary_of(result));
  Json files = {"gains.h5"};
  if (folder) io::write_gains(gains_file, result.gains, provenance);
  if (folder && result.samples) {
    io::write_image(folder->claim("samples.npy"), result.samples, {{}, "", {}, provenance});
    files.push_back("samples.npy");
  }
  if (sink) apply_on_first_rank(source, result.gains, *sink, applying, execution);
  Report report = job.finish();
  if (folder) publish_folder(*folder, request.output, files, report.summary, execution);
  if (plot) plot.publish(gain_panels(result.gains), provenance);
  if (!request.in_place) {
    add_gains(result.gains, report);
    if (result.samples) report.arrays["samples"] = result.samples;
  }
  return report;
}

void await_readers(Ranks& ranks) { ranks.any(false); }

void apply_on_first_rank(radio::VisibilitySource& source, const radio::Gains& gains,
                         radio::VisibilitySink& sink, const radio::ApplyOptions& options,
                         const Execution& execution) {
  if (Ranks::of(execution).size() > 1)
    execution.note("one rank applies the gains and writes the data");
  radio::apply(source, gains, sink, options, execution);
}

void publish_folder(io::Staging& folder, const Path& output, const Json& files, Json summary,
                    const Execution& execution) {
  summary.erase("observation");
  summary["files"] = files;
  publish_with_record(folder, output, summary, execution);
}

}  // namespace skerry::jobs
