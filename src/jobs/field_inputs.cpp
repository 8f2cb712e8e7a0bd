#include "jobs/field_inputs.hpp"

#include <fmt/format.h>

#include "core/scratch.hpp"
#include "io/checkpoint_file.hpp"
#include "io/formats.hpp"
#include "jobs/same_inputs.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

Json describe(const Source& source) {
  if (const auto* path = std::get_if<Path>(&source)) return path->string();
  const auto& array = std::get<Array>(source);
  return array.is_number() ? Json(array[0]) : Json("array of " + to_string(array.shape()));
}

/// An image that would crowd the solvers out of memory stays in its file, or in a scratch file.
io::Image read_mapped(const Path& path, std::optional<double> limit) {
  const ScratchScope scope((limit ? *limit : memory_limit()) / 8);
  return io::read_image(path);
}

Array read_spectrum_text(const Path& path) {
  const auto [values, names] = io::read_text(path, io::TextKind::table);
  const auto names_k = [](const std::string& name) {
    return name == "k" || name == "K" || name == "l" || name == "L" || name == "ell";
  };
  if (std::ssize(names) == values.shape()[1] && !names_k(names[0]) &&
      std::ranges::any_of(names, names_k)) {
    throw InputError(fmt::format("{} has the columns {}, but k must come first", path.string(),
                                 fmt::join(names, ", ")));
  }
  return values;
}

field::Spectrum spectrum_from(const FieldRequest& request) {
  const auto* path = std::get_if<Path>(&request.spectrum);
  const bool is_text = path && io::format_of(*path) == io::ImageFormat::text;
  const Array table = is_text ? read_spectrum_text(*path)
                      : path  ? io::read_image(*path).values
                              : std::get<Array>(request.spectrum);
  const Shape& shape = table.shape();
  // NumPy users often stack k and P as two rows.
  const bool in_rows =
      shape.size() == 2 && shape[0] == 2 && shape[1] > 2 && !is_text && !request.spectrum_column;
  if (shape.size() != 2 || shape[1] < 2) {
    throw InputError("the spectrum must be a table with a column of k and a column of P(k)");
  }
  const Index columns = in_rows ? 2 : shape[1];
  if (columns > 2 && !request.spectrum_column) {
    throw InputError(fmt::format(
        "the spectrum has {} columns. The first is k; say which is P(k) with --spectrum-column",
        columns));
  }
  const Index column = request.spectrum_column.value_or(2);
  if (column < 2 || column > columns) {
    throw InputError(
        fmt::format("--spectrum-column must be from 2 to {}, not {}", columns, column));
  }
  const Index rows = table.size() / columns;
  std::vector<double> k(rows);
  std::vector<double> power(rows);
  for (Index row = 0; row < rows; ++row) {
    k[row] = table[in_rows ? row : row * columns];
    power[row] = table[in_rows ? rows + row : row * columns + column - 1];
  }
  return request.d_ell ? field::Spectrum::from_d_ell(k, power) : field::Spectrum(k, power);
}

/// The pixel size, whose unit is `none` if nothing gives one.
std::optional<Length> pixel_size_of(const FieldRequest& request, const io::ImageHeader& header,
                                    bool needed) {
  if (request.pixel_size) {
    const Length size = parse_length("--pixel-size", *request.pixel_size);
    if (size.unit == Length::Unit::pixels) throw InputError("--pixel-size cannot be in pixels");
    return size;
  }

  if (!header.pixel_sides || !needed) return std::nullopt;
  const auto [width, height] = *header.pixel_sides;
  if (std::abs(width - height) > 0.01 * width) {
    throw InputError(fmt::format(
        "the image's pixels are not square ({:.4g} by {:.4g} rad). Regrid it, or give --pixel-size "
        "to treat them as square",
        width, height));
  }
  return Length{std::sqrt(width * height), Length::Unit::angle};
}

double beam_of(const std::string& text, const std::optional<Length>& pixel_size) {
  const Length beam = parse_length("--beam", text);
  if (beam.unit == Length::Unit::angle && !pixel_size) {
    throw InputError("--beam is an angle, but the image has no celestial WCS; give --pixel-size");
  }
  if (beam.unit == Length::Unit::angle && pixel_size->unit == Length::Unit::none &&
      pixel_size->value > 0.05) {
    throw InputError("--beam is an angle, so give --pixel-size its unit too, such as 2arcmin");
  }
  return beam.unit == Length::Unit::pixels && pixel_size ? beam.value * pixel_size->value
                                                         : beam.value;
}

}  // namespace

std::optional<double> memory_limit_of(const FieldRequest& request) {
  if (!request.memory_limit) return std::nullopt;
  return parse_bytes(*request.memory_limit);
}

