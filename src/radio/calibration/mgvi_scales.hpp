#pragma once

#include "radio/calibration/mgvi_start.hpp"
#include "radio/calibration/smooth_prior.hpp"

namespace skerry::radio {

/// The times, and the frequencies.
using GridAxes = std::array<std::vector<double>, 2>;

/// Each column is a constant plus `deviation` times a process with the product of the covariances.
struct PriorScales {
  double deviation = 0;
  std::array<Covariance, 2> covariances = {};
};

/// The median distance between neighbours, or 1 for a single point.
double usual_step(std::span<const double> points);

/// Finds the scales under which noisy estimates of the gains are most likely. It takes their cosine
/// transform's coefficients to be independent, but gives each its exact variance.
class ScaleEstimator {
 public:
  ScaleEstimator(const GridAxes& axes, const GainGrid& grid);

  /// `weights` are the inverse variances of each column's estimates, or 0 to leave it out.
  PriorScales estimate(Part part, const Floats& estimates, std::span<const double> weights,
                       const GainScales& given) const;

 private:
  struct Axis {
    double step, range;
    /// Some cosines, by mode and point.
    Index modes;
    Floats basis;
    /// The distances between points, and for each the sums of the modes' products.
    std::vector<double> lags, products;

    explicit Axis(std::span<const double> points);
    std::vector<double> variances(const Covariance& covariance) const;
  };
  class Search;

  GainGrid grid_;
  std::array<Axis, 2> axes_;
};

}  // namespace skerry::radio
