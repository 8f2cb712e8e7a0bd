#pragma once

#include "core/grid.hpp"
#include "core/team.hpp"

namespace skerry::radio {

using Image = Grid<float>;

constexpr int coarsest_level = 6;

/// The centre of a basis function: a pixel on level 0, and on level L a quintic B-spline whose
/// neighbours are 2^L pixels away.
struct Site {
  int level;
  /// In steps of its level.
  int x;
  int y;

  int pixel_x() const { return x << level; }
  int pixel_y() const { return y << level; }
  auto operator<=>(const Site&) const = default;
};

/// A basis function is this sum of those on the level below.
constexpr std::array<float, 7> refinement = {1 / 32.0F,  6 / 32.0F, 15 / 32.0F, 20 / 32.0F,
                                             15 / 32.0F, 6 / 32.0F, 1 / 32.0F};

/// Samples of a separable filter: out(i) = the sum of taps[k] in(origin + step i + dilation k),
/// with k counted from the middle tap, and `in` zero beyond its edges.
struct Filter {
  std::span<const float> taps;
  Index step = 1;
  Index dilation = 1;
  Index origin_x = 0;
  Index origin_y = 0;

  void apply(const float* in, const Extents& size, Index pitch, const Image& out, Team& team) const;
  void apply(const Image& in, const Image& out, Team& team) const {
    apply(in.row(0), in.extents(), in.pitch(), out, team);
  }
};

/// out = the sum of factors[k] images[k]. It may be one of them.
void combine(std::span<const Image* const> images, std::span<const float> factors, const Image& out,
             Team& team);

/// An image, and a grid for each coarser level.
class Pyramid {
 public:
  Pyramid(const Extents& image, int top, Team& team);

  const Image& level(int index) const { return levels_[index]; }
  float& operator[](const Site& site) const { return levels_[site.level].row(site.y)[site.x]; }

  /// Sets the image to the sum of coefficients times basis functions. Sites are sorted.
  void synthesise(std::span<const Site> sites, const double* coefficients) const;
  /// Sets the levels up to `top` to the image's products with their basis functions.
  void analyse(int top) const;

 private:
  void refine(const Image& coarse, const Image& fine) const;

  Team& team_;
  std::vector<Image> levels_;
};

}  // namespace skerry::radio