FieldInputs::FieldInputs(const FieldRequest& request, const Execution& execution,
                         bool uses_wavenumbers)
    : shape(request.shape) {
  bool described = false;
  const auto load = [&](const std::string& name, const Source& source) -> Array {
    if (source.index() == 0) return {};
    options[name] = describe(source);
    const auto* path = std::get_if<Path>(&source);
    io::Image image =
        path ? read_mapped(*path, memory_limit_of(request)) : io::Image{std::get<Array>(source)};
    if (path) files.push_back(*path);
    if (image.values.is_number()) return image.values;
    if (!std::exchange(described, true)) {
      header = image.header;
      if (path && io::format_of(*path) == io::ImageFormat::fits) format = io::ImageFormat::fits;
      if (shape.empty()) shape = image.values.shape();
    }
    const bool flat = image.values.shape().size() == 1 && !request.shape.empty();
    return flat && image.values.size() == element_count(shape) ? image.values.reshaped(shape)
                                                               : image.values;
  };
  data = load("data", request.data);
  if (data && data.shape() != shape) {
    throw InputError(fmt::format("the shapes differ: the image is {} but --shape is {}",
                                 to_string(data.shape()), to_string(shape)));
  }
  model.mask = load("mask", request.mask);
  model.noise_var = load("noise_var", request.noise_var);
  for (const auto* list : {&request.more_noise, &request.more_masks}) {
    if (!list->empty() && list->size() != request.more_data.size()) {
      throw InputError("give --noise-var and --mask once for all the images, or once for each");
    }
  }
  for (std::size_t i = 0; i < request.more_data.size(); ++i) {
    const auto next = [&](const char* name, const std::vector<Source>& list) {
      return list.empty() ? Array() : load(fmt::format("{}_{}", name, i + 2), list[i]);
    };
    more.push_back({next("data", request.more_data), next("noise_var", request.more_noise),
                    next("mask", request.more_masks)});
  }
  model.response = load("response", request.response);
  const auto* mean_path = std::get_if<Path>(&request.mean);
  model.fit_mean = mean_path && *mean_path == "fit";
  if (model.fit_mean) {
    options["mean"] = "fit";
  } else {
    model.mean = load("mean", request.mean);
  }
  model.power_map = load("power_map", request.power_map);
  // The results are in the data's unit only if nothing rescales them.
  if (!data || model.response) header.unit.clear();

  if (request.spectrum.index() != 0) {
    model.spectrum = spectrum_from(request);
    options["spectrum"] = describe(request.spectrum);
    options["d_ell"] = request.d_ell;
    if (request.spectrum_column) options["spectrum_column"] = *request.spectrum_column;
    if (const auto* path = std::get_if<Path>(&request.spectrum)) files.push_back(*path);
  } else if (request.d_ell || request.spectrum_column) {
    throw InputError(
        "--d-ell and --spectrum-column describe a --spectrum table, but there is none");
  }
  const std::optional<Length> pixel_size =
      pixel_size_of(request, header, uses_wavenumbers || model.spectrum || request.beam);
  knows_pixel_size = pixel_size.has_value();
  if (pixel_size) model.pixel_size = pixel_size->value;
  if (pixel_size && !request.pixel_size) {
    execution.note(fmt::format("the WCS gives a pixel size of {:.6g} rad, so k is the multipole",
                               model.pixel_size));
  }
  if (request.beam) model.beam = beam_of(*request.beam, pixel_size);
  if (request.boundary) {
    model.boundary = choose<field::Boundary>("--boundary", *request.boundary,
                                             std::array<std::string_view, 2>{"open", "periodic"});
  }
  if (request.format) {
    format = choose<io::ImageFormat>("--format", *request.format,
                                     std::array<std::string_view, 2>{"fits", "npy"});
  }
  const bool periodic = model.power_map || model.boundary == field::Boundary::periodic;
  options["pixel_size"] = model.pixel_size;
  options["beam"] = model.beam;
  options["boundary"] = periodic ? "periodic" : "open";
  options["precision"] = request.precision;
  require_same_inputs(execution, [this] { return fingerprint(); });
}

std::vector<field::Channel> FieldInputs::channels() const {
  std::vector<field::Channel> all = more;
  all.insert(all.begin(), {data});
  return all;
}

field::BandOptions FieldInputs::band_options(const FieldRequest& request, bool shear) {
  options["bands"] = request.edges.empty() ? Json(request.bands) : Json(request.edges);
  return {request.bands, request.edges, shear};
}

std::uint64_t FieldInputs::fingerprint() const {
  std::uint64_t hash = io::hash_of(std::as_bytes(std::span(shape)));
  for (const Array& image :
       {data, model.noise_var, model.power_map, model.mask, model.response, model.mean}) {
    hash = io::hash_of(image.bytes(), hash);
  }
  for (const field::Channel& channel : more) {
    for (const Array& image : {channel.data, channel.noise_var, channel.mask})
      hash = io::hash_of(image.bytes(), hash);
  }
  if (model.spectrum) {
    hash = io::hash_of(std::as_bytes(std::span(model.spectrum->k())), hash);
    hash = io::hash_of(std::as_bytes(std::span(model.spectrum->power())), hash);
  }
  const bool periodic = options.at("boundary") == "periodic";
  const std::string rest =
      fmt::format("{} {} {} {}", model.fit_mean, model.beam, model.pixel_size, periodic);
  return io::hash_of(std::as_bytes(std::span(rest)), hash);
}

}  // namespace skerry::jobs
