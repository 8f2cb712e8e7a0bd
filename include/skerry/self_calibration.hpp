#pragma once

#include "skerry/calibration.hpp"
#include "skerry/imaging.hpp"

namespace skerry::radio {

struct SelfCalibrationOptions {
  ReductionOptions reduction;
  DeconvolutionOptions deconvolution = {};
  CalibrationOptions calibration = {.kind = GainKind::phase};
  Index rounds = 3;
  /// If it is not empty, the first round takes it in place of an image.
  Model start = {};
};

struct SelfCalibration {
  struct Round {
    /// Of the image that gave its model, in Jy/beam; 0 for a model that was given.
    double noise;
    /// With its gains.
    double chi2;
  };
  /// The last round's. Amplitudes have a geometric mean of 1, which keeps the data's flux scale.
  Calibration calibration;
  std::vector<Round> rounds = {};
};

/// Each round images the corrected data, and solves the observed data against that model.
SelfCalibration self_calibrate(VisibilitySource& source, const SelfCalibrationOptions& options,
                               const Execution& execution = {});

}  // namespace skerry::radio
