#pragma once

#include "radio/imaging/kaiser_bessel.hpp"
#include "radio/imaging/kernels/gridding.hpp"
#include "skerry/gridder.hpp"

namespace skerry::radio {

/// Rows that share their frequencies. The values of successive segments follow one another.
struct Segment {
  std::span<const Uvw> uvw;
  std::span<const double> frequencies;
};

/// The visibilities' number and reach, in wavelengths.
struct Reach {
  double count = 0;
  double uv = 0;
  double v = 0;
  double w = 0;
};

/// Throws InputError if a coordinate or a frequency is not valid.
Reach reach_of(std::span<const Segment> segments);

/// Runs of one band, sorted by plane and then along u. A crowded band is cut into several.
struct BandPiece {
  Index band;
  std::span<const Run> runs;
};

/// Throws InputError unless a gridder can be made for them.
void check_gridding(const ImageGrid& image, const GriddingOptions& options);

/// The cheapest kernels and grid that meet an accuracy, and the order to visit the visibilities in.
template <class T>
class GriddingPlan {
 public:
  GriddingPlan(const Reach& reach, const ImageGrid& image, const GriddingOptions& options);

  /// Makes the pieces, which point into the segments' rows.
  void sort_runs(std::span<const Segment> segments, Team& team);

  const Stencil<T>& stencil() const { return stencil_; }
  const GridGeometry& geometry() const { return stencil_.geometry; }
  const std::vector<BandPiece>& pieces() const { return pieces_; }
  /// The planes from 0 up that the visibilities touch. Each has a mirror image below 0.
  Index plane_pairs() const { return plane_pairs_; }
  /// For `count` columns from `column` on.
  ScreenGeometry screen(Index column, Index count) const;
  /// Where each of an axis's pixels lies in a transformed line.
  static std::vector<Index> pixel_positions(const FftPlan<T>& along, Index pixels);

 private:
  Stencil<T> stencil_;
  Buffer<Run> runs_;
  std::vector<BandPiece> pieces_;
  std::vector<double> l_;
  std::vector<double> m_;
  std::vector<double> column_corrections_;
  std::vector<double> row_corrections_;
  std::vector<double> w_transform_;
  Index plane_pairs_ = 1;
  double central_n_ = 1;
  double plane_spacing_ = 0;
  double w_edge_ = 1;
};

}  // namespace skerry::radio
