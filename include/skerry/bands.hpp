#pragma once

#include "skerry/field.hpp"

namespace skerry::field {

/// One observed image. A noise variance or mask that is left out is the model's.
struct Channel {
  Array data;
  Array noise_var = {};
  Array mask = {};
};

struct BandOptions {
  /// How many bands, logarithmic in k, unless `edges` gives their limits.
  Index bands = 8;
  std::vector<double> edges = {};
  /// Whether the channels are pairs of shear components, whose convergence is the field.
  bool shear = false;
};

/// The posterior of one band's power, or of its cross-power between two maps.
struct BandPower {
  Index band = 0;
  Index map_a = 0;
  Index map_b = 0;
  double k_min = 0;
  double k_max = 0;
  /// The band's share of the image's modes.
  double modes = 0;
  double median = 0;
  double q16 = 0;
  double q84 = 0;
  double q025 = 0;
  double q975 = 0;
  double r_hat = 0;
  double effective_samples = 0;
};

struct SpectrumPosterior {
  /// Every band of map 0, then of maps (0, 1), and so on through the upper triangle.
  std::vector<BandPower> powers;
  /// The samples of those powers, as [chain, sample, power].
  Array chains;
  /// The field, with the powers integrated out. Several maps lie along a first axis.
  Posterior field;
};

constexpr Index default_spectrum_samples = 1000;

/// Samples band powers together with the field. The model has no spectrum or power map.
/// `options.method` is ignored, and the burn-in is 20 samples unless given.
SpectrumPosterior infer_spectrum(
    const std::vector<Channel>& channels, const Model& model, const BandOptions& bands = {},
    const SampleOptions& options = {.samples = default_spectrum_samples},
    const Execution& execution = {});

}  // namespace skerry::field
