#include "skerry/lens.hpp"

#include <fmt/format.h>

#include <numbers>

#include "core/ranks.hpp"
#include "io/catalogue.hpp"
#include "io/formats.hpp"
#include "jobs/field_outputs.hpp"
#include "jobs/same_inputs.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

/// The positions of RA, Dec, e1, e2 and any weight.
std::vector<std::size_t> find_columns(const std::vector<std::string>& names,
                                      const std::vector<std::string>& asked) {
  std::vector<std::vector<std::string>> wanted = {{"ra", "alpha_j2000", "raj2000"},
                                                  {"dec", "delta_j2000", "dej2000", "decj2000"},
                                                  {"e1", "g1", "gamma1", "e_1"},
                                                  {"e2", "g2", "gamma2", "e_2"},
                                                  {"weight", "w", "weights"}};
  if (!asked.empty()) {
    if (asked.size() != 4 && asked.size() != 5)
      throw InputError("--columns names RA, Dec, e1, e2 and perhaps a weight");
    wanted.clear();
    for (const std::string& name : asked) wanted.push_back({io::lower_case(name)});
  }
  std::vector<std::size_t> columns;
  for (const auto& choices : wanted) {
    const auto matches = [&](const std::string& name) {
      return std::ranges::count(choices, io::lower_case(name)) > 0;
    };
    const auto count = std::ranges::count_if(names, matches);
    if (count == 0 && asked.empty() && columns.size() == 4) {
      for (const std::string& name : names) {
        if (io::lower_case(name).find("weight") == std::string::npos) continue;
        throw InputError(fmt::format(
            "the catalogue's column {} may hold weights. Give --columns RA,DEC,E1,E2[,WEIGHT], "
            "with it or without",
            name));
      }
      break;
    }
    if (count != 1) {
      throw InputError(fmt::format(
          "the catalogue has {} column named {}. Choose with --columns RA,DEC,E1,E2[,WEIGHT] from: "
          "{}",
          count == 0 ? "no" : "more than one", fmt::join(choices, " or "), fmt::join(names, ", ")));
    }
    columns.push_back(std::ranges::find_if(names, matches) - names.begin());
    if (std::ranges::count(columns, columns.back()) > 1)
      throw InputError(fmt::format("--columns has {} twice", names[columns.back()]));
  }
  return columns;
}

/// Reads a file, or an array whose columns are RA, Dec, e1, e2 and perhaps a weight.
lens::BinnedShear bin_catalogue(const FieldRequest& request, Json& options,
                                const Execution& execution) {
  std::optional<double> pixel_size;
  if (request.pixel_size) pixel_size = parse_length("--pixel-size", *request.pixel_size).value;
  std::unique_ptr<io::CatalogueFile> file;
  std::vector<std::size_t> columns;
  const auto* array = std::get_if<Array>(&request.catalogue);
  if (!array) {
    file = io::CatalogueFile::open(std::get<Path>(request.catalogue));
    columns = find_columns(file->names(), request.columns);
    options["catalogue"] = std::get<Path>(request.catalogue).string();
    for (const std::size_t column : columns) options["columns"].push_back(file->names()[column]);
  } else if (array->shape().size() != 2 || array->shape()[1] < 4 || array->shape()[1] > 5) {
    throw InputError("a catalogue array needs the columns RA, Dec, e1, e2 and perhaps a weight");
  }
  const auto catalogue = [&](bool positions_only,
                             const std::function<void(const lens::Galaxies&)>& visit) {
    const auto pass_on = [&](io::CatalogueFile::Columns part) {
      part.resize(5);
      for (double& value : part[2]) value = request.flip_g1 ? -value : value;
      for (double& value : part[3]) value = request.flip_g2 ? -value : value;
      visit({part[0], part[1], part[2], part[3], part[4]});
    };
    if (file)
      return file->read(std::span(columns).first(positions_only ? 2 : columns.size()), pass_on);
    const Index width = array->shape()[1];
    for (Index first = 0; first < array->shape()[0]; first += 4096) {
      const Index count = std::min<Index>(4096, array->shape()[0] - first);
      io::CatalogueFile::Columns part(positions_only ? 2 : width, std::vector<double>(count));
      for (Index column = 0; column < std::ssize(part); ++column) {
        for (Index row = 0; row < count; ++row)
          part[column][row] = (*array)[(first + row) * width + column];
      }
      pass_on(std::move(part));
    }
  };
  return lens::bin(catalogue, pixel_size, execution);
}

