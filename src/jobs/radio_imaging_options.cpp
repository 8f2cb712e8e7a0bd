#include <fmt/format.h>

#include <numbers>
#include <sstream>

#include "io/formats.hpp"
#include "jobs/radio_imaging.hpp"
#include "jobs/radio_imaging_files.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

radio::Weighting parse_weighting(const std::string& text) {
  using enum radio::Weighting::Scheme;
  if (text == "natural") return {natural};
  if (text == "uniform") return {uniform};
  constexpr std::string_view prefix = "briggs:";
  if (text.starts_with(prefix)) {
    if (const auto robustness = io::parse_number(text.substr(prefix.size())))
      return {briggs, *robustness};
  }
  throw InputError(fmt::format(
      "--weighting must be natural, uniform or briggs:R, such as briggs:0.5, not '{}'", text));
}

radio::Beam parse_beam(const std::string& text, double cell) {
  std::vector<Length> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream >> std::ws, part, ',');)
    parts.push_back(parse_length("--beam", part));
  const auto pixels = [&](const Length& width) {
    if (width.unit == Length::Unit::pixels) return width.value;
    if (width.unit == Length::Unit::none)
      throw InputError("--beam needs a unit on each width, such as arcsec or px");
    if (cell == 0)
      throw InputError("the image has no pixel size, so give --beam in px, or give --cell");
    return width.value / cell;
  };
  if (parts.size() == 1) return {pixels(parts[0]), pixels(parts[0]), 0};
  if (parts.size() != 3 || parts[2].unit == Length::Unit::pixels) {
    throw InputError("--beam must be FWHM or MAJOR,MINOR,ANGLE, such as 6arcsec,4arcsec,30deg");
  }
  return {pixels(parts[0]), pixels(parts[1]),
          parts[2].value * (parts[2].unit == Length::Unit::none ? std::numbers::pi / 180 : 1)};
}

}  // namespace

double parse_angle(std::string_view option, const std::string& text) {
  const Length length = parse_length(option, text);
  if (length.unit != Length::Unit::angle || !(length.value > 0)) {
    throw InputError(fmt::format(
        "{} must be a positive angle with its unit (deg, arcmin, arcsec, mas or uas), not '{}'",
        option, text));
  }
  return length.value;
}

std::vector<radio::Correlation> stokes_parameters(const std::string& text) {
  using enum radio::Correlation;
  const std::string lower = io::lower_case(text);
  const auto name = [](radio::Correlation correlation) {
    return io::lower_case(name_of(correlation));
  };
  for (const auto hand : {rr, ll, xx, yy}) {
    if (lower == name(hand)) return {hand};
  }
  std::vector<radio::Correlation> parameters;
  for (const char letter : lower) {
    for (const auto parameter : {i, q, u, v}) {
      if (letter == name(parameter)[0] && std::ranges::count(lower, letter) == 1)
        parameters.push_back(parameter);
    }
  }
  if (parameters.empty() || parameters.size() != text.size()) {
    throw InputError(fmt::format(
        "--stokes must be letters from IQUV, or one of RR, LL, XX and YY, not '{}'", text));
  }
  return parameters;
}

radio::ReductionOptions reduction_options(const ImagingRequest& request, Json& options) {
  if (request.size.empty() || request.size.size() > 2)
    throw InputError("--size must be N or WIDTH,HEIGHT");
  if (!request.cell) throw InputError("--cell is needed, such as 1.5arcsec");
  radio::ReductionOptions result = {
      .grid = {request.size.front(), request.size.back(), parse_angle("--cell", *request.cell)},
      .weighting = parse_weighting(request.weighting),
      .channels_out = request.channels_out,
      .gridding = {request.accuracy, request.w_correction},
      .memory_limit = request.memory_limit ? parse_bytes(*request.memory_limit) : 0};
  options.update({{"size", request.size},
                  {"cell", *request.cell},
                  {"weighting", request.weighting},
                  {"stokes", request.stokes.value_or("I")},
                  {"channels_out", request.channels_out},
                  {"accuracy", request.accuracy},
                  {"w_correction", request.w_correction}});
  if (request.taper) {
    result.weighting.taper = parse_angle("--taper", *request.taper);
    options["taper"] = *request.taper;
  }
  return result;
}

radio::DeconvolutionOptions deconvolution_options(const ImagingRequest& request, double cell,
                                                  Json& options, std::vector<Path>& files) {
  constexpr std::string_view priors[] = {"auto", "sparse", "gaussian"};
  radio::DeconvolutionOptions result = {
      .prior = static_cast<radio::Prior>(1 + choice_index("--prior", request.prior, priors)),
      .threshold = request.threshold,
      .noise = request.noise,
      .allow_negative = request.allow_negative,
      .spectral_terms = request.spectral_terms,
      .max_rounds = request.max_rounds,
      .samples = request.samples,
      .seed = request.seed};
  options.update({{"prior", request.prior},
                  {"allow_negative", request.allow_negative},
                  {"spectral_terms", request.spectral_terms},
                  {"max_rounds", request.max_rounds},
                  {"samples", request.samples}});
  if (request.threshold) options["threshold"] = *request.threshold;
  if (request.noise) options["noise"] = *request.noise;
  if (request.beam) {
    result.beam = parse_beam(*request.beam, cell);
    options["beam"] = *request.beam;
  }
  if (request.regions.index() != 0)
    result.regions = read_plane("regions", request.regions, options, files).values;
  return result;
}

}  // namespace skerry::jobs
