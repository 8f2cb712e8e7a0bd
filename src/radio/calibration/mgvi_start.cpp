#include "radio/calibration/mgvi_start.hpp"

#include <algorithm>
#include <map>
#include <numbers>
#include <numeric>

#include "radio/calibration/mgvi_turns.hpp"
#include "radio/jones.hpp"

namespace skerry::radio {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// Solutions on boxes of cells.
struct Level {
  /// A box's sides, as powers of 2.
  std::array<int, 2> sides = {};
  std::vector<Cell> boxes = {};
  std::vector<Solution> solutions = {};
  double noise = 0;
  /// The median over all gains.
  double snr = 0;

  void solve(std::span<const Cell> cells, const SumLayout& layout, Team& team) {
    constexpr Index enough_sweeps = 24;
    solve_cells(cells, layout, false, enough_sweeps, team, solutions);
    Misfit total;
    std::vector<float> errors;
    for (const Solution& solution : solutions) {
      total += solution.misfit;
      for (std::size_t i = 0; i < solution.gains.size(); ++i) {
        if (!is_flagged(solution.gains[i])) errors.push_back(solution.relative_errors[i]);
      }
    }
    if (errors.empty()) return;
    // Less noise than this would be lost in the rounding of the gradient.
    noise = std::max(total.noise(), 1e-6 * total.data / total.count);
    const auto median = errors.begin() + std::ssize(errors) / 2;
    std::ranges::nth_element(errors, median);
    snr = 1 / (*median * std::sqrt(noise));
  }
};

std::vector<Cell> doubled(std::span<const Cell> cells, int axis) {
  std::map<std::pair<Index, Index>, std::size_t> places;
  std::vector<Cell> boxes;
  for (const Cell& cell : cells) {
    const std::pair place(cell.time >> (1 - axis), cell.column >> axis);
    const auto [found, is_new] = places.try_emplace(place, boxes.size());
    if (is_new) {
      boxes.push_back({place.first, place.second, cell.sums});
    } else {
      Floats& sums = boxes[found->second].sums;
      std::ranges::transform(sums, cell.sums, sums.begin(), std::plus());
    }
  }
  return boxes;
}

Level clear_level(std::span<const Cell> cells, const GainGrid& grid, Team& team) {
  // A fit to noise alone seems to have a ratio near 3.
  constexpr double clear = 6, faint = 4;
  const SumLayout layout = {grid.antennas, 1, grid.hands};
  Level level;
  level.solve(cells, layout, team);
  Level best = level;
  while (level.snr < clear) {
    std::optional<Level> next;
    for (const int axis : {0, 1}) {
      if (Index{1} << level.sides[axis] >= (axis == 0 ? grid.times : grid.frequencies)) continue;
      Level wider = {level.sides, doubled(level.boxes.empty() ? cells : level.boxes, axis)};
      ++wider.sides[axis];
      wider.solve(wider.boxes, layout, team);
      if (!next || wider.snr > next->snr) next = std::move(wider);
    }
    if (!next) break;
    // Doubling gains a factor of 1.4, unless the phases move too far in the longer box.
    if (level.snr > faint && next->snr < 1.3 * level.snr) break;
    level = std::move(*next);
    if (level.snr > best.snr) best = {level.sides, {}, level.solutions, level.noise, level.snr};
  }
  return best;
}

/// One hand's gains on the boxes, by time, frequency and antenna.
class Boxes {
 public:
  Boxes(const Level& level, const GainGrid& grid, Index hand)
      : times_(((grid.times - 1) >> level.sides[0]) + 1),
        frequencies_(((grid.frequencies - 1) >> level.sides[1]) + 1),
        antennas_(grid.antennas),
        gains_(times_ * frequencies_ * antennas_),
        squares_(antennas_),
        counts_(antennas_) {
    for (const Solution& solution : level.solutions) {
      for (Index p = 0; p < antennas_; ++p) {
        const Index i = p * grid.hands + hand;
        if (is_flagged(solution.gains[i])) continue;
        const double square = 1 / (level.noise * std::pow(solution.relative_errors[i], 2));
        squares_[p] += square;
        ++counts_[p];
        if (square > 6) at(solution.time, solution.column, p) = solution.gains[i];
      }
    }
    align();
  }

  double score(Index p, double min_snr) const {
    if (!shows_signal(squares_[p], counts_[p], min_snr)) return 0;
    return counts_[p] + 0.01 * std::log1p(squares_[p]);
  }

  /// An antenna's log-gain in every box. A box with no clear gain takes a neighbour's.
  Track unwrapped(Index p) {
    std::vector<std::complex<double>> logs(times_ * frequencies_, NAN);
    std::vector<bool> seen(times_);
    const auto row = [&](Index time) {
      return std::span(logs).subspan(time * frequencies_, frequencies_);
    };
    Index last = -1;
    for (Index time = 0; time < times_; ++time) {
      const auto now = row(time);
      double shift = 0, count = 0;
      std::optional<double> previous;
      for (Index column = 0; column < frequencies_; ++column) {
        if (at(time, column, p) == 0.0F) continue;
        now[column] = std::log(std::complex<double>(at(time, column, p)));
        if (previous)
          now[column].imag(*previous + std::remainder(now[column].imag() - *previous, turn));
        previous = now[column].imag();
        if (last >= 0) shift += row(last)[column].imag() - *previous;
        ++count;
      }
      if (count == 0) continue;
      for (auto& value : now) value += std::complex(0.0, turn * std::round(shift / count / turn));
      fill_gaps(now.data(), frequencies_, 1);
      last = time;
      seen[time] = true;
    }
    for (Index column = 0; column < frequencies_; ++column)
      fill_gaps(&logs[column], times_, frequencies_);
    return {std::move(logs), std::move(seen), std::vector<bool>(times_)};
  }

