#pragma once

#include "core/fourier.hpp"

// Observations in the layout of a transform's strips, for methods that fuse their work with it.
namespace skerry::field {

template <class T>
double least_noise(const Grid<T>& noise) {
  T least = std::numeric_limits<T>::max();
  for (Index row = 0; row < noise.extents().rows(); ++row) {
    for (const T variance : std::span(noise.row(row), noise.extents().x)) {
      least = std::min(least, variance > 0 ? variance : std::numeric_limits<T>::max());
    }
  }
  return least;
}

/// Replaces each noise variance N by least / N, or 0. Returns the sums of these and their squares.
template <class T>
Sums turn_into_weights(const Grid<T>& noise, double least) {
  Sums sums{};
  for (Index row = 0; row < noise.extents().rows(); ++row) {
    const std::span values(noise.row(row), noise.extents().x);
    for (T& value : values) value = value > 0 ? static_cast<T>(least) / value : 0;
    for (const double value : values) {
      sums[0] += value;
      sums[1] += value * value;
    }
  }
  return sums;
}

/// The image in a corner of the plan's grid, which is zero elsewhere.
template <class T>
Buffer<Pack<T>> as_strips(const Grid<T>& image, const FourierPlan<T>& plan, Team& team) {
  const auto spans = plan.row_spans(image.extents(), image.extents(), image.pitch());
  Buffer<Pack<T>> packs(ceil_div(plan.layout().x, strip_width) * plan.strip_pitch());
  team.for_each(ceil_div(spans[0].count, strip_width), [&](Index strip, int) {
    FftKernels<T>::get().load_strip(image.row(0), spans, strip * strip_width,
                                    &packs[strip * plan.strip_pitch()]);
  });
  return packs;
}

}  // namespace skerry::field
