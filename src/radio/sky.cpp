#include "skerry/sky.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/gpu.hpp"
#include "core/grid.hpp"
#include "radio/kernels/rows.hpp"
#include "radio/sky_axes.hpp"
#include "skerry/error.hpp"
#include "skerry/gridder.hpp"

namespace skerry::radio {
namespace {

/// How much of Stokes I, Q, U and V each correlation holds.
constexpr Jones stokes_shares[] = {{1, 0, 0, 1},
                                   {0, 1, Complex(0, 1), 0},
                                   {0, 1, Complex(0, -1), 0},
                                   {1, 0, 0, -1},
                                   {1, 1, 0, 0},
                                   {0, 0, 1, Complex(0, 1)},
                                   {0, 0, 1, Complex(0, -1)},
                                   {1, -1, 0, 0},
                                   {1, 0, 0, 0},
                                   {0, 1, 0, 0},
                                   {0, 0, 1, 0},
                                   {0, 0, 0, 1}};

std::array<double, 4> flux_at(const Component& component, double frequency) {
  std::array<double, 4> flux = component.flux;
  if (component.spectrum.empty()) return flux;
  const double ratio = frequency / component.reference_frequency;
  const double x = component.logarithmic ? std::log10(ratio) : ratio - 1;
  double series = 0;
  for (Index i = std::ssize(component.spectrum) - 1; i >= 0; --i)
    series = (series + component.spectrum[i]) * x;
  if (!component.logarithmic) flux[0] += series;
  for (double& part : flux) part *= component.logarithmic ? std::pow(10, series) : 1;
  return flux;
}

void check(const Component& component) {
  double sum = component.position.ra + component.orientation + component.major + component.minor;
  for (const double part : component.flux) sum += part;
  for (const double term : component.spectrum) sum += term;
  if (!std::isfinite(sum) || component.major < 0 || component.minor < 0 ||
      !(std::abs(component.position.dec) <= std::numbers::pi / 2))
    throw InputError("a source has a position, flux or size that is not valid");
  if (!component.spectrum.empty() && !(component.reference_frequency > 0))
    throw InputError("a source has a spectral index but no reference frequency");
}

/// A component in the axes of uvw, scaled so that products with uvw are in seconds.
struct Placed {
  Vector offset, major, minor;
};

class SkyPredictor final : public Predictor {
 public:
  SkyPredictor(std::string name, Sky sky, const Observation& observation, double accuracy,
               Execution execution)
      : Predictor({std::move(name), sky.centre().value_or(observation.phase_centre)}),
        sky_(std::move(sky)),
        centre_(observation.phase_centre),
        windows_(observation.windows),
        accuracy_(accuracy),
        execution_(std::move(execution)) {
    for (const Component& component : sky_.components) {
      check(component);
      const Axes axes = relative_axes(component.position, centre_);
      const double sine = std::sin(component.orientation), cosine = std::cos(component.orientation);
      const double scale = std::numbers::pi / (2 * std::sqrt(std::numbers::ln2) * speed_of_light);
      Placed& placed = placed_.emplace_back();
      for (int i = 0; i < 3; ++i) {
        placed.offset[i] = (axes[2][i] - (i == 2 ? 1 : 0)) / speed_of_light;
        placed.major[i] = scale * component.major * (sine * axes[0][i] + cosine * axes[1][i]);
        placed.minor[i] = scale * component.minor * (cosine * axes[0][i] - sine * axes[1][i]);
      }
      for (int i = 1; i < 4; ++i) {
        if (component.flux[i] != 0) stokes_ = 4;
      }
    }
  }

  /// Each call transforms the images anew.
  Index batch() const override { return sky_.images.empty() ? 1 : 64; }

  void predict(std::span<const Chunk* const> chunks,
               std::span<Values* const> values) const override {
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      std::ranges::fill(*values[i], 0);
      if (!placed_.empty()) add_components(*chunks[i], *values[i]);
    }
    for (const SkyImage& image : sky_.images) {
      for (Index window = 0; window < std::ssize(windows_); ++window)
        add_image(image, window, chunks, values);
    }
  }

 private:
  void add_components(const Chunk& chunk, Values& values) const {
    const RowKernels& kernels = RowKernels::get();
    const Window& window = windows_[chunk.window];
    const Index channels = window.channels(), hands = std::ssize(window.correlations);
    const Index rows = round_up(chunk.rows(), lanes);
    // By Stokes parameter, channel, part and row.
    std::vector<float> sums(stokes_ * channels * 2 * rows), spreads(rows), fringes(2 * rows);
    std::vector<double> delays(rows);
    for (std::size_t index = 0; index < placed_.size(); ++index) {
      const Placed& placed = placed_[index];
      const Component& component = sky_.components[index];
      const bool extended = component.major + component.minor > 0;
      for (Index row = 0; row < chunk.rows(); ++row) {
        const Vector& uvw = chunk.uvw[row];
        delays[row] = dot(uvw, placed.offset);
        if (extended)
          spreads[row] = std::pow(dot(uvw, placed.major), 2) + std::pow(dot(uvw, placed.minor), 2);
      }
      for (Index channel = 0; channel < channels; ++channel) {
        const double frequency = window.frequencies[channel];
        kernels.fringes(delays.data(), extended ? spreads.data() : nullptr, rows, frequency,
                        fringes.data());
        const std::array<double, 4> flux = flux_at(component, frequency);
        for (Index stokes = 0; stokes < stokes_; ++stokes) {
          if (flux[stokes] == 0) continue;
          kernels.add_scaled(fringes.data(), flux[stokes], 2 * rows,
                             &sums[(stokes * channels + channel) * 2 * rows]);
        }
      }
    }
    for (Index first = 0; first < chunk.rows(); first += lanes) {
      const Index end = std::min(first + lanes, chunk.rows());
      for (Index i = 0; i < hands * stokes_; ++i) {
        const Index hand = i % hands, stokes = i / hands;
        const Complex share = stokes_shares[static_cast<int>(window.correlations[hand])][stokes];
        for (Index channel = 0; channel < channels && share != 0.0F; ++channel) {
          const float* sum = &sums[(stokes * channels + channel) * 2 * rows];
          for (Index row = first; row < end; ++row)
            values[(row * channels + channel) * hands + hand] +=
                times(share, {sum[row], sum[rows + row]});
        }
      }
    }
  }