Json wcs_of(const lens::BinnedShear& binned) {
  const double step = binned.pixel_size * 180 / std::numbers::pi;
  return {{"CTYPE1", "RA---TAN"},   {"CTYPE2", "DEC--TAN"},   {"CUNIT1", "deg"},
          {"CUNIT2", "deg"},        {"CRVAL1", binned.ra},    {"CRVAL2", binned.dec},
          {"CRPIX1", binned.x + 1}, {"CRPIX2", binned.y + 1}, {"CDELT1", -step},
          {"CDELT2", step},         {"LONPOLE", 180.0}};
}

template <class Function>
Array map_pixels(const Array& like, const Function& function) {
  Array result(like.shape(), like.dtype());
  for (Index i = 0; i < like.size(); ++i) result.write(i, std::array{function(i)});
  return result;
}

/// The shear and its model, from either kind of input. A catalogue's grids go into `report`.
FieldInputs read_shear(const FieldRequest& request, Report& report, const Execution& execution) {
  const bool from_maps = request.catalogue.index() == 0;
  if (from_maps ? request.data.index() == 0 || request.more_data.size() != 1
                : request.data.index() != 0 || !request.more_data.empty()) {
    throw InputError("give either --g1 and --g2, or --catalogue");
  }
  if (from_maps) {
    FieldInputs inputs(request, execution, true);
    for (const auto& [flip, image] :
         {std::pair{request.flip_g1, &inputs.data}, {request.flip_g2, &inputs.more[0].data}}) {
      const Array& values = *image;
      if (flip)
        *image = map_pixels(
            values, [&](Index i) { return std::abs(values[i]) > 1e30 ? values[i] : -values[i]; });
    }
    return inputs;
  }
  for (const Source* image : {&request.noise_var, &request.mask, &request.power_map}) {
    if (image->index() != 0 || !request.more_noise.empty()) {
      throw InputError(
          "a catalogue makes its own grid and noise, so it takes no --noise-var, --mask or "
          "--power-map");
    }
  }
  Json options = Json::object();
  const lens::BinnedShear binned = bin_catalogue(request, options, execution);
  if (binned.skipped > 0)
    execution.note(fmt::format("{} rows have NaN or no weight, and are left out", binned.skipped));
  FieldRequest gridded = request;
  gridded.data = binned.shear.g1;
  gridded.more_data = {binned.shear.g2};
  gridded.noise_var = binned.noise_var;
  gridded.pixel_size = fmt::format("{}rad", binned.pixel_size);
  gridded.format = request.format.value_or("fits");
  // The grids' last bits depend on each rank's instruction set, so only the galaxies are compared.
  require_same_inputs(execution, [&] { return binned.galaxies; });
  FieldInputs inputs(gridded, {.on_note = execution.on_note}, true);
  for (const char* name : {"data", "data_2", "noise_var"}) inputs.options.erase(name);
  inputs.options.update(options);
  if (const auto* path = std::get_if<Path>(&request.catalogue)) inputs.files.push_back(*path);
  report.summary = {{"galaxies", binned.galaxies}, {"wcs", wcs_of(binned)}};
  for (const auto& card : report.summary["wcs"].items()) {
    const Json& value = card.value();
    inputs.header.cards.push_back(
        value.is_string() ? fmt::format("{:<8}= '{:<8}'", card.key(), value.get<std::string>())
                          : fmt::format("{:<8}= {:20.13E}", card.key(), value.get<double>()));
  }
  report.arrays = {{"g1", binned.shear.g1},
                   {"g2", binned.shear.g2},
                   {"noise_var", binned.noise_var},
                   {"counts", binned.counts}};
  return inputs;
}

}  // namespace

