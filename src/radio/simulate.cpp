#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <set>

#include "core/random.hpp"
#include "radio/chunk_stream.hpp"
#include "radio/gain_applier.hpp"
#include "radio/sky_axes.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

constexpr double turn = 2 * std::numbers::pi;
/// At noon on 1 January 2000, when J2000 positions need no precession: the time, the Earth's
/// rotation angle and its rate.
constexpr double epoch = 51544.5 * 86400;
constexpr double angle_at_epoch = turn * 0.7790572732640;
constexpr double spin = turn * 1.00273781191135448 / 86400;

void require_antennas(Index count) {
  if (count < 2 || count > 2047)
    throw InputError(fmt::format("an array has from 2 to 2047 antennas, not {}", count));
}

void check(const ObservingPlan& plan) {
  require_antennas(std::ssize(plan.antennas));
  if (plan.times < 1 || plan.times > 1e7 || plan.channels < 1 || plan.channels > 1e6)
    throw InputError("--times must be from 1 to 10^7, and --channels from 1 to 10^6");
  const double last = plan.frequency + plan.channel_width * static_cast<double>(plan.channels - 1);
  if (!(plan.frequency > 0 && last > 0 && last < 1e15) || plan.channel_width == 0)
    throw InputError("every channel needs a positive --frequency and a --channel-width");
  if (!(plan.integration >= 0.01 && plan.integration < 1e6))
    throw InputError("--integration must be from 0.01 to 10^6 seconds");
  if (!(std::abs(plan.phase_centre.dec) <= turn / 4) ||
      !std::isfinite(plan.phase_centre.ra + plan.hour_angle))
    throw InputError("--dec must be from -90 to 90 degrees, and --ra and --hour-angle finite");
  const std::set<Correlation> distinct(plan.correlations.begin(), plan.correlations.end());
  if (distinct.empty() || distinct.size() != plan.correlations.size() ||
      family_of(*distinct.begin()) != family_of(*distinct.rbegin()))
    throw InputError("--correlations must be distinct, and all linear, circular or Stokes");
}

class BlankSource final : public VisibilitySource {
 public:
  explicit BlankSource(const ObservingPlan& plan) {
    check(plan);
    observation_.phase_centre = plan.phase_centre;
    observation_.telescope = "SKERRY";
    observation_.object = "simulated";
    observation_.antennas = plan.antennas;
    const auto count = static_cast<std::int32_t>(plan.antennas.size());
    std::complex<double> meridian = 0;
    for (std::int32_t p = 0; p < count; ++p) {
      meridian += std::complex(plan.antennas[p].position[0], plan.antennas[p].position[1]);
      for (std::int32_t q = plan.autocorrelations ? p : p + 1; q < count; ++q)
        pairs_.push_back({p, q});
    }
    const double angle = plan.hour_angle + plan.phase_centre.ra - arg(meridian) - angle_at_epoch;
    const double middle = epoch + std::round(std::remainder(angle, turn) / spin);
    Window window = {0, {}, {}, plan.correlations};
    for (Index i = 0; i < plan.channels; ++i)
      window.frequencies.push_back(plan.frequency + static_cast<double>(i) * plan.channel_width);
    window.widths.assign(plan.channels, std::abs(plan.channel_width));
    for (Index i = 0; i < plan.times; ++i)
      window.times.push_back(middle +
                             plan.integration * static_cast<double>(2 * i + 1 - plan.times) / 2);
    window.row_counts.assign(plan.times, std::ssize(pairs_));
    observation_.windows = {window};
    observation_.count_rows();
  }

  const Observation& observation() const override { return observation_; }
  void rewind() override { done_ = 0; }

