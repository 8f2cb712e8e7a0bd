#pragma once

#include <cmath>
#include <numbers>

#include "radio/deconvolution/pyramid.hpp"

namespace skerry::radio {

/// φᵀHφ' for any two basis functions that are near one another, from tables of the smoothed PSF.
class Overlaps {
 public:
  /// In steps of the finer level.
  static constexpr int reach = 128;

  /// `psf` is float32.
  Overlaps(const Array& psf, const Extents& image, int top, Team& team);

  /// 0 beyond the reach.
  double operator()(const Site& a, const Site& b) const {
    const int finer = std::min(a.level, b.level);
    const int x = (a.pixel_x() - b.pixel_x()) >> finer;
    const int y = (a.pixel_y() - b.pixel_y()) >> finer;
    const Image& table = tables_[finer][std::abs(a.level - b.level)];
    const Index radius = table.extents().x / 2;
    return std::abs(x) > radius || std::abs(y) > radius ? 0 : table.row(radius + y)[radius + x];
  }
  double own(int level) const { return (*this)({level, 0, 0}, {level, 0, 0}); }

  /// A PSF of less than twice the image's size gives some smooth patterns a negative χ², which a
  /// solver would grow without end. This ridge makes up for it on a coarse level.
  double doubt(int level) const { return level == 0 ? 0 : deficit_ * energy(level); }
  /// φᵀφ
  static double energy(int level) {
    return std::pow(4, 2 * level) / (2 * std::numbers::pi * (std::pow(4, level) - 1));
  }

 private:
  /// How far the PSF's transform falls below 0.
  double deficit_ = 0;
  /// By the finer level, then by how much coarser the other is.
  std::vector<std::vector<Image>> tables_;
};

}  // namespace skerry::radio
