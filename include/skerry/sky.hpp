#pragma once

#include <limits>
#include <optional>

#include "skerry/execution.hpp"
#include "skerry/visibilities.hpp"

/// Sky models, and the visibilities that they give. No primary beam or feed rotation is applied.
namespace skerry::radio {

/// A point source, or a Gaussian.
struct Component {
  Direction position;
  /// I, Q, U and V in Jy, at the reference frequency.
  std::array<double, 4> flux = {};
  /// With x = frequency / reference: flux x^(c0 + c1 log10 x + ...) if `logarithmic`, and else
  /// I + c0 (x - 1) + c1 (x - 1)^2 + ...
  std::vector<double> spectrum = {};
  bool logarithmic = true;
  double reference_frequency = 0;
  /// Full widths at half maximum, and the major axis's angle from north through east, in radians.
  double major = 0;
  double minor = 0;
  double orientation = 0;
};

/// Jy/pixel, laid out as an `ImageGrid` is.
struct SkyImage {
  Array values;
  double cell = 0;
  /// The default is the phase centre.
  std::optional<Direction> centre = {};
  Correlation stokes = Correlation::i;
  /// It holds from the first frequency up to the second.
  std::array<double, 2> band = {0, std::numeric_limits<double>::infinity()};
};

struct Sky {
  std::vector<Component> components = {};
  std::vector<SkyImage> images = {};

  /// The flux-weighted mean position, unless nothing has one.
  std::optional<Direction> centre() const;
};

using Values = std::vector<std::complex<float>>;

/// A part of the sky that has gains of its own.
struct Patch {
  std::string name;
  Direction position = {};
};

/// The visibilities that one patch would give to perfect antennas.
class Predictor {
 public:
  explicit Predictor(Patch patch) : patch_(std::move(patch)) {}
  virtual ~Predictor() = default;
  const Patch& patch() const { return patch_; }
  /// How many chunks it should be given at once. If that is 1, several threads may call it.
  virtual Index batch() const { return 1; }
  /// Fills each of `values` as the chunk's own are laid out.
  virtual void predict(std::span<const Chunk* const> chunks,
                       std::span<Values* const> values) const = 0;

 private:
  Patch patch_;
};
/// One predictor for each direction.
using Model = std::vector<std::shared_ptr<const Predictor>>;

/// Components are summed directly, and images degridded to the relative error `accuracy`.
/// A GPU takes only images.
std::shared_ptr<const Predictor> sky_predictor(std::string name, Sky sky,
                                               const Observation& observation,
                                               double accuracy = 1e-4, int threads = 0,
                                               Device device = Device::cpu);

struct ObservingPlan {
  std::vector<Antenna> antennas;
  Direction phase_centre = {};
  Index times = 60;
  /// Seconds from one time to the next.
  double integration = 60;
  /// At the middle time, in radians.
  double hour_angle = 0;
  Index channels = 8;
  /// Of the first channel, in Hz.
  double frequency = 1.4e9;
  double channel_width = 1e6;
  std::vector<Correlation> correlations = {Correlation::xx, Correlation::xy, Correlation::yx,
                                           Correlation::yy};
  bool autocorrelations = false;
};

/// A spiral of antennas, `extent` metres across and densest at its centre, at latitude -30°.
std::vector<Antenna> spiral_layout(Index antennas, double extent);

/// The rows of that observation, with values of 0 and weights of 1. uvw points from a row's second
/// antenna to its first.
std::unique_ptr<VisibilitySource> blank_source(const ObservingPlan& plan);

struct Gains;

struct PredictionOptions {
  /// They corrupt the model. They have one direction, or the model's.
  const Gains* gains = nullptr;
  /// The standard deviation of each real and imaginary part, in Jy. Weights become 1 / noise².
  double noise = 0;
  std::uint64_t seed = 0;
};

/// Gives the sink the source's rows with the model's values. It does not finish the sink.
void predict(VisibilitySource& source, const Model& model, VisibilitySink& sink,
             const PredictionOptions& options = {}, const Execution& execution = {});

}  // namespace skerry::radio
