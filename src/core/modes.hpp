#pragma once

#include <algorithm>
#include <vector>

#include "core/grid.hpp"

namespace skerry {

/// A real number for each Fourier mode of a grid, equal at k and -k, in unshifted order.
/// If it is even along each axis too, it is `folded`: only non-negative frequencies are kept.
class ModeValues {
 public:
  ModeValues(const Extents& grid, bool folded)
      : grid_(grid),
        stored_(folded ? grid.map([](Index n) { return n / 2 + 1; }) : grid),
        folded_(folded),
        values_(stored_.size()) {}

  const Extents& grid() const { return grid_; }
  const Extents& stored() const { return stored_; }
  bool folded() const { return folded_; }
  std::span<double> values() const { return {values_.data(), values_.data() + values_.size()}; }
  std::span<double> row(Index index) const {
    return values().subspan(index * stored_.x, stored_.x);
  }

  /// The value of a mode, by its signed frequencies.
  double at(Index kz, Index ky, Index kx) const {
    const auto index = [&](Index k, Index length) {
      return k >= 0 ? k : folded_ ? -k : k + length;
    };
    return values_[(index(kz, grid_.z) * stored_.y + index(ky, grid_.y)) * stored_.x +
                   index(kx, grid_.x)];
  }

  /// Where a frequency along an axis of that length is stored.
  Index stored_index(Index frequency, Index length) const {
    return folded_ ? std::min(frequency, length - frequency) : frequency;
  }
  /// The frequency's size, in cycles over the axis.
  static Index magnitude(Index frequency, Index length) {
    return std::min(frequency, length - frequency);
  }

  /// The mean of function(value) over all modes of the grid.
  template <class Function>
  double mean(const Function& function) const {
    double total = 0;
    for (Index index = 0; index < stored_.rows(); ++index) {
      double sum = 0;
      const auto line = row(index);
      for (Index x = 0; x < stored_.x; ++x) sum += copies(x, grid_.x) * function(line[x]);
      total += sum * copies(index / stored_.y, grid_.z) * copies(index % stored_.y, grid_.y);
    }
    return total / static_cast<double>(grid_.size());
  }

  /// function(this, other), mode by mode.
  template <class Function>
  ModeValues combine(const ModeValues& other, const Function& function) const {
    ModeValues result(grid_, folded_);
    std::transform(values().begin(), values().end(), other.values().begin(),
                   result.values().begin(), function);
    return result;
  }

 private:
  double copies(Index frequency, Index length) const {
    return folded_ && frequency > 0 && 2 * frequency != length ? 2 : 1;
  }

  Extents grid_;
  Extents stored_;
  bool folded_;
  Buffer<double> values_;
};

}  // namespace skerry