Report lens_map(const FieldRequest& asked, const Execution& caller) {
  const Execution execution = on_device(asked.device, caller);
  const FieldRequest request = request_of_rank(asked, execution);
  const bool leads = Ranks::of(execution).leads();
  Report report = {Json::object()};
  FieldInputs inputs = read_shear(request, report, execution);
  field::Model& model = inputs.model;
  if (model.spectrum && !inputs.knows_pixel_size) {
    throw InputError(
        "a lensing spectrum is C_l, so the pixel size is needed: give --pixel-size, such as "
        "0.5arcmin");
  }
  const bool infers = !model.spectrum && !model.power_map;
  FieldRequest settings = request;
  settings.samples = request.lens_samples.value_or(infers ? 400 : request.samples);
  const field::BandOptions bands =
      infers ? inputs.band_options(request, true) : field::BandOptions{};
  inputs.options["flip_g1"] = request.flip_g1;
  inputs.options["flip_g2"] = request.flip_g2;
  inputs.options["convention"] = request.catalogue.index() == 0
                                     ? "g1 > 0 along x; g2 > 0 along x = y"
                                     : "e1 > 0 along RA; e2 > 0 along RA = Dec";
  if (request.messenger_steps) inputs.options["messenger_steps"] = *request.messenger_steps;
  field::SampleOptions options = sample_options(settings, inputs);
  const bool samples = infers || options.samples != 0;
  report.summary.update(begin_summary("lens map", request, inputs));
  std::vector<std::string> images = {"kappa_e"};
  if (request.null_tests) images.insert(images.end(), {"kappa_b", "ks_e", "ks_b"});
  if (samples) images.insert(images.end(), {"variance", "snr"});
  for (const auto& entry : report.arrays) images.push_back(entry.first);
  ResultFolder folder(
      settings, inputs, images,
      infers ? std::vector<std::string>{"bands.csv", "chains.npy"} : std::vector<std::string>{},
      samples ? &options : nullptr);
  PendingPlot plot(request.plot, inputs.files);

  const lens::Shear shear = {inputs.data, inputs.more[0].data, inputs.more[0].noise_var};
  field::Posterior posterior;
  if (infers) {
    const field::SpectrumPosterior inferred =
        field::infer_spectrum(inputs.channels(), model, bands, options, execution);
    if (!leads) return report;
    add_bands(inferred, folder, inputs.header, report);
    posterior = inferred.field;
    model.spectrum = median_spectrum(inferred);
  }
  const lens::Maps maps = lens::map(
      shear, model,
      {request.tolerance, request.max_iterations, request.messenger_steps, request.null_tests,
       options.precision, samples && !infers ? std::optional(options) : std::nullopt},
      execution);
  if (!leads) return report;
  report.summary["precision"] = name_of(maps.precision);
  report.summary["filter_iterations"] = maps.iterations;
  report.arrays["kappa_e"] = maps.kappa_e;
  if (request.null_tests)
    report.arrays.insert({{"kappa_b", maps.kappa_b}, {"ks_e", maps.ks_e}, {"ks_b", maps.ks_b}});
  if (samples) {
    if (!infers) posterior = maps.posterior;
    add_results(posterior, report.summary);
    report.arrays["variance"] = posterior.variance;
    report.arrays["snr"] = map_pixels(
        maps.kappa_e, [&](Index i) { return maps.kappa_e[i] / std::sqrt(posterior.variance[i]); });
  }
  folder.publish(report, execution);
  if (plot) {
    std::vector<plot::Panel> panels = {io::image_panel("Convergence, E modes", maps.kappa_e)};
    if (request.null_tests) panels.push_back(io::image_panel("B modes: a null test", maps.kappa_b));
    if (samples) panels.push_back(io::image_panel("Signal-to-noise", report.arrays["snr"]));
    plot.publish(panels, inputs.header.provenance);
  }
  return report;
}

}  // namespace skerry::jobs