  bool read(Chunk& chunk) override {
    const Window& window = observation_.windows[0];
    const Index rows = std::min(chunk_rows(window.row_size()), window.rows() - done_);
    if (rows == 0) return false;
    chunk.window = 0;
    chunk.first = done_;
    chunk.resize(rows, window.row_size());
    std::ranges::fill(chunk.values, 0);
    std::ranges::fill(chunk.weights, 1);
    Axes axes = {};
    for (Index row = 0; row < rows; ++row, ++done_) {
      const double time = window.times[done_ / std::ssize(pairs_)];
      if (row == 0 || time != chunk.times[row - 1]) {
        const Direction centre = observation_.phase_centre;
        axes = axes_at({centre.ra - angle_at_epoch - spin * (time - epoch), centre.dec});
      }
      const auto pair = pairs_[done_ % std::ssize(pairs_)];
      const Vector &p = observation_.antennas[pair[0]].position,
                   &q = observation_.antennas[pair[1]].position;
      chunk.times[row] = time;
      chunk.antennas[row] = pair;
      chunk.uvw[row] = in_axes(axes, {p[0] - q[0], p[1] - q[1], p[2] - q[2]});
    }
    return true;
  }

 private:
  Observation observation_;
  std::vector<std::array<std::int32_t, 2>> pairs_;
  Index done_ = 0;
};

void add_noise(Chunk& chunk, const PredictionOptions& options) {
  constexpr Index block = 512;
  alignas(64) float normals[2 * block];
  NormalStream stream({options.seed, 0x6e6f697365, chunk.window}, chunk.first);
  const auto size = static_cast<float>(options.noise);
  for (Index first = 0; first < std::ssize(chunk.values); first += block) {
    stream.fill(normals, 2 * block);
    for (Index i = 0; i < std::min(block, std::ssize(chunk.values) - first); ++i)
      chunk.values[first + i] += size * Complex(normals[2 * i], normals[2 * i + 1]);
  }
  for (float& weight : chunk.weights) weight = weight > 0 ? 1 / (size * size) : 0;
}

}  // namespace

std::vector<Antenna> spiral_layout(Index antennas, double extent) {
  require_antennas(antennas);
  if (!(extent > 0 && extent < 1e7)) throw InputError("--extent must be from 0 to 10^7 metres");
  const Axes site = axes_at({turn / 16, -turn / 12});
  constexpr double earth_radius = 6.373e6;
  std::vector<Antenna> layout(antennas);
  for (Index i = 0; i < antennas; ++i) {
    const auto number = static_cast<double>(i);
    const std::complex<double> place =
        std::polar(extent / 2 * std::pow((number + 1) / static_cast<double>(antennas), 1.5),
                   number * turn * std::numbers::phi);
    layout[i] = {fmt::format("S{:02}", i), {}, 13.5};
    for (int k = 0; k < 3; ++k) {
      layout[i].position[k] =
          place.real() * site[0][k] + place.imag() * site[1][k] + earth_radius * site[2][k];
    }
  }
  return layout;
}

std::unique_ptr<VisibilitySource> blank_source(const ObservingPlan& plan) {
  return std::make_unique<BlankSource>(plan);
}

void predict(VisibilitySource& source, const Model& model, VisibilitySink& sink,
             const PredictionOptions& options, const Execution& execution) {
  if (options.noise != 0 && !(options.noise > 1e-15 && options.noise < 1e15))
    throw InputError(
        fmt::format("--noise must be 0, or from 1e-15 to 1e15, not {}", options.noise));
  Team team(execution.threads);
  std::vector<GainApplier> appliers;
  if (options.gains)
    appliers.assign(team.size(), GainApplier(*options.gains, source.observation(), model));
  const auto work = [&](Piece& piece, int worker) {
    if (options.gains) appliers[worker].corrupt(piece);
    std::ranges::fill(piece.chunk.values, 0);
    for (const Values& values : piece.models)
      std::ranges::transform(piece.chunk.values, values, piece.chunk.values.begin(), std::plus());
    if (options.noise > 0) add_noise(piece.chunk, options);
    piece.chunk.drop_invalid();
  };
  ChunkStream(source, model, team, execution, "predicting").run(work, [&](Piece& piece) {
    sink.write(piece.chunk);
    return true;
  });
}

}  // namespace skerry::radio
