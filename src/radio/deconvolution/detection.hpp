#pragma once

#include "radio/deconvolution/overlaps.hpp"
#include "radio/deconvolution/sky_model.hpp"
#include "skerry/imaging.hpp"

namespace skerry::radio {

/// The peaks of a residual that deserve basis functions. Heights are φᵀr / sqrt(φᵀHφ), so the
/// highest is the one that would lower χ² most, on whatever level it lies.
struct Detections {
  /// The 3x3 sites around each peak.
  std::vector<SkyModel::Entry> entries;
  /// How many peaks passed the threshold for a new source; the others only extend one.
  Index strong = 0;
  /// Whether any is far beyond what noise could reach.
  bool clear = false;
  double highest = 0;
  /// Lower peaks were left for later, since they may be sidelobes.
  double guard = 0;
};

class Detector {
 public:
  /// `options.regions` is float32.
  Detector(const Array& psf, const Beam& beam, const Overlaps& overlaps, const Extents& image,
           int top, const DeconvolutionOptions& options, bool positive, const NoiseProfile& profile,
           Team& team);

  /// `fitted` is how many parameters have taken their share of the noise.
  LevelNoise measure_noise(const Pyramid& residual, double fitted) const;
  /// Peaks below `guard` wait, unless the highest is one of them.
  Detections detect(const Pyramid& residual, const SkyModel& model, const LevelNoise& noise,
                    double guard) const;
  /// The highest peak alone, however low it is.
  Detections detect_highest(const Pyramid& residual, const SkyModel& model,
                            const LevelNoise& noise) const;

  /// Structure at the noise level cannot be ruled out: on a model's sites, or a level finer.
  std::vector<SkyModel::Entry> undetected(const SkyModel& model, const LevelNoise& noise) const;
  /// The r.m.s. that a model's sidelobes beyond the edge of a short PSF leave in the residual.
  double missing_sidelobes(const SkyModel& model) const;

  /// How many times the noise a new pixel must reach.
  double threshold() const { return thresholds_[0]; }
  /// How many independent values the image has.
  double freedom() const { return freedom_; }
  /// The median absolute value of the image, scaled to be the r.m.s. of Gaussian noise.
  double robust_rms(const Image& image) const;

 private:
  struct Peak {
    Site site;
    double height;
    /// What it had to reach.
    double bar;
    bool strong;
  };

  bool allows(const Site& site) const;
  bool is_near(const SkyModel& model, const Site& site, int level) const;
  bool is_covered(const SkyModel& model, const Site& site, int finest) const;
  std::vector<Peak> find_peaks(const Pyramid& residual, const SkyModel& model,
                               const LevelNoise& noise, bool any_height) const;
  void add_patch(const Site& centre, const Pyramid& residual, Detections& detections) const;
  void accept(const Peak& peak, const Pyramid& residual, const SkyModel& model,
              Detections& detections) const;
  template <class Value>
  double laplacian(const float* pixel, Index pitch, const Value& value) const;
  template <class Value>
  double median_of(const Image& image, int level, Index margin, const Value& value) const;

  const Overlaps& overlaps_;
  const DeconvolutionOptions& options_;
  Team& team_;
  bool positive_;

  Extents image_;
  std::vector<int> levels_;
  LevelNoise thresholds_ = {};
  /// The noise over the image's, if the weights are known.
  LevelNoise expected_ = {};
  double expected_fine_ = 0;
  int beam_radius_;
  /// The step of a Laplacian that passes only the finest detail, and its r.m.s. in unit noise.
  Index fine_step_;
  double fine_gain_ = 0;
  /// What a peak may raise beyond the reach of the overlaps, as a share of its height.
  double sidelobes_;
  Extents psf_;
  /// The PSF's r.m.s. near its edge.
  double rim_;
  double freedom_;
  double fine_freedom_;
};

}  // namespace skerry::radio
