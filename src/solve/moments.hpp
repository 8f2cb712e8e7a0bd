#pragma once

#include "core/memory.hpp"

namespace skerry {

/// The running mean and summed squared deviation of many quantities, by Welford's update in
/// float64, which stays accurate however many samples there are.
class Moments {
 public:
  explicit Moments(Index size) : values_(2 * round_up(size, block)) {}

  static double bytes_of(double size) { return 2 * sizeof(double) * size; }

  /// Adds the `ordinal`-th sample, from 1, of the quantities from `first` on.
  /// `first` and `count` are multiples of 16, or `values` is padded to one.
  template <class T>
  void add(const T* values, Index first, Index count, Index ordinal) const;

  double mean(Index index) const { return values_[index + index / block * block]; }
  double squares(Index index) const { return values_[index + index / block * block + block]; }
  std::span<std::byte> bytes() const { return values_.bytes(); }
  /// Takes in `other`'s `more` samples, after `count` of its own.
  void pool(Index count, const Moments& other, Index more) const;

  /// Means and squares alternate in blocks of this many, to make one stream through memory.
  static constexpr Index block = 16;

 private:
  Buffer<double> values_;
};

/// The moments of one quantity over several groups of samples.
struct PooledMoments {
  double count = 0;
  double mean = 0;
  double squares = 0;

  constexpr void add(double other_count, double other_mean, double other_squares) {
    const double gap = other_mean - mean;
    const double share = other_count / (count + other_count);
    squares += other_squares + gap * gap * count * share;
    mean += gap * share;
    count += other_count;
  }
  double variance() const { return squares / (count - 1); }
};

}  // namespace skerry
