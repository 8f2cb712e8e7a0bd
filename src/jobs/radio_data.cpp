#include "jobs/radio_data.hpp"

#include <fmt/format.h>

#include <numbers>

#include "io/formats.hpp"
#include "io/gains_file.hpp"
#include "io/sky_file.hpp"
#include "io/text.hpp"
#include "jobs/radio_job.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

constexpr double degree = std::numbers::pi / 180;

std::vector<radio::Antenna> layout_of(const RadioRequest& request, RadioJob& job) {
  if (std::holds_alternative<std::monostate>(request.layout)) {
    const double extent =
        parse_quantity("--extent", request.extent, Quantity::length).value_or(4000);
    job.options().update({{"antennas", request.antennas.value_or(27)}, {"extent", extent}});
    return radio::spiral_layout(request.antennas.value_or(27), extent);
  }
  if (request.antennas || !request.extent.empty())
    throw InputError("--antennas and --extent make a layout, so they cannot go with --layout");
  if (const auto* path = std::get_if<Path>(&request.layout)) {
    job.add_input("layout", *path);
    return io::read_layout(*path);
  }
  const Array& places = std::get<Array>(request.layout);
  if (places.shape().size() != 2 || places.shape()[1] != 3)
    throw InputError("a layout has a row of X, Y and Z for each antenna");
  std::vector<radio::Antenna> antennas(places.shape()[0]);
  for (Index i = 0; i < std::ssize(antennas); ++i) {
    antennas[i].name = fmt::format("A{:02}", i);
    places.read(3 * i, antennas[i].position);
  }
  return antennas;
}

double coordinate(const char* option, const std::string& text, io::Coordinate kind,
                  double otherwise) {
  if (text.empty()) return otherwise;
  if (const auto value = io::parse_coordinate(io::parse_number(text) ? text + "deg" : text, kind))
    return *value;
  throw InputError(fmt::format("{} must be in degrees, or like {}, not '{}'", option,
                               kind == io::Coordinate::ra ? "08:28:05.1" : "-39.35.08.5", text));
}

radio::ObservingPlan plan_of(const RadioRequest& request, RadioJob& job) {
  radio::ObservingPlan plan = {.antennas = layout_of(request, job),
                               .times = request.times,
                               .channels = request.channel_count,
                               .autocorrelations = request.autocorrelations};
  radio::Sky whole;
  for (const auto& [name, sky] : job.skies()) {
    if (const auto centre = sky.centre()) whole.components.push_back({*centre, {1}});
  }
  const radio::Direction centre = whole.centre().value_or(radio::Direction{0, -30 * degree});
  plan.phase_centre = {coordinate("--ra", request.ra, io::Coordinate::ra, centre.ra),
                       coordinate("--dec", request.dec, io::Coordinate::dec, centre.dec)};
  plan.hour_angle = parse_angle("--hour-angle", request.hour_angle, degree).value_or(0);
  plan.integration = parse_quantity("--integration", request.integration, Quantity::time)
                         .value_or(plan.integration);
  plan.frequency = parse_quantity("--frequency", request.frequency, Quantity::frequency)
                       .value_or(plan.frequency);
  plan.channel_width = parse_quantity("--channel-width", request.channel_width, Quantity::frequency)
                           .value_or(plan.channel_width);
  if (!request.correlations.empty()) {
    std::vector<std::string_view> names;
    io::split(request.correlations, ',', names);
    plan.correlations.clear();
    for (const std::string_view name : names) {
      plan.correlations.push_back(choose<radio::Correlation>(
          "each of --correlations", std::string(name), radio::correlation_names));
    }
    job.options()["correlations"] = request.correlations;
  }
  job.options().update({{"ra", plan.phase_centre.ra / degree},
                        {"dec", plan.phase_centre.dec / degree},
                        {"hour_angle", plan.hour_angle / degree},
                        {"times", plan.times},
                        {"integration", plan.integration},
                        {"channels", plan.channels},
                        {"frequency", plan.frequency},
                        {"channel_width", plan.channel_width},
                        {"autocorrelations", plan.autocorrelations}});
  return plan;
}

