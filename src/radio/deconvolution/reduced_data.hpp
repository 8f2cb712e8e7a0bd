#pragma once

#include "radio/deconvolution/sky_model.hpp"
#include "radio/imaging/convolution.hpp"
#include "skerry/imaging.hpp"

namespace skerry::radio {

/// The likelihood: for each sub-band, dirty = H Φ c + noise, where Φ sums basis functions times
/// polynomials in frequency that are orthonormal under the sub-bands' weights.
class ReducedData {
 public:
  /// The model is zero wherever `regions`, if given, is. `top` is the coarsest level.
  /// A `gpu` takes the products with H.
  ReducedData(const Reduction& reduction, Index terms, const Array& regions, int top, Team& team,
              Gpu* gpu);

  Index bands() const { return std::ssize(bands_); }
  Index terms() const { return std::ssize(projections_); }
  Index products() const { return products_; }

  /// out = ΦᵀHΦ in
  void apply(const SkyModel& model, const Coefficients& in, Coefficients& out);
  /// Makes the residuals those of a model.
  void subtract(const SkyModel& model);
  /// Changes the dirty images so that the last model has these residuals.
  /// Returns the change in their mean, which lasts until the next call of any kind.
  const Image& correct(const std::vector<Array>& residuals);

  /// The residuals' weighted mean, and its products with all basis functions.
  const Pyramid& mean_residual() const { return projections_[0]; }
  /// The same image outside the regions too. It lasts until the next call of any kind.
  const Image& unmasked_mean_residual();
  /// Φᵀ residual
  Coefficients gradient(const SkyModel& model) const;
  const Image& residual(Index band) const { return bands_[band].residual; }
  /// A sub-band's model, or with -1 their mean. It lasts until the next call of any kind.
  const Image& image_of(const SkyModel& model, const Coefficients& coefficients, Index band);

  /// Prepares `noise_gradient`, for noise of the PSF's covariance if its r.m.s. in the mean image
  /// is given, and else of the residuals' own spectra.
  void plan_noise(std::optional<double> rms);
  /// Φᵀ of a draw of the noise.
  Coefficients noise_gradient(const SkyModel& model, StreamKey key);

 private:
  struct Band {
    double weight;
    std::array<double, most_spectral_terms> polynomials;
    Array psf;
    ModeTable<float> gains;
    Image dirty;
    Image residual;
    ModeTable<float> noise = {};
  };

  void plan_polynomials(const Reduction& reduction, Index terms);
  void mask(const Image& image) const;
  /// out += Φᵀ of the working image, taken as one sub-band's.
  void add_analysis(const SkyModel& model, const Band& band, Coefficients& out) const;
  void project(Index term, const Image& out) const;
  void project_residuals();

  Team& team_;
  Array regions_;
  int top_;
  Convolution<float> convolution_;
  Pyramid work_;
  std::vector<Band> bands_;
  /// The residuals summed with each polynomial.
  std::vector<Pyramid> projections_;
  Index products_ = 0;
};

}  // namespace skerry::radio
