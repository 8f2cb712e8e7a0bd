#pragma once

#include <complex>
#include <memory>
#include <vector>

#include "core/grid.hpp"

namespace skerry {

/// One element of sixteen complex transforms that run side by side.
template <class T>
struct Pack {
  alignas(64) T re[lanes];
  T im[lanes];
};

/// The largest prime that has a butterfly; a length with a larger factor goes through Bluestein.
constexpr Index largest_radix = 31;

/// The smallest even length of at least `length` whose only factors are 2, 3 and 5.
Index fast_length(Index length);

/// An in-place complex transform of one length. The forward one leaves its frequencies in a
/// scrambled order that the inverse accepts, which saves two passes in a convolution.
template <class T>
struct FftPlan {
  /// Splits each run of `length` elements into `radix` runs.
  struct Stage {
    Index radix;
    Index length;
    std::vector<std::complex<T>> twiddles;
    /// The radix's own roots of unity.
    std::vector<std::complex<T>> roots;
  };

  explicit FftPlan(Index size);

  /// Packs of scratch space that a transform needs.
  Index scratch_size() const { return padded ? padded->length : 0; }
  /// The inverse of `frequencies`.
  std::vector<Index> positions() const;

  Index length;
  std::vector<Stage> stages;
  /// The frequency found at each position after the forward transform.
  std::vector<Index> frequencies;

  // Bluestein's method: the transform as a convolution with a chirp, of a fast length.
  std::unique_ptr<FftPlan> padded;
  std::vector<std::complex<T>> chirp;
  std::vector<std::complex<T>> chirp_spectrum;
};

/// exp(-2 pi i numerator / denominator)
std::complex<double> root_of_unity(Index numerator, Index denominator);

}  // namespace skerry
