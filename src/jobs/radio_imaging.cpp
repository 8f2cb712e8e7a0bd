#include "jobs/radio_imaging.hpp"

#include <fmt/format.h>

#include <numbers>

#include "core/ranks.hpp"
#include "io/fits_cards.hpp"
#include "io/formats.hpp"
#include "jobs/radio_imaging_files.hpp"
#include "jobs/radio_sky_figures.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

using radio::SubBand;
using Stop = radio::Deconvolution::Stop;

constexpr double degree = std::numbers::pi / 180;
constexpr const char* description_file = "reduction.json";

/// Gives an image its name and its coordinates. A null sub-band stands for the mean.
struct Labels {
  std::function<std::string(const std::string& kind, const SubBand* band)> name;
  std::function<std::vector<std::string>(const Shape& shape, const SubBand* band)> cards;
  /// In radians, or 0 if it is not known.
  double cell;
  /// -1 if east is to the right.
  double handedness = 1;
};

Labels labels_of(const Description& description, const radio::Reduction& reduction) {
  SubBand whole = {.dirty = {},
                   .psf = {},
                   .lowest = reduction.bands.front().lowest,
                   .highest = reduction.bands.back().highest};
  for (const SubBand& band : reduction.bands) whole.frequency += band.weight * band.frequency;
  const radio::Correlation stokes = reduction.stokes;
  return {[=](const std::string& kind, const SubBand* band) {
            return description.name(kind, stokes, band);
          },
          [=](const Shape& shape, const SubBand* band) {
            return description.cards(shape, stokes, band ? *band : whole);
          },
          description.cell()};
}

/// One of the three jobs, from its options to its files.
class ImagingJob {
 public:
  ImagingJob(std::string_view command, const ImagingRequest& request, const Json& options,
             const std::vector<Path>& inputs, const Execution& execution,
             const std::string& extension = ".fits")
      : execution_(execution),
        report_{{{"command", command},
                 {"version", version()},
                 {"options", options},
                 {"seed", request.seed}}},
        folder_(request, inputs, report_, extension),
        plot_(request.plot, inputs) {}

  /// Returns the mean.
  SubBand add_reduction(const radio::Reduction& reduction, const Labels& labels) {
    SubBand mean = reduction.mean();
    add_dirty(mean, nullptr, labels);
    for (const SubBand& band : reduction.bands) {
      if (reduction.bands.size() > 1) add_dirty(band, &band, labels);
    }
    add_results(reduction, {{"visibilities", reduction.visibilities}});
    return mean;
  }

  void add_gridded(const SubBand& data, const SubBand* band, const Labels& labels) {
    const radio::GriddedData gridded = radio::to_uv_grid(data, execution_);
    if (!band) {
      folder_.add(labels.name("correction", band), gridded.correction,
                  labels.cards(data.dirty.shape(), band), "");
    }
    const Shape& shape = gridded.weights.shape();
    std::vector<std::string> cards;
    for (const int axis : {1, 2}) {
      const Index length = shape[2 - axis];
      const Index middle = length / 2;
      io::set_card(cards, fmt::format("CTYPE{}", axis), axis == 1 ? "UU" : "VV");
      io::set_card(cards, fmt::format("CRPIX{}", axis), middle + 1.0);
      io::set_card(cards, fmt::format("CRVAL{}", axis), 0);
      io::set_card(cards, fmt::format("CDELT{}", axis),
                   (axis == 1 ? 1 : -1) / (length * labels.cell));
    }
    folder_.add(labels.name("weights", band), gridded.weights, cards, "");
    folder_.add(labels.name("gridded", band), gridded.visibilities, cards, "");
  }

