#include "jobs/radio_selfcal.hpp"

#include <numbers>

#include "io/gains_file.hpp"
#include "jobs/radio_calibration.hpp"
#include "jobs/radio_sky_figures.hpp"
#include "skerry/error.hpp"
#include "skerry/self_calibration.hpp"

namespace skerry::jobs {
namespace {

/// A bright source, a double with lobes, and a few faint ones: east and north in arcseconds, the
/// flux, and the size in arcseconds.
radio::Sky demo_sky(radio::Direction centre) {
  constexpr double arcsec = std::numbers::pi / 180 / 3600;
  constexpr std::array<double, 4> sources[] = {
      {90, 70, 1, 0},       {-70, -40, 0.05, 0},  {-115, -10, 0.35, 30}, {-25, -75, 0.25, 24},
      {140, -130, 0.02, 0}, {-150, 150, 0.04, 0}, {20, 170, 0.01, 0}};
  radio::Sky sky;
  for (const auto& [east, north, flux, size] : sources) {
    sky.components.push_back({.position = {centre.ra + east * arcsec / std::cos(centre.dec),
                                           centre.dec + north * arcsec},
                              .flux = {flux},
                              .major = size * arcsec,
                              .minor = 0.7 * size * arcsec,
                              .orientation = 2});
  }
  return sky;
}

/// Starting from DATA would drop an earlier calibration, and with it the flux scale.
void require_one_column(const VisibilityInput& input) {
  if (input.path.empty() || !input.selection.column.empty()) return;
  if (io::open_visibilities(input.path, input.selection, io::Purpose::imaging)->column() !=
      "CORRECTED_DATA")
    return;
  throw InputError(
      input.path.string() +
      " is already calibrated. Give --column CORRECTED_DATA to build on that (and --output-column "
      "or --corrected for the result), or --column DATA to start again");
}

/// Clipped, so that the errors around bright sources show.
plot::Panel clipped_panel(const char* title, const Array& image, double cell) {
  plot::Panel panel = sky_panel(title, image, cell);
  for (double& value : panel.values) value = std::clamp(1e3 * value, -5.0, 25.0);
  // Both panels get the same colours.
  panel.values[0] = -5;
  return panel;
}

}  // namespace

Report radio_selfcal(const SelfcalRequest& request, const Execution& execution) {
  const RadioRequest& solving = request.solving;
  RadioJob job("selfcal", solving, execution);
  std::vector<Path> regions;
  radio::SelfCalibrationOptions options = {
      .reduction = reduction_options(request.imaging, job.options()), .rounds = solving.rounds};
  options.reduction.stokes = stokes_parameters(request.imaging.stokes.value_or("I")).back();
  options.deconvolution =
      deconvolution_options(request.imaging, options.reduction.grid.cell, job.options(), regions);
  for (const Path& path : regions) job.add_input("regions", path);
  options.calibration = calibration_options(solving, job, "phase");
  job.options()["rounds"] = solving.rounds;
  const bool applies =
      solving.apply || !solving.output_column.empty() || !solving.corrected.empty();
  require_one_column(solving.input);
  Ranks& ranks = Ranks::of(execution);
  radio::VisibilitySource& source =
      job.open(io::Purpose::calibration, ranks.leads() && applies && solving.corrected.empty());
  if (!solving.sky.empty() || solving.point_source) options.start = job.model();
  const auto last_image = [&](const radio::Gains& gains, const Path& output) {
    ImagingRequest last = request.imaging;
    last.input = {.path = {},
                  .opened = radio::corrected_source(source, gains),
                  .origin = {{"selfcal", job.options()}}};
    last.seed = solving.seed;
    last.keep_images = true;
    last.output = output;
    return radio_image(last, execution);
  };
  await_readers(ranks);
  if (!ranks.leads())
    return last_image(radio::self_calibrate(source, options, execution).calibration.gains, {});

  std::optional<io::Staging> folder;
  if (!solving.output.empty())
    folder.emplace(solving.output, io::Staging::Kind::folder, job.inputs());
  PendingPlot plot(solving.plot, job.inputs());
  const std::string provenance = job.provenance();
  radio::VisibilitySink* sink = applies ? &job.create_sink(solving.corrected, false) : nullptr;

  const radio::SelfCalibration result = radio::self_calibrate(source, options, execution);
  const radio::Gains& gains = result.calibration.gains;
  Report images = last_image(gains, folder ? folder->scratch("images") : Path());

  job.report.summary.update(summary_of(result.calibration));
  for (const auto& round : result.rounds)
    job.report.summary["rounds"].push_back({{"noise", round.noise}, {"chi2", round.chi2}});
  Json files = {"gains.h5"};
  if (folder) {
    io::write_gains(folder->claim("gains.h5"), gains, provenance);
    for (const std::string name : images.summary["files"]) {
      std::filesystem::rename(folder->scratch("images") / name, folder->claim(name));
      files.push_back(name);
    }
  }
  images.summary.erase("options");
  job.report.summary["image"] = images.summary;
  if (sink) apply_on_first_rank(source, gains, *sink, {}, execution);
  Report report = job.finish();
  if (folder) publish_folder(*folder, solving.output, files, report.summary, execution);
  if (plot) {
    std::vector<plot::Panel> panels = gain_panels(gains);
    if (options.calibration.kind == radio::GainKind::phase) panels.erase(panels.begin());
    panels.push_back(sky_panel("Restored image (Jy/beam)", images.arrays.at("restored"),
                               options.reduction.grid.cell));
    plot.publish(panels, provenance);
  }
  add_gains(gains, report);
  if (solving.in_place) report.summary.erase("gains");
  for (const auto& [name, image] : images.arrays) report.arrays["image " + name] = image;
  return report;
}

Report radio_demo(const Path& folder, std::uint64_t seed, const Execution& execution) {
  io::Staging staging(folder, io::Staging::Kind::folder, {});
  constexpr double degree = std::numbers::pi / 180, cell = 2 * degree / 3600;
  const radio::ObservingPlan plan = {
      .antennas = radio::spiral_layout(24, 6000),
      .phase_centre = {30 * degree, -40 * degree},
      .times = 90,
      .integration = 240,
      .channels = 2,
      .correlations = {radio::Correlation::xx, radio::Correlation::yy}};
  const auto blank = radio::blank_source(plan);
  const radio::Observation& observation = blank->observation();
  const radio::Model model = {
      radio::sky_predictor("sky", demo_sky(plan.phase_centre), observation)};
  const radio::Gains truth =
      radio::random_gains(observation, patches_of(model), radio::GainKind::phase,
                          {.phase = 0.4, .time = 1500, .frequency = 1e12}, seed);
  Json summary = {{"command", "demo radio"}, {"version", version()}, {"seed", seed}};
  const std::string provenance = "skerry " + to_text(summary);
  SelfcalRequest request;
  request.solving.input.path = staging.claim("observation.uvfits");
  const auto file =
      io::create_visibilities(request.solving.input.path, observation, provenance, {}, false);
  radio::predict(*blank, model, *file, {&truth, 0.1, seed}, execution);
  file->finish();

  request.imaging.input = request.solving.input;
  request.imaging.size = {256};
  request.imaging.cell = "2arcsec";
  request.imaging.weighting = "briggs:0";
  const Execution quiet = {execution.threads, execution.on_progress};
  const Report before = radio_image(request.imaging, quiet);
  request.solving.method = "mgvi";
  request.solving.interval = "1,all";
  request.solving.seed = seed;
  request.solving.in_place = true;
  request.solving.output = staging.scratch("selfcal");
  request.solving.plot = staging.claim("radio_gains.png");
  const Report after = radio_selfcal(request, quiet);
  for (const char* name : {"gains.h5", "restored.fits"})
    std::filesystem::rename(request.solving.output / name, staging.claim(name));
  io::write_figure(
      staging.claim("radio_images.png"),
      {clipped_panel("Before (mJy/beam)", before.arrays.at("restored"), cell),
       clipped_panel("After self-calibration (mJy/beam)", after.arrays.at("image restored"), cell)},
      provenance);
  staging.publish();
  summary.update({{"noise_before", before.summary["noise"]},
                  {"noise_after", after.summary["image"]["noise"]},
                  {"chi2", after.summary["chi2_after"]}});
  return {summary};
}

}  // namespace skerry::jobs
