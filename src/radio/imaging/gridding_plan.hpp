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

/// Runs of one band, sorted by plane and then along u. A crowded band is cut into several.
struct BandPiece {
  Index band;
  std::span<const Run> runs;
};

/// Throws InputError unless a gridder can be made for them.
void check_gridding(const ImageGrid& image, const GriddingOptions& options);

/// The cheapest kernels and grid that meet an accuracy, and the order to visit the visibilities in.
/// It points into the segments' rows.
template <class T>
class GriddingPlan {
 public:
  GriddingPlan(std::span<const Segment> segments, const ImageGrid& image,
               const GriddingOptions& options, Team& team);

  Index size() const { return size_; }
  const Stencil<T>& stencil() const { return stencil_; }
  const GridGeometry& geometry() const { return stencil_.geometry; }
  const std::vector<BandPiece>& pieces() const { return pieces_; }
  /// For the 16 columns from `column` on.
  ScreenGeometry screen(Index column) const;

 private:
  void sort_runs(std::span<const Segment> segments, Team& team);

  Index size_ = 0;
  Stencil<T> stencil_;
  Buffer<Run> runs_;
  std::vector<BandPiece> pieces_;
  std::vector<double> l_;
  std::vector<double> m_;
  std::vector<double> column_corrections_;
  std::vector<double> row_corrections_;
  std::vector<double> w_transform_;
  double central_n_ = 1;
  double plane_spacing_ = 0;
  double w_edge_ = 1;
};

}  // namespace skerry::radio