  void add_deconvolution(const radio::Reduction& reduction, const radio::Deconvolution& result,
                         const Labels& labels) {
    add_sky(result.mean, nullptr, labels);
    for (std::size_t i = 0; i < result.bands.size(); ++i)
      add_sky(result.bands[i], &reduction.bands[i], labels);
    const radio::Beam& beam = result.mean.beam;
    if (result.deviation) add_with_beam("std", result.deviation, beam, nullptr, labels);
    constexpr const char* stops[] = {"noise", "no improvement", "max rounds", "max unknowns"};
    const double scale = labels.cell > 0 ? labels.cell / degree * 3600 : 1;
    double flux = 0;
    for (Index i = 0; i < result.mean.model.size(); ++i) flux += result.mean.model.data<float>()[i];
    add_results(reduction, {{"stop", stops[static_cast<int>(result.stop)]},
                            {"noise", result.noise},
                            {"flux", flux},
                            {"beam",
                             {{"major", beam.major * scale},
                              {"minor", beam.minor * scale},
                              {"unit", labels.cell > 0 ? "arcsec" : "px"},
                              {"angle", labels.handedness * beam.angle / degree}}},
                            {"rounds", result.rounds},
                            {"major_cycles", result.major_cycles},
                            {"hessian_products", result.hessian_products},
                            {"subspaces", result.subspaces},
                            {"sparse_unknowns", result.sparse_unknowns},
                            {"gaussian_unknowns", result.gaussian_unknowns}});
    constexpr const char* reasons[] = {
        "",
        "the residual stopped improving before it reached the noise. Calibration errors, sources "
        "outside the image, a coarse cell or a PSF that is cut short can each cause that",
        "deconvolution ended at --max-rounds, before the residual reached the noise",
        "deconvolution ended before the residual reached the noise, since the model outgrew what "
        "an image of this size can determine"};
    if (result.stop != Stop::noise) execution_.note(reasons[static_cast<int>(result.stop)]);
    if (flux < 0 && reduction.stokes == radio::Correlation::i)
      execution_.note("the model's flux is negative; are the data calibrated?");
    if (plot_ && panels_.empty()) panels_ = sky_panels(reduction.mean().dirty, result, labels.cell);
  }

  void add_plot(const SubBand& mean, double cell) {
    if (!plot_ || !panels_.empty()) return;
    panels_ = {sky_panel("Dirty image (Jy/beam)", mean.dirty, cell),
               sky_panel("PSF", mean.psf, cell)};
  }

  /// A job that has reduced gives its description.
  Report finish(const Description* description) {
    if (description) {
      report_.summary["reduction"] = description->json();
      folder_.add_text(description_file, to_text(description->json()));
    }
    folder_.publish(execution_);
    plot_.publish(panels_, folder_.provenance());
    return std::move(report_);
  }

 private:
  /// Those of the first Stokes parameter also stand at the top of the summary.
  void add_results(const radio::Reduction& reduction, const Json& results) {
    Json& all = report_.summary["stokes"];
    all[name_of(reduction.stokes)].update(results);
    if (all.size() == 1) report_.summary.update(results);
  }

  void add_dirty(const SubBand& data, const SubBand* band, const Labels& labels) {
    folder_.add(labels.name("dirty", band), data.dirty, labels.cards(data.dirty.shape(), band),
                "Jy/beam");
    folder_.add(labels.name("psf", band), data.psf, labels.cards(data.psf.shape(), band),
                "Jy/beam");
  }

  void add_with_beam(const std::string& kind, const Array& image, const radio::Beam& beam,
                     const SubBand* band, const Labels& labels) {
    std::vector<std::string> cards = labels.cards(image.shape(), band);
    if (labels.cell > 0) {
      io::set_card(cards, "BMAJ", beam.major * labels.cell / degree);
      io::set_card(cards, "BMIN", beam.minor * labels.cell / degree);
      io::set_card(cards, "BPA", labels.handedness * beam.angle / degree);
    }
    folder_.add(labels.name(kind, band), image, std::move(cards), "Jy/beam");
  }

  void add_sky(const radio::SkyImages& images, const SubBand* band, const Labels& labels) {
    folder_.add(labels.name("model", band), images.model, labels.cards(images.model.shape(), band),
                "Jy/pixel");
    add_with_beam("residual", images.residual, images.beam, band, labels);
    add_with_beam("restored", images.restored, images.beam, band, labels);
  }