/// Runs `fill` on the job's sink, and draws what passes through it.
template <class Fill>
Report write_visibilities(RadioJob& job, const RadioRequest& request,
                          const radio::Observation& observation, bool is_model, const Fill& fill) {
  PendingPlot plot(request.plot, job.inputs());
  const std::string provenance = job.provenance();
  AmplitudePlot sink(job.create_sink(request.output, is_model), observation,
                     static_cast<bool>(plot));
  fill(sink);
  Report report = job.finish();
  if (plot) plot.publish(sink.panels(), provenance);
  return report;
}

}  // namespace

Report radio_copy(const RadioRequest& request, const Execution& execution) {
  RadioJob job("write", request, execution);
  radio::VisibilitySource& source = job.open(io::Purpose::imaging, false);
  radio::VisibilitySink& sink = job.create_sink(request.output, false);
  for (radio::Chunk chunk; source.read(chunk);) sink.write(chunk);
  return job.finish();
}

Report radio_copy_gains(const RadioRequest& request, const Execution& execution) {
  RadioJob job("write_gains", request, execution);
  const radio::Gains gains = job.gains().value();
  if (request.output.empty()) {
    add_gains(gains, job.report);
  } else {
    io::Staging staging(request.output, io::Staging::Kind::file, job.inputs());
    io::write_gains(staging.claim(), gains, job.provenance());
    staging.publish();
  }
  return job.finish();
}

Report radio_simulate(const RadioRequest& request, const Execution& execution) {
  RadioJob job("simulate", request, execution);
  radio::VisibilitySource& source = job.adopt(radio::blank_source(plan_of(request, job)));
  const radio::Observation& observation = source.observation();
  const radio::Model model = job.model();
  job.options()["noise"] = request.noise;
  std::optional<radio::Gains> gains = job.gains();
  const radio::GainScales scales = job.scales();
  if (!request.corrupt.empty()) {
    if (gains) throw InputError("give --gains or --corrupt, not both");
    job.options()["corrupt"] = request.corrupt;
    const auto kind = choose<radio::GainKind>("--corrupt", request.corrupt, radio::gain_kind_names);
    gains = radio::random_gains(observation, patches_of(model), kind, scales, request.seed);
    if (request.output.empty()) add_gains(*gains, job.report);
  } else if (scales.given() || !request.save_gains.empty()) {
    throw InputError("--save-gains and the scales of the gains need --corrupt");
  }
  std::optional<io::Staging> saved;
  if (gains && !request.save_gains.empty()) {
    saved.emplace(request.save_gains, io::Staging::Kind::file, job.inputs());
    io::write_gains(saved->claim(), *gains, job.provenance());
  }
  Report report = write_visibilities(job, request, observation, true, [&](auto& sink) {
    radio::predict(source, model, sink, {gains ? &*gains : nullptr, request.noise, request.seed},
                   execution);
  });
  if (saved) saved->publish();
  return report;
}

Report radio_predict(const RadioRequest& request, const Execution& execution) {
  RadioJob job("predict", request, execution);
  radio::VisibilitySource& source = job.open(io::Purpose::calibration, request.output.empty());
  const radio::Model model = job.model();
  const std::optional<radio::Gains> gains = job.gains();
  return write_visibilities(job, request, source.observation(), true, [&](auto& sink) {
    radio::predict(source, model, sink, {gains ? &*gains : nullptr}, execution);
  });
}

Report radio_apply(const RadioRequest& request, const Execution& execution) {
  RadioJob job("apply", request, execution);
  const radio::Gains gains = job.gains().value();
  radio::VisibilitySource& source = job.open(io::Purpose::calibration, request.output.empty());
  const bool has_model = !request.sky.empty() || request.point_source ||
                         !request.model_columns.empty() || !request.model_arrays.empty();
  if (has_model && !request.residual)
    throw InputError("apply takes a sky model only to subtract it; give --residual");
  const radio::ApplyOptions options =
      job.apply_options(gains.directions, request.residual ? job.model() : radio::Model());
  return write_visibilities(job, request, source.observation(), false, [&](auto& sink) {
    radio::apply(source, gains, sink, options, execution);
  });
}

}  // namespace skerry::jobs
