#pragma once

#include "core/ranks.hpp"
#include "radio/imaging/stokes_blocks.hpp"
#include "skerry/imaging.hpp"

namespace skerry::radio {

/// Sums over imaging weights.
struct WeightSums {
  double weight = 0;
  double weighted_frequency = 0;
  Index count = 0;
  /// The weight of baselines whose fringes are finer than two pixels.
  double unresolved = 0;
  NoiseProfile profile = {};

  /// Takes the other's weights times `factor`.
  void add(const WeightSums& other, double factor = 1);
};

/// Turns inverse variances into imaging weights.
template <class T>
class ImagingWeights {
 public:
  ImagingWeights(const Weighting& weighting, const ImageGrid& grid, Team& team);

  /// Whether every block must be counted before any is weighted.
  bool needs_density() const { return static_cast<bool>(density_); }
  void count(const Block<T>& block);
  /// Comes after the last block is counted, and adds what the other ranks have counted.
  void finish_density(Ranks& ranks);
  /// Weights a block in place, and adds it to the sums.
  void apply(const Block<T>& block, WeightSums& sums);
  /// Each rank scales its weights as it finds best. These factors bring them to one scale.
  std::vector<double> rank_factors(Ranks& ranks) const;

 private:
  /// Calls visit(index, frequency, u, v), with u and v in cycles per pixel.
  template <class Visit>
  void for_visibilities(const Block<T>& block, Index segment, const Visit& visit) const;
  Index cell_of(double u, double v) const;

  Weighting weighting_;
  ImageGrid grid_;
  Team& team_;
  /// The weight in each cell of half the uv plane, and then the factor for that cell.
  Buffer<double> density_;
  /// Brings weights near 1, whatever their unit. 0 until one is seen.
  double scale_ = 0;
};

}  // namespace skerry::radio
