#pragma once

#include "skerry/sky.hpp"

namespace skerry::radio {

/// The gains G that corrupt a row of antennas p and q: V = sum over directions of G_p X G_qᴴ.
struct Gains {
  /// The first and last time or frequency that a solution stands for.
  using Span = std::array<double, 2>;

  /// Ascending, in seconds from Modified Julian Date 0 and in Hz.
  std::vector<double> times = {};
  std::vector<double> frequencies = {};
  /// Each may be empty. `windows` has the `Window::id` of each frequency.
  std::vector<Span> time_spans = {};
  std::vector<Span> frequency_spans = {};
  std::vector<Index> windows = {};
  std::vector<Antenna> antennas = {};
  std::vector<Patch> directions = {};
  /// XX YY, or RR LL, for diagonal gains; XX XY YX YY, or RR RL LR LL; or I, for every hand.
  std::vector<Correlation> polarisations = {};
  /// By time, frequency, antenna, direction and polarisation. NaN is flagged.
  Values values = {};
  /// Standard deviations, laid out as the values are, or empty. Phases are in radians.
  std::vector<float> amplitude_errors = {};
  std::vector<float> phase_errors = {};

  Shape shape() const {
    return {std::ssize(times), std::ssize(frequencies), std::ssize(antennas),
            std::ssize(directions), std::ssize(polarisations)};
  }
  /// The place of a solution's first polarisation.
  Index place(Index time, Index frequency, Index antenna = 0, Index direction = 0) const {
    const Index cell = time * std::ssize(frequencies) + frequency;
    return ((cell * std::ssize(antennas) + antenna) * std::ssize(directions) + direction) *
           std::ssize(polarisations);
  }
  /// Throws InputError unless the parts fit together.
  void check() const;
};

enum class GainKind { phase, diagonal, full };
constexpr std::string_view gain_kind_names[] = {"phase", "diagonal", "full"};

/// Those that gains of that kind have for these data. Throws InputError if the data do not suit it.
std::vector<Correlation> polarisations_for(const Observation& observation, GainKind kind);

/// Flagged gains are passed over. `automatic` is linear, but data within a solution's own spans
/// take that solution, or its flag.
enum class Interpolation { automatic, linear, nearest };
constexpr std::string_view interpolation_names[] = {"auto", "linear", "nearest"};

struct ApplyOptions {
  /// Whose gains to divide out; none leaves the data uncorrected.
  std::optional<Index> direction = 0;
  /// If it is not empty, it is corrupted and subtracted first.
  Model subtract = {};
  Interpolation interpolation = Interpolation::automatic;
};

/// Gives the sink corrected values and their weights, without finishing it. Data whose gains are
/// flagged become NaN, with a weight of 0.
void apply(VisibilitySource& source, const Gains& gains, VisibilitySink& sink,
           const ApplyOptions& options = {}, const Execution& execution = {});

/// The source as the gains of one direction correct it. Both must outlive the result.
std::unique_ptr<VisibilitySource> corrected_source(VisibilitySource& source, const Gains& gains);

/// Of Gaussian processes for each antenna's log-amplitude and phase.
struct GainScales {
  /// Their standard deviations; that of the phase is in radians.
  std::optional<double> amplitude = {};
  std::optional<double> phase = {};
  /// Their correlation falls as exp(-(distance / scale)² / 2), in seconds and in Hz.
  std::optional<double> time = {};
  std::optional<double> frequency = {};

  bool given() const { return amplitude || phase || time || frequency; }
  void check() const;
};

/// Smooth gains for every time and channel. The default scales are 0.1, 0.5, a quarter of the
/// duration and half the band. Leakages are about as large as the amplitude's scale.
Gains random_gains(const Observation& observation, std::vector<Patch> directions, GainKind kind,
                   const GainScales& scales, std::uint64_t seed);

}  // namespace skerry::radio