  /// The image has axes of its own, so uvw is turned into them and the phase moved to its centre.
  void add_image(const SkyImage& image, Index number, std::span<const Chunk* const> chunks,
                 std::span<Values* const> values) const {
    const Window& window = windows_[number];
    std::vector<Index> channels;
    std::vector<double> frequencies;
    for (Index channel = 0; channel < window.channels(); ++channel) {
      const double frequency = window.frequencies[channel];
      if (frequency < image.band[0] || frequency >= image.band[1]) continue;
      channels.push_back(channel);
      frequencies.push_back(frequency);
    }
    const Axes axes = relative_axes(image.centre.value_or(centre_), centre_);
    std::vector<Vector> turned;
    for (const Chunk* chunk : chunks) {
      for (Index row = 0; row < chunk->rows() && chunk->window == number; ++row)
        turned.push_back(in_axes(axes, chunk->uvw[row]));
    }
    if (turned.empty() || channels.empty()) return;
    const Values degridded = degrid(image, turned, frequencies);
    const Index hands = std::ssize(window.correlations);
    std::size_t done = 0;
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      for (Index row = 0; row < chunks[i]->rows() && chunks[i]->window == number; ++row, ++done) {
        const double shift = 2 * std::numbers::pi * (turned[done][2] - chunks[i]->uvw[row][2]);
        for (std::size_t j = 0; j < channels.size(); ++j) {
          Complex value = degridded[done * channels.size() + j];
          const double phase = shift * frequencies[j] / speed_of_light;
          if (std::abs(phase) > 1e-7) value *= Complex(std::polar(1.0, phase));
          Complex* cell = &(*values[i])[(row * window.channels() + channels[j]) * hands];
          for (Index hand = 0; hand < hands; ++hand) {
            const Jones& shares = stokes_shares[static_cast<int>(window.correlations[hand])];
            cell[hand] += times(shares[slot_of(image.stokes)], value);
          }
        }
      }
    }
  }

  Values degrid(const SkyImage& image, std::span<const Vector> uvw,
                std::span<const double> frequencies) const {
    const auto in_precision = [&]<class T>(T) {
      const ImageGrid grid = {image.values.shape()[1], image.values.shape()[0], image.cell};
      std::vector<std::complex<T>> values(uvw.size() * frequencies.size());
      Gridder<T>(uvw, frequencies, grid, {accuracy_}, execution_).degrid(image.values, values);
      return values;
    };
    if (accuracy_ >= 1e-5) return in_precision(float());
    const auto wide = in_precision(double());
    return {wide.begin(), wide.end()};
  }

  Sky sky_;
  Direction centre_;
  std::vector<Window> windows_;
  double accuracy_;
  Execution execution_;
  std::vector<Placed> placed_;
  Index stokes_ = 1;
};

}  // namespace

std::optional<Direction> Sky::centre() const {
  Vector sum = {};
  const auto add = [&](Direction position, double weight) {
    for (int i = 0; i < 3; ++i) sum[i] += weight * axes_at(position)[2][i];
  };
  for (const Component& component : components)
    add(component.position, std::abs(component.flux[0]) + 1e-30);
  for (const SkyImage& image : images) {
    if (image.centre) add(*image.centre, 1);
  }
  if (!(dot(sum, sum) > 0)) return std::nullopt;
  return Direction{std::atan2(-sum[1], -sum[0]) + std::numbers::pi,
                   std::atan2(sum[2], std::hypot(sum[0], sum[1]))};
}

std::shared_ptr<const Predictor> sky_predictor(std::string name, Sky sky,
                                               const Observation& observation, double accuracy,
                                               int threads, Device device) {
  const Execution execution = {.threads = threads, .device = device};
  if (!sky.components.empty()) require_cpu(execution, "a sky model that is not an image");
  Gpu::of(execution);
  for (const SkyImage& image : sky.images) {
    if (image.values.shape().size() != 2) {
      throw InputError(fmt::format("a sky image has two axes, not the shape {}",
                                   to_string(image.values.shape())));
    }
  }
  return std::make_shared<SkyPredictor>(std::move(name), std::move(sky), observation, accuracy,
                                        execution);
}

}  // namespace skerry::radio
