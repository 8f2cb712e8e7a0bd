#include "radio/calibration/mgvi_slips.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "radio/calibration/phase_tracker.hpp"

namespace skerry::radio {
namespace {

constexpr double turn = 2 * std::numbers::pi;
using Series = PhaseTracker::Series;

/// Noise often reaches the first of these numbers of deviations somewhere, and rarely the second.
constexpr double suspicious = 4, certain = 5.5;

/// By how many deviations a sum of pulls misses its mean; 0 if the miss is small beside that mean.
double surprise(std::complex<double> pull, double weight) {
  if (weight < 1) return 0;
  const double deviation = std::sqrt(weight), sideways = std::abs(pull.imag());
  if (sideways > 0.6 * std::max(weight, pull.real())) return abs(pull - weight) / deviation;
  // A clear pull the right way shows only that the amplitude is too high.
  const bool is_short = pull.real() < std::min(0.3 * weight, suspicious * deviation);
  return is_short ? (weight - pull.real()) / deviation : 0;
}

class SlipFinder {
 public:
  SlipFinder(std::span<const PhaseEvidence> evidence, const GainGrid& grid)
      : slips{Floats(evidence.size()), std::vector<char>(evidence.size())},
        evidence_(evidence),
        grid_(grid) {}

  /// A column's mean phase and total pull in some of the frequencies.
  Series series_of(Index column, Range frequencies) const {
    Series series(grid_.times);
    const auto count = static_cast<double>(frequencies.end - frequencies.begin);
    for_places(column, {0, grid_.times}, frequencies, [&](Index time, Index place) {
      series[time].phase += evidence_[place].phase / count;
      series[time].pull += evidence_[place].pull;
    });
    return series;
  }

  /// One frequency's evidence, with its neighbours' in so far as their phases keep step with it.
  Series series_near(Index column, Index frequency) const {
    Series series = series_of(column, {frequency, frequency + 1});
    for (const Index other : {frequency - 1, frequency + 1}) {
      const Series beside = series_of(column, {other, other + 1});
      const auto offset = [&](Index time) {
        return std::polar(1.0, beside[time].phase - series[time].phase);
      };
      std::complex<double> coherence = 0;
      for (Index time = 0; time < grid_.times; ++time)
        coherence += conj(offset(time)) / static_cast<double>(grid_.times);
      for (Index time = 0; time < grid_.times; ++time)
        series[time].pull += beside[time].pull * offset(time) * coherence;
    }
    return series;
  }

  /// Takes a track's angles, and its doubts. Returns whether it moves a phase.
  bool follow(const std::vector<PhaseTracker::Step>& steps, Index column, Range frequencies) {
    bool moves = false;
    for_places(column, {0, std::ssize(steps)}, frequencies, [&](Index time, Index place) {
      slips.angles[place] = static_cast<float>(steps[time].angle);
      moves = moves || steps[time].angle != 0;
      if (steps[time].is_doubtful || std::cos(steps[time].angle) < 0.9) slips.doubts[place] = 1;
    });
    return moves;
  }

  void doubt(Index column, Range times, Range frequencies) {
    for_places(column, times, frequencies, [&](Index, Index place) { slips.doubts[place] = 1; });
  }