  const Execution& execution_;
  Report report_;
  ImageFolder folder_;
  PendingPlot plot_;
  std::vector<plot::Panel> panels_;
};

Report from_visibilities(bool deconvolves, const ImagingRequest& request,
                         const Execution& execution) {
  Json options = Json::object();
  radio::ReductionOptions reduction = reduction_options(request, options);
  const std::vector<radio::Correlation> parameters =
      stokes_parameters(request.stokes.value_or("I"));
  OpenVisibilities input = open_input(request.input, io::Purpose::imaging, execution);
  input.options.update(options);
  const radio::DeconvolutionOptions deconvolution =
      deconvolves ? deconvolution_options(request, reduction.grid.cell, input.options, input.files)
                  : radio::DeconvolutionOptions();
  const auto make_images = [&](radio::Correlation stokes) {
    reduction.stokes = stokes;
    return deconvolves ? radio::image(*input.source, reduction, deconvolution, execution)
                       : radio::Imaging{radio::reduce(*input.source, reduction, execution), {}};
  };
  if (!Ranks::of(execution).leads()) {
    for (const radio::Correlation stokes : parameters) make_images(stokes);
    return {};
  }
  ImagingJob job(deconvolves ? "radio image" : "radio reduce", request, input.options, input.files,
                 execution);
  Description description(input.source->observation(), reduction.grid, std::ssize(parameters));
  for (const radio::Correlation stokes : parameters) {
    const radio::Imaging result = make_images(stokes);
    description.add(result.reduction);
    const Labels labels = labels_of(description, result.reduction);
    const SubBand mean = job.add_reduction(result.reduction, labels);
    if (deconvolves) {
      job.add_deconvolution(result.reduction, result.deconvolution, labels);
      continue;
    }
    job.add_gridded(mean, nullptr, labels);
    for (const SubBand& band : result.reduction.bands) {
      if (result.reduction.bands.size() > 1) job.add_gridded(band, &band, labels);
    }
    job.add_plot(mean, labels.cell);
  }
  return job.finish(&description);
}

Report from_reduction(const ImagingRequest& request, const Execution& execution) {
  if (request.stokes || request.cell) {
    throw InputError(
        "a reduction has its own cell and Stokes parameters; --cell and --stokes go with --dirty");
  }
  const Path file = request.reduced / description_file;
  const bool on_disk = !request.reduced.empty();
  if (on_disk && !std::filesystem::exists(file)) {
    throw InputError(
        fmt::format("{} is not a folder from `radio reduce`: it has no {}. Give another imager's "
                    "files as --dirty and --psf",
                    request.reduced.string(), description_file));
  }
  const Description description(on_disk ? io::read_plain_text(file) : request.description,
                                on_disk ? file.string() : "the reduction");
  Json options = Json::object();
  if (on_disk) options["reduced"] = request.reduced.string();
  std::vector<Path> inputs;
  const radio::DeconvolutionOptions deconvolution =
      deconvolution_options(request, description.cell(), options, inputs);
  ImagingJob job("radio deconvolve", request, options, inputs, execution);
  for (Index index = 0; index < description.stokes_count(); ++index) {
    const radio::Reduction reduction = description.load(index, [&](const std::string& name) {
      if (!on_disk && !request.images.contains(name))
        throw InputError(fmt::format("the reduction has no {}", name));
      const Source source =
          on_disk ? Source(request.reduced / (name + ".fits")) : request.images.at(name);
      return read_plane(name, source, options, inputs).values;
    });
    const radio::Deconvolution result = radio::deconvolve(reduction, deconvolution, execution);
    job.add_deconvolution(reduction, result, labels_of(description, reduction));
  }
  return job.finish(nullptr);
}

double number_in(const io::ImageHeader& header, const std::string& key, double otherwise) {
  return io::parse_number(io::card_value(header.cards, key).value_or("")).value_or(otherwise);
}

