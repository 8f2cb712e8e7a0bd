#pragma once

#include <cmath>
#include <optional>

#include "skerry/gridder.hpp"

/// Imaging: visibilities are reduced once, to a dirty image and a PSF, and those are deconvolved.
/// Images are [y, x] as in `ImageGrid`. Models are in Jy/pixel and other images in Jy/beam.
namespace skerry::radio {

struct Weighting {
  enum class Scheme { natural, uniform, briggs };
  Scheme scheme = Scheme::natural;
  /// Briggs's R: -2 is near uniform, and 2 near natural.
  double robustness = 0;
  /// The FWHM, in radians, of a Gaussian that smooths the image.
  double taper = 0;
};

struct ReductionOptions {
  ImageGrid grid;
  /// A Stokes parameter, or one parallel hand.
  Correlation stokes = Correlation::i;
  Weighting weighting = {};
  /// How many sub-bands, of equal numbers of channels.
  Index channels_out = 1;
  /// An accuracy finer than 1e-5 gives float64 images.
  GriddingOptions gridding = {};
  /// In bytes, or 0 for half of the machine's. Visibilities that do not fit are read again.
  double memory_limit = 0;
};

struct SubBand {
  Array dirty;
  /// With its peak at pixel N/2. Only at twice the image's size does it stand for the data exactly.
  Array psf;
  /// In Hz: the weighted mean, and the edges.
  double frequency = 0;
  double lowest = 0;
  double highest = 0;
  /// Its share of the imaging weights.
  double weight = 1;
  /// From 0. A sub-band that is wholly flagged is left out, and its number is skipped.
  Index number = 0;
};

/// Sums over rings of the uv plane, which tell how the image's noise depends on scale.
struct NoiseProfile {
  static constexpr std::size_t rings = 24;
  /// The middle of a ring, in cycles per pixel.
  static double frequency(std::size_t ring) {
    return std::exp2(-0.5 * static_cast<double>(ring) - 0.75);
  }

  /// Of the imaging weights, and of their squares over the natural ones. Zeros if they are not
  /// known.
  std::array<double, rings> weight = {};
  std::array<double, rings> noise = {};
};

struct Reduction {
  std::vector<SubBand> bands;
  Correlation stokes = Correlation::i;
  /// Whether the weights are natural, which makes the PSF the covariance of the noise.
  bool natural = false;
  /// Those that have weight.
  Index visibilities = 0;
  NoiseProfile profile = {};

  /// The weighted mean of the sub-bands.
  SubBand mean() const;
};

Reduction reduce(VisibilitySource& source, const ReductionOptions& options,
                 const Execution& execution = {});

/// A reduction on a uv grid of twice the image's size, with u = v = 0 at its middle.
/// The dirty image is `correction` times the middle of the inverse transform of `visibilities`.
struct GriddedData {
  Array correction;
  /// The real parts, then the imaginary ones.
  Array visibilities;
  /// The transform of the PSF.
  Array weights;
};
GriddedData to_uv_grid(const SubBand& band, const Execution& execution = {});

/// RᴴWR without w terms, as a convolution with a PSF whose peak is at pixel N/2.
template <class T>
class Hessian {
 public:
  Hessian(const Array& psf, const Shape& image, const Execution& execution = {});
  ~Hessian();
  Array apply(const Array& image);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// An elliptical Gaussian: its FWHMs in pixels, and the major axis in radians from north to east.
struct Beam {
  double major = 1;
  double minor = 1;
  double angle = 0;
};

/// The values are those of a region map.
enum class Prior { none, automatic, sparse, gaussian };

struct DeconvolutionOptions {
  Prior prior = Prior::automatic;
  /// A Prior for each pixel, of which `automatic` stands for `prior`.
  Array regions = {};
  /// How many times the noise a new source must reach. By default, what noise reaches once in
  /// about 50 images.
  std::optional<double> threshold = {};
  /// In Jy/beam. Nothing is done below it. By default it is measured in the residual alone.
  std::optional<double> noise = {};
  /// By default, a source must be positive in Stokes I and in a parallel hand.
  bool allow_negative = false;
  std::optional<Beam> beam = {};
  /// Of the polynomial in frequency that ties sub-bands together: from 1 to 4.
  Index spectral_terms = 3;
  Index max_rounds = 100;
  /// Posterior draws for `Deconvolution::deviation`.
  Index samples = 0;
  std::uint64_t seed = 0;
};

struct SkyImages {
  Array model;
  Array residual;
  Array restored;
  Beam beam;
};

struct Deconvolution {
  enum class Stop { noise, no_improvement, max_rounds, max_unknowns };

  SkyImages mean;
  /// Empty if there is one sub-band.
  std::vector<SkyImages> bands = {};
  /// The posterior standard deviation of the mean model, smoothed by the beam.
  Array deviation = {};
  Stop stop = Stop::noise;
  /// Of the mean residual, from its median absolute value.
  double noise = 0;
  Index rounds = 0;
  Index major_cycles = 0;
  Index hessian_products = 0;
  Index subspaces = 0;
  Index sparse_unknowns = 0;
  Index gaussian_unknowns = 0;
};

Deconvolution deconvolve(const Reduction& reduction, const DeconvolutionOptions& options = {},
                         const Execution& execution = {});

struct Imaging {
  Reduction reduction;
  Deconvolution deconvolution;
};

/// Both steps, with exact major cycles until the residual is that of the visibilities.
Imaging image(VisibilitySource& source, const ReductionOptions& reduction,
              const DeconvolutionOptions& deconvolution = {}, const Execution& execution = {});

}  // namespace skerry::radio