  Index place(Index time, Index column) const { return time * frequencies_ + column; }

 private:
  Complex& at(Index time, Index column, Index p) {
    return gains_[place(time, column) * antennas_ + p];
  }

  static void fill_gaps(std::complex<double>* values, Index count, Index step) {
    for (Index i = 1; i < count; ++i) {
      if (std::isnan(values[i * step].real())) values[i * step] = values[(i - 1) * step];
    }
    for (Index i = count - 2; i >= 0; --i) {
      if (std::isnan(values[i * step].real())) values[i * step] = values[(i + 1) * step];
    }
  }

  /// Gives each box the common phase that best matches the boxes before it.
  void align() {
    Values earlier(frequencies_ * antennas_), beside(antennas_);
    for (Index time = 0; time < times_; ++time) {
      for (Index column = 0; column < frequencies_; ++column) {
        Complex* above = &earlier[column * antennas_];
        Complex overlap = 0, sideways = 0;
        for (Index p = 0; p < antennas_; ++p) {
          const Complex gain = at(time, column, p);
          overlap += conj(gain) * above[p];
          sideways += conj(gain) * beside[p];
        }
        if (overlap == 0.0F) {
          overlap = sideways;
        } else if (column > 0) {
          overlap += sideways;
        }
        const Complex rotation = std::polar(1.0F, arg(overlap));
        for (Index p = 0; p < antennas_; ++p) {
          if (at(time, column, p) != 0.0F) above[p] = beside[p] = at(time, column, p) *= rotation;
        }
      }
    }
  }

  Index times_, frequencies_, antennas_;
  /// 0 where it is not clear.
  Values gains_;
  std::vector<double> squares_, counts_;
};

/// The mean time of each box.
std::vector<double> box_times(std::span<const double> times, int side) {
  std::vector<double> means;
  for (std::size_t first = 0; first < times.size(); first += std::size_t{1} << side) {
    const auto box = times.subspan(first, std::min(std::size_t{1} << side, times.size() - first));
    means.push_back(std::reduce(box.begin(), box.end()) / static_cast<double>(box.size()));
  }
  return means;
}

}  // namespace

MgviStart find_start(std::span<const Cell> cells, const GainGrid& grid,
                     std::span<const double> times, double min_snr, Team& team) {
  const Level level = clear_level(cells, grid, team);
  const Index width = grid.columns();
  MgviStart start = {{Floats(grid.cells() * width), Floats(grid.cells() * width)},
                     1,
                     level.noise,
                     std::vector<double>(width)};
  constexpr double above_noise = 3.5;
  if (!(level.snr > above_noise)) return start;
  start.seen = start.unsure = std::vector<bool>(grid.times * width);
  double sum = 0, count = 0;
  for (Index hand = 0; hand < grid.hands; ++hand) {
    Boxes boxes(level, grid, hand);
    std::vector<Track> tracks;
    for (Index p = 0; p < grid.antennas; ++p) {
      Track& track = tracks.emplace_back(boxes.unwrapped(p));
      double& score = start.scores[hand * grid.pitch() + p];
      score = std::isnan(track.logs[0].real()) ? 0 : boxes.score(p, min_snr);
      if (score == 0) track.seen.assign(track.seen.size(), false);
    }
    const auto across = static_cast<double>(boxes.place(1, 0));
    count_turns(tracks, box_times(times, level.sides[0]), 1 / (level.snr * level.snr * across));
    for (Index p = 0; p < grid.antennas; ++p) {
      const auto& [logs, seen, unsure] = tracks[p];
      const Index column = hand * grid.pitch() + p;
      for (Index time = 0; time < grid.times; ++time) {
        start.seen[time * width + column] = seen[time >> level.sides[0]];
        start.unsure[time * width + column] = unsure[time >> level.sides[0]];
      }
      for (Index cell = 0; cell < grid.cells() && start.scores[column] > 0; ++cell) {
        const auto value = logs[boxes.place(cell / grid.frequencies >> level.sides[0],
                                            cell % grid.frequencies >> level.sides[1])];
        start.fields[amplitudes][cell * width + column] = static_cast<float>(value.real());
        start.fields[phases][cell * width + column] = static_cast<float>(value.imag());
        sum += value.real();
        ++count;
      }
    }
  }
  if (count == 0) return start;
  start.level = std::exp(sum / count);
  for (Index i = 0; i < grid.cells() * width; ++i) {
    if (start.scores[i % width] > 0) start.fields[amplitudes][i] -= static_cast<float>(sum / count);
  }
  return start;
}

}  // namespace skerry::radio
