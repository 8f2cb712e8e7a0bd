#pragma once

#include "field/observations.hpp"
#include "field/prior.hpp"

namespace skerry::field {

/// A checked model with its data, before a precision is chosen. The solvers take its parts over.
struct Problem {
  const SignalPower& power;
  Survey survey;
  std::optional<Prior> prior;
  /// The gains of the covariance of beam(signal), in the user's units.
  std::optional<ModeValues> seen_power;
  double pixel_variance = 0;
  /// The ratio of the strongest mode to the least noise, in variance.
  double contrast = 0;
  OutputUnits units = {};
  Precision precision = Precision::automatic;
};

}  // namespace skerry::field
