#pragma once

#include <complex>
#include <span>
#include <vector>

#include "core/fft_plan.hpp"
#include "core/team.hpp"

namespace skerry::radio {

using Uvw = std::array<double, 3>;

/// How baselines map to the cells of the uv grid and to its planes of w.
/// The rows of the half with v >= 0 are cut into bands of 16, one to a lane. Bands overlap, so that
/// each visibility lies wholly in one of them.
struct GridGeometry {
  /// Cycles per pixel, for one metre at one hertz.
  double uv_scale = 0;
  Index columns = 0;
  Index rows = 0;
  Index support = 0;
  /// Planes, for one metre at one hertz. Plane p lies at p + 1/2.
  double w_scale = 0;
  /// The turns of phase that are taken out before stacking, for one metre at one hertz.
  double w_turns = 0;
  /// 1 if w is ignored.
  Index w_support = 1;

  bool stacked() const { return w_support > 1; }
  Index band_stride() const { return lanes + 1 - support; }
  /// The row in lane 0 of a band. It may be negative.
  Index first_row(Index band) const { return band * band_stride() + 1 - (support + 1) / 2; }
};

/// Neighbouring channels of one row that fall in the same band and planes.
struct Run {
  static constexpr Index longest = 128;

  const Uvw* uvw;
  /// Indices into the values, and into the frequencies.
  std::uint32_t first;
  std::uint32_t channel;
  std::uint16_t band;
  /// The first that it touches.
  std::int16_t plane;
  /// Roughly where it lies along u.
  std::uint16_t tile;
  std::uint8_t count;
  /// Whether it is gridded as its conjugate at -uvw.
  bool flipped;
};

/// The weights on the cells around a point, as polynomials in its place between two cells.
template <class T>
struct TapPolynomials {
  Index terms = 0;
  /// By the lane of the first tap, then descending power, then lane.
  Buffer<T> coefficients;
};

template <class T>
struct Stencil {
  GridGeometry geometry;
  /// Padded by 16.
  std::vector<double> frequencies;
  TapPolynomials<T> uv;
  TapPolynomials<T> w;
};

/// Runs of one band and first plane, with the lines of the planes at hand.
template <class T>
struct Sweep {
  std::span<const Run> runs;
  /// The taps along w that are at hand. The first of them falls on `lines`.
  Range taps;
  Pack<T>* lines;
  Index pitch;
};

/// What depends on a pixel's place, for some of the columns.
struct ScreenGeometry {
  /// The direction cosines and grid corrections of the columns and rows.
  std::span<const double> l;
  std::span<const double> m;
  std::span<const double> column_corrections;
  std::span<const double> row_corrections;
  /// A plane turns a pixel by (n - centre) spacing more than the one before.
  double centre;
  double spacing;
  /// The transform of the kernel along w, as a polynomial in 2 (turn / edge)² - 1. Empty without w.
  std::span<const double> w_transform;
  double edge;
};

/// 16 values for each row of the image. A turn is split in two, so that its multiples stay exact.
template <class T>
struct Screen {
  explicit Screen(Index height)
      : coarse_turns(height * lanes),
        fine_turns(height * lanes),
        corrections(height * lanes),
        pixels(height * lanes) {}

  Buffer<T> coarse_turns;
  Buffer<T> fine_turns;
  Buffer<T> corrections;
  Buffer<T> pixels;
};

template <class T>
class GriddingKernels {
 public:
  static const GriddingKernels& get();

  /// Appends the runs of rows whose values start at `first`, at `channels` of the frequencies.
  virtual void find_runs(const Stencil<T>& stencil, std::span<const Uvw> rows, Range channels,
                         Index first, std::vector<Run>& runs) const = 0;
  /// Adds weight times value to the lines. Either may be null, for ones.
  virtual void spread(const Stencil<T>& stencil, const Sweep<T>& sweep,
                      const std::complex<T>* values, const T* weights) const = 0;
  /// The adjoint: adds what the lines hold to the values.
  virtual void interpolate(const Stencil<T>& stencil, const Sweep<T>& sweep,
                           std::complex<T>* values) const = 0;

  /// Transposes each 16 `positions` of a line into 16 packs, which start `pitch` apart.
  virtual void to_squares(const Pack<T>* line, std::span<const Index> positions, Pack<T>* squares,
                          Index pitch) const = 0;
  virtual void from_squares(const Pack<T>* squares, Index pitch, std::span<const Index> positions,
                            Pack<T>* line) const = 0;
  /// Adds a square to a periodic line from `row` on, or its conjugate from `-row` back.
  virtual void add_square(const Pack<T>* square, Index row, bool mirrored,
                          std::span<Pack<T>> line) const = 0;
  virtual void take_square(std::span<const Pack<T>> line, Index row, bool mirrored,
                           Pack<T>* square) const = 0;

  /// Fills all but the pixels. Those beyond the horizon get a correction of 0.
  virtual void plan_screen(const ScreenGeometry& geometry, const Screen<T>& screen) const = 0;
  /// pixels += Re(line exp(-2 pi i plane turn))
  virtual void project(const Pack<T>* line, std::span<const Index> positions, double plane,
                       const Screen<T>& screen) const = 0;
  /// line = pixels exp(2 pi i plane turn)
  virtual void lift(const Screen<T>& screen, double plane, std::span<const Index> positions,
                    Pack<T>* line) const = 0;

 protected:
  ~GriddingKernels() = default;
};

}  // namespace skerry::radio
