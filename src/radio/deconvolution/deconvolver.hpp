#pragma once

#include "radio/deconvolution/detection.hpp"
#include "radio/deconvolution/subspaces.hpp"
#include "radio/imaging/reducer.hpp"

namespace skerry::radio {

/// Of an image.
struct Size {
  double rms;
  double peak;
};

/// Rounds of: detect peaks; give them basis functions; learn each island's prior; solve.
class Deconvolver {
 public:
  /// With a reducer, the residual is made exact whenever the PSF may have drifted from it.
  Deconvolver(const Reduction& reduction, const DeconvolutionOptions& options, Reducer* reducer,
              Team& team, const Execution& execution);

  /// Beside the reduction itself.
  static double bytes_of(double pixels, Index bands, const DeconvolutionOptions& options);

  Deconvolution run();

 private:
  /// The state at the last major cycle, whose residuals are exact.
  struct Anchor {
    SkyModel model;
    std::vector<Array> residuals;
    Size size;
    LevelNoise noise;
  };

  void start();
  Deconvolution::Stop iterate();
  void measure_noise(bool removed_signal);
  void fit(const Detections& detections, bool thorough);
  bool look_under_sidelobes();
  /// Returns whether the true residual agrees with the PSF's.
  bool major_cycle();
  double expected_error() const { return reducer_ ? drift_ * anchor_.size.peak : 0; }
  void go_back_to(const SkyModel& model);

  SkyImages restore(const Array& model, const Array& residual, const Beam& beam) const;
  Array posterior_deviation(const Beam& beam);

  const Reduction& reduction_;
  const DeconvolutionOptions& options_;
  Reducer* reducer_;
  Team& team_;
  const Execution& execution_;
  SubBand mean_;
  Beam beam_;
  int top_;
  Overlaps overlaps_;
  ReducedData data_;
  Detector detector_;
  Subspaces subspaces_;
  SkyModel model_;
  LevelNoise noise_ = {};
  /// Rounding, or the user, allows no less noise.
  double least_noise_ = 0;
  Anchor anchor_;
  /// Whether the model is still the anchor's.
  bool exact_ = true;
  /// The share of the anchor's residual that the PSF gets wrong.
  double drift_ = 3e-3;
  /// Shortens the steps, once one has made the true residual worse.
  double damping_ = 0;
  Deconvolution result_;
};

}  // namespace skerry::radio