  /// Tests overlapping boxes of every shape, and doubts those that fail, with their surroundings.
  /// Returns whether any is suspicious.
  bool find_contradictions(Index column) {
    const Index pitch = grid_.frequencies + 1;
    // The sums over all earlier times and frequencies.
    Series sums((grid_.times + 1) * pitch);
    for (Index time = 0; time < grid_.times; ++time) {
      PhaseEvidence row;
      for (Index i = 0; i < grid_.frequencies; ++i) {
        const PhaseEvidence &own = evidence_[place_of(time, i, column)],
                            &above = sums[time * pitch + i + 1];
        row = {0, row.pull + own.pull, row.weight + own.weight};
        sums[(time + 1) * pitch + i + 1] = {0, above.pull + row.pull, above.weight + row.weight};
      }
    }
    bool found = false;
    const auto test = [&](Index time, Index length, Index first, Index width) {
      const auto sum = [&](auto member) {
        const Index corner = time * pitch + first, below = corner + length * pitch;
        return sums[below + width].*member - sums[below].*member - sums[corner + width].*member +
               sums[corner].*member;
      };
      const double size = surprise(sum(&PhaseEvidence::pull), sum(&PhaseEvidence::weight));
      found = found || size > suspicious;
      if (size < certain) return;
      const Index before = 1 + length / 2, beside = 1 + width / 2;
      doubt(column, {time - before, time + length + before},
            {first - beside, first + width + beside});
    };
    for (Index length = 1; length <= grid_.times; length *= 2) {
      for (Index width = 1; width <= grid_.frequencies; width *= 2) {
        for (Index time = 0; time + length <= grid_.times; time += 1 + length / 4) {
          for (Index first = 0; first + width <= grid_.frequencies; first += 1 + width / 4)
            test(time, length, first, width);
        }
      }
    }
    return found;
  }

  /// Gives each frequency the number of turns that brings it nearest to the one before.
  void align_frequencies(Index column) {
    const auto phase = [&](Index place) { return evidence_[place].phase + slips.angles[place]; };
    for (Index i = 1; i < grid_.frequencies; ++i) {
      double jump = 0;
      for_places(column, {0, grid_.times}, {i, i + 1}, [&](Index, Index place) {
        jump += (phase(place) - phase(place - grid_.columns())) / static_cast<double>(grid_.times);
      });
      for_places(column, {0, grid_.times}, {i, i + 1}, [&](Index, Index place) {
        slips.angles[place] -= static_cast<float>(turn * std::round(jump / turn));
      });
    }
  }

  /// Each gain was judged as if the others were right, which is void where many are in doubt.
  void doubt_crowds() {
    const std::vector<char> own = slips.doubts;
    for (Index first = 0; first < std::ssize(own); first += grid_.pitch()) {
      Index present = 0, doubted = 0;
      for (Index place = first; place < first + grid_.antennas; ++place) {
        present += evidence_[place].weight > 0 ? 1 : 0;
        doubted += evidence_[place].weight > 0 ? own[place] : 0;
      }
      if (3 * doubted > present) std::fill_n(&slips.doubts[first], grid_.antennas, 1);
    }
  }

  Slips slips;

 private:
  Index place_of(Index time, Index frequency, Index column) const {
    return (time * grid_.frequencies + frequency) * grid_.columns() + column;
  }

  /// Calls visit(time, place in a field) on what lies within the grid.
  template <class Visit>
  void for_places(Index column, Range times, Range frequencies, const Visit& visit) const {
    for (Index time = std::max<Index>(times.begin, 0); time < std::min(times.end, grid_.times);
         ++time) {
      for (Index i = std::max<Index>(frequencies.begin, 0);
           i < std::min(frequencies.end, grid_.frequencies); ++i)
        visit(time, place_of(time, i, column));
    }
  }

  std::span<const PhaseEvidence> evidence_;
  GainGrid grid_;
};

}  // namespace

Slips find_slips(std::span<const PhaseEvidence> evidence, const GainGrid& grid,
                 std::span<const double> times, Team& team) {
  SlipFinder finder(evidence, grid);
  const Range band = {0, grid.frequencies};
  std::vector<Series> series(grid.columns());
  for (Index column = 0; column < grid.columns(); ++column)
    series[column] = finder.series_of(column, band);
  const PhaseTracker tracker(series, times);
  team.for_each(grid.columns(), [&](Index column, int) {
    const bool moves = finder.follow(tracker.track(series[column]), column, band);
    if (!finder.find_contradictions(column) || moves || grid.frequencies == 1) return;
    // A part of the band may have slipped.
    for (Index i = 0; i < grid.frequencies; ++i)
      finder.follow(tracker.track(finder.series_near(column, i)), column, {i, i + 1});
    finder.align_frequencies(column);
  });
  finder.doubt_crowds();
  if (std::ranges::count(finder.slips.angles, 0.0F) == std::ssize(evidence))
    finder.slips.angles.clear();
  return std::move(finder.slips);
}

}  // namespace skerry::radio
