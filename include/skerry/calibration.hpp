#pragma once

#include "skerry/gains.hpp"

namespace skerry::radio {

enum class CalibrationMethod { gauss_newton, mgvi };
constexpr std::string_view calibration_method_names[] = {"gauss-newton", "mgvi"};

struct CalibrationOptions {
  GainKind kind = GainKind::diagonal;
  CalibrationMethod method = CalibrationMethod::gauss_newton;
  /// The times and channels that share a solution; 0 means all. By default a window has one
  /// interval in frequency, or for MGVI up to eight.
  Index times = 1;
  std::optional<Index> channels = {};
  /// The antenna whose phases are 0: its name, or its number. The default is the best determined.
  std::string reference = {};
  /// Gains that are less than this many times their error are flagged.
  double min_snr = 3;
  /// Takes weight from outliers, in a few more passes over the data.
  bool robust = false;
  Index max_iterations = 500;

  /// For MGVI, which estimates the scales that are not given. Samples come in mirrored pairs.
  GainScales scales = {};
  Index samples = 64;
  bool keep_samples = false;
  std::uint64_t seed = 0;

  /// Throws InputError unless they suit these data, and a model with that many directions.
  void check(const Observation& observation, Index directions) const;
};

/// MGVI's prior for the log-amplitudes or the phases of one window.
struct FittedPrior {
  struct Axis {
    double scale = 0;
    std::string_view form = {};
    /// The variance of a part that is constant along the axis, relative to the part that varies.
    double constant = 0;
  };
  Index window = 0;
  bool is_phase = false;
  double deviation = 0;
  Axis time = {}, frequency = {};
};

struct Calibration {
  Gains gains;
  Index reference = 0;
  /// The mean of weight × residual² over real and imaginary parts: with unit gains, and with these.
  double chi2_before = 0;
  double chi2_after = 0;
  /// The most that any interval took.
  Index iterations = 0;
  std::vector<FittedPrior> priors = {};
  /// If they are kept: by sample, then as the gains' values are laid out, then by complex part.
  Array samples = {};
};

/// Finds the gains that turn the model into the data. Errors take their scale from the residuals.
Calibration calibrate(VisibilitySource& source, const Model& model,
                      const CalibrationOptions& options = {}, const Execution& execution = {});

}  // namespace skerry::radio
