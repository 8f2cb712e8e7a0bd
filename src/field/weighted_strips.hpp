#pragma once

#include "core/fourier.hpp"
#include "field/observations.hpp"

namespace skerry::field {

/// Observations as a transform's strips, in a corner of its grid and zero elsewhere.
template <class T>
struct WeightedStrips {
  WeightedStrips() = default;
  /// Converts the survey's images in one pass, and makes it let go of them.
  WeightedStrips(Survey& survey, const Extents& window, const FourierPlan<T>& plan, Team& team);

  /// The least noise variance over each pixel's, or 0.
  Buffer<Pack<T>> weights;
  Buffer<Pack<T>> data;
  double total_weight = 0;
};

}  // namespace skerry::field
