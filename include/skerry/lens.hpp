#pragma once

#include <span>

#include "skerry/field.hpp"

/// Weak lensing on a flat sky: the convergence kappa, from its shear.
namespace skerry::lens {

/// For array[y, x], g1 is positive along x, and g2 along the diagonal on which x and y both rise.
struct Shear {
  Array g1;
  Array g2;
  /// The noise variance of g2, if it is not the model's.
  Array noise_var2 = {};
};

struct MapOptions {
  double tolerance = field::FilterOptions{}.tolerance;
  std::optional<Index> max_iterations = {};
  /// Takes just this many messenger steps from zero, converged or not, as published maps have.
  std::optional<Index> messenger_steps = {};
  /// Whether to make `kappa_b` and the Kaiser-Squires maps too.
  bool null_tests = true;
  field::Precision precision = field::Precision::automatic;
  /// Draws samples too, in the same precision, which saves `sample` its set-up.
  std::optional<field::SampleOptions> sampling = {};
};

struct Maps {
  /// The Wiener filter under a prior with no B modes.
  Array kappa_e;
  /// The same filter on the shear turned by 45 degrees.
  Array kappa_b = {};
  /// Kaiser-Squires, with missing pixels taken as zero.
  Array ks_e = {};
  Array ks_b = {};
  Index iterations = 0;
  field::Precision precision = field::Precision::automatic;
  /// With `sampling`.
  field::Posterior posterior = {};
};

/// The model's prior is kappa's. It may have no mean, which shear does not measure.
Maps map(const Shear& shear, const field::Model& model, const MapOptions& options = {},
         const Execution& execution = {});

/// Exact posterior draws of kappa.
field::Posterior sample(const Shear& shear, const field::Model& model,
                        const field::SampleOptions& options = {}, const Execution& execution = {});

/// Some rows of a catalogue. Angles are in degrees. e1 is positive along RA, and e2 along the
/// diagonal on which RA and Dec both rise. Weights are in proportion to inverse variances.
struct Galaxies {
  std::span<const double> ra;
  std::span<const double> dec;
  std::span<const double> e1 = {};
  std::span<const double> e2 = {};
  /// Empty if they are equal.
  std::span<const double> weight = {};
};

/// Hands a whole catalogue to `visit`, in parts. With `positions_only`, ra and dec are enough.
using Catalogue =
    std::function<void(bool positions_only, const std::function<void(const Galaxies&)>& visit)>;

/// A catalogue on a gnomonic (TAN) grid, with east to the left.
struct BinnedShear {
  /// Weighted means, which are NaN in empty pixels.
  Shear shear;
  /// Of each component, from the scatter of galaxies within pixels.
  Array noise_var;
  Array counts;
  /// In radians.
  double pixel_size = 0;
  /// The tangent point, in degrees and as 0-based pixel coordinates.
  double ra = 0;
  double dec = 0;
  double x = 0;
  double y = 0;
  Index galaxies = 0;
  /// Rows with NaN or no weight.
  Index skipped = 0;
};

/// Reads the catalogue twice, in constant memory. The default pixel, in radians, holds about ten
/// galaxies. Throws InputError if any lies over 10 degrees from the centre.
BinnedShear bin(const Catalogue& catalogue, std::optional<double> pixel_size = {},
                const Execution& execution = {});

}  // namespace skerry::lens