radio::Correlation stokes_in(const io::ImageHeader& header) {
  for (const int axis : {3, 4}) {
    if (io::card_value(header.cards, fmt::format("CTYPE{}", axis)) != "STOKES") continue;
    const auto number = [&](const char* key) {
      return number_in(header, fmt::format("{}{}", key, axis), 1);
    };
    const double code = number("CRVAL") + (1 - number("CRPIX")) * number("CDELT");
    if (code == 2) return radio::Correlation::q;
    if (code == 3) return radio::Correlation::u;
    if (code == 4) return radio::Correlation::v;
  }
  return radio::Correlation::i;
}

/// The side of a pixel in radians, or 0 if nothing says.
double cell_of(const ImagingRequest& request, const io::ImageHeader& dirty,
               const io::ImageHeader& psf) {
  std::vector<double> sides;
  if (request.cell) sides.push_back(parse_angle("--cell", *request.cell));
  for (const auto& pair : {dirty.pixel_sides, psf.pixel_sides}) {
    if (pair) sides.insert(sides.end(), pair->begin(), pair->end());
  }
  if (sides.empty()) return 0;
  const auto [low, high] = std::ranges::minmax(sides);
  if (high > 1.0001 * low) {
    throw InputError(
        fmt::format("the dirty image and the PSF need square pixels of one size, but have {:.6g} "
                    "and {:.6g} arcsec",
                    low / degree * 3600, high / degree * 3600));
  }
  return sides[0];
}

Report from_images(const ImagingRequest& request, const Execution& execution) {
  Json options = Json::object();
  std::vector<Path> inputs;
  const io::Image dirty = read_plane("dirty", request.dirty, options, inputs);
  const io::Image psf = read_plane("psf", request.psf, options, inputs);
  radio::Reduction reduction = {{{dirty.values, psf.values}}, stokes_in(dirty.header)};
  if (request.stokes) {
    const auto parameters = stokes_parameters(*request.stokes);
    if (parameters.size() > 1) throw InputError("one dirty image is one Stokes parameter");
    reduction.stokes = parameters[0];
  }
  options["stokes"] = name_of(reduction.stokes);
  if (psf.values.size() < 3 * dirty.values.size()) {
    execution.note(
        "sidelobes beyond the PSF's edge stay in the residual; one of twice the size has them all");
  }
  const double turn = number_in(dirty.header, "CDELT1", -1) * number_in(dirty.header, "CDELT2", 1);
  const Labels labels = {[](const std::string& kind, const SubBand*) { return kind; },
                         [&](const Shape&, const SubBand*) { return dirty.header.cards; },
                         cell_of(request, dirty.header, psf.header), turn < 0 ? 1.0 : -1.0};
  const radio::DeconvolutionOptions deconvolution =
      deconvolution_options(request, labels.cell, options, inputs);
  const auto* path = std::get_if<Path>(&request.dirty);
  ImagingJob job("radio deconvolve", request, options, inputs, execution,
                 path && io::format_of(*path) != io::ImageFormat::fits ? ".npy" : ".fits");
  job.add_deconvolution(reduction, radio::deconvolve(reduction, deconvolution, execution), labels);
  return job.finish(nullptr);
}

}  // namespace

Report radio_reduce(const ImagingRequest& request, const Execution& execution) {
  return from_visibilities(false, request, on_device(request.device, execution));
}

Report radio_image(const ImagingRequest& request, const Execution& execution) {
  return from_visibilities(true, request, on_device(request.device, execution));
}

Report radio_deconvolve(const ImagingRequest& request, const Execution& execution) {
  const bool reduced = !request.reduced.empty() || !request.description.empty();
  if ((request.dirty.index() == 0) != reduced || (request.psf.index() == 0) != reduced) {
    throw InputError("give either a folder from `radio reduce`, or --dirty and --psf");
  }
  return (reduced ? from_reduction : from_images)(request, on_device(request.device, execution));
}

}  // namespace skerry::jobs
