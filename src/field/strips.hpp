#pragma once

#include <numeric>

#include "core/fourier.hpp"

// Observations in the layout of a transform's strips, for methods that fuse their work with it.
namespace skerry::field {

/// Calls visit(value, lane) on each pixel and some zeros of padding. Sums kept by lane vectorise.
template <class T, class Visit>
void for_lanes(const Grid<T>& image, const Visit& visit) {
  for (Index row = 0; row < image.extents().rows(); ++row) {
    for (Index x = 0; x < image.extents().x; x += strip_width) {
      T* values = image.row(row) + x;
      for (Index lane = 0; lane < strip_width; ++lane) visit(values[lane], lane);
    }
  }
}

template <class T>
double least_noise(const Grid<T>& noise) {
  std::array<T, strip_width> least;
  least.fill(std::numeric_limits<T>::max());
  for_lanes(noise, [&](T variance, Index lane) {
    const T seen = variance > 0 ? variance : std::numeric_limits<T>::max();
    least[lane] = seen < least[lane] ? seen : least[lane];
  });
  return std::ranges::min(least);
}

/// Replaces each noise variance N by least / N, or 0. Returns the sums of these and their squares.
template <class T>
Sums turn_into_weights(const Grid<T>& noise, double least) {
  std::array<double, strip_width> sums{};
  std::array<double, strip_width> squares{};
  for_lanes(noise, [&, unit = static_cast<T>(least)](T& value, Index lane) {
    value = unit / (value > 0 ? value : std::numeric_limits<T>::infinity());
    sums[lane] += value;
    squares[lane] += static_cast<double>(value) * value;
  });
  return {std::reduce(sums.begin(), sums.end()), std::reduce(squares.begin(), squares.end())};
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
