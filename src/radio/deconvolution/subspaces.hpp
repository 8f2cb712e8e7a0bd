#pragma once

#include "radio/deconvolution/overlaps.hpp"
#include "radio/deconvolution/reduced_data.hpp"
#include "solve/inverse_factor.hpp"

namespace skerry::radio {

/// The posterior's equations (ΦᵀHΦ + Λ) c = b, where Λ is the noise's variance over the prior's.
/// Each island is solved exactly by itself, and conjugate gradients settle what they share.
class Subspaces {
 public:
  struct Settings {
    /// In pixels.
    double beam_width;
    /// Each spectral term's prior variance over that of the one before.
    double term_ratio;
    /// Whether negative pixels are unlikely.
    bool positive;
  };

  Subspaces(ReducedData& data, const Overlaps& overlaps, const Settings& settings, Team& team,
            const Execution& execution)
      : data_(data), overlaps_(overlaps), settings_(settings), team_(team), execution_(execution) {}

  Index size() const { return std::ssize(islands_); }
  /// The effective number of parameters that the data determine.
  double determined() const;

  /// Finds the islands and factors them, after `steps` steps in which each island learns its prior
  /// from the residual. A site that is of no use is left with a variance of 0.
  /// The matrix that `solve` uses gains `damping` times its own diagonal.
  void prepare(SkyModel& model, const LevelNoise& noise, int steps, double damping);

  /// How wrong an island may be: by a height, or by a multiple of the noise on each of its
  /// features.
  struct Tolerance {
    double height;
    double noise;
  };
  /// Adds the solution for `right` to `solution`. Returns whether it met the tolerance.
  bool solve(const SkyModel& model, Coefficients right, Tolerance tolerance, Index max_iterations,
             Coefficients& solution) const;

  /// Λ
  const Coefficients& ridge() const { return ridge_; }

 private:
  class Iteration;
  struct Island {
    std::vector<Index> members;
    /// The least of its levels'.
    double noise = HUGE_VAL;
    double determined = 0;
    std::array<InverseFactor, most_spectral_terms> inverses = {};
  };

  void factor(Island& island, const PanelMatrix& gram, const SkyModel& model,
              const LevelNoise& noise, Index term, double& floor);
  void learn_prior(Island& island, const Coefficients& gradient, SkyModel& model,
                   const LevelNoise& noise) const;

  ReducedData& data_;
  const Overlaps& overlaps_;
  Settings settings_;
  Team& team_;
  const Execution& execution_;
  std::vector<Island> islands_;
  Coefficients ridge_;
  double damping_ = 0;
};

}  // namespace skerry::radio
