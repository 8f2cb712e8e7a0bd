#pragma once

#include "jobs/radio_inputs.hpp"
#include "skerry/imaging.hpp"

namespace skerry::jobs {

/// The options of `radio reduce`, `deconvolve` and `image`, as users write them.
struct ImagingRequest {
  VisibilityInput input;
  /// One side, or the width and the height.
  std::vector<Index> size;
  std::optional<std::string> cell;
  std::string weighting = "natural";
  std::optional<std::string> taper;
  /// By default I, or what another imager's header says.
  std::optional<std::string> stokes;
  Index channels_out = 1;
  double accuracy = radio::GriddingOptions().accuracy;
  bool w_correction = true;
  std::optional<std::string> memory_limit;

  /// What to deconvolve: a folder; or a reduction's description and images; or two images.
  Path reduced;
  std::string description;
  std::map<std::string, Array> images;
  Source dirty;
  Source psf;

  std::string prior = "auto";
  Source regions;
  std::optional<double> threshold;
  std::optional<double> noise;
  bool allow_negative = false;
  /// FWHM, or MAJOR,MINOR,ANGLE.
  std::optional<std::string> beam;
  Index spectral_terms = radio::DeconvolutionOptions().spectral_terms;
  Index max_rounds = radio::DeconvolutionOptions().max_rounds;
  Index samples = 0;

  std::uint64_t seed = 0;
  std::string device = "cpu";
  Path output;
  Path plot;
  /// Whether the report holds the images, which the program has no use for.
  bool keep_images = true;
};

/// These also record the options that they read.
radio::ReductionOptions reduction_options(const ImagingRequest& request, Json& options);
/// `cell` is in radians, or 0 if it is not known. Files that are read are added to `files`.
radio::DeconvolutionOptions deconvolution_options(const ImagingRequest& request, double cell,
                                                  Json& options, std::vector<Path>& files);
/// In radians.
double parse_angle(std::string_view option, const std::string& text);
std::vector<radio::Correlation> stokes_parameters(const std::string& text);

Report radio_reduce(const ImagingRequest& request, const Execution& execution);
Report radio_deconvolve(const ImagingRequest& request, const Execution& execution);
Report radio_image(const ImagingRequest& request, const Execution& execution);

}  // namespace skerry::jobs
