#include "radio/calibration/phase_tracker.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "radio/calibration/mgvi_scales.hpp"

namespace skerry::radio {
namespace {

constexpr double turn = 2 * std::numbers::pi;
/// A track's phase is one of `states` angles, and its rate is one of `rates` steps between them.
/// Rates go beyond half a turn, since smoothness can tell those from their aliases.
constexpr int states = 24;
constexpr int fastest = 17;
constexpr int rates = 2 * fastest + 1;
constexpr double state_angle = turn / states;
/// A track is plausible unless the log-odds against it are over this. It is far at that angle.
constexpr double clear_log_odds = 10;
constexpr double far = turn / 3;

using Scores = std::array<float, states>;
/// The log-probability of the best partial track, by rate and state.
using Table = std::array<Scores, rates>;

double distance(double angle) { return std::abs(std::remainder(angle, turn)); }
double angle_of(int rate) { return (rate - fastest) * state_angle; }
int state_after(int state, int rate) { return (state + rate - fastest + states) % states; }
/// Of two aliases, the slower wins.
float cost_of(int rate) { return static_cast<float>(0.05 * angle_of(rate) * angle_of(rate)); }
float top_of(const Scores& scores) { return std::ranges::max(scores); }

/// Lets the rate change, at a cost for each size of change. The best score becomes 0.
Table bent(const Table& table, std::span<const float> costs) {
  const float top = top_of(std::ranges::max(table, {}, top_of));
  const int reach = static_cast<int>(costs.size()) - 1;
  Table result;
  for (int rate = 0; rate < rates; ++rate) {
    Scores best;
    best.fill(-HUGE_VALF);
    for (int old = std::max(0, rate - reach); old < std::min(rates, rate + reach + 1); ++old) {
      const float cost = top + costs[std::abs(rate - old)];
      for (int state = 0; state < states; ++state) {
        const float score = table[old][state] - cost;
        best[state] = score > best[state] ? score : best[state];
      }
    }
    result[rate] = best;
  }
  return result;
}

Scores likelihoods(const PhaseEvidence& evidence) {
  const std::complex<double> step = std::polar(1.0, -state_angle);
  const double size = abs(evidence.pull);
  std::complex<double> pull = evidence.pull * std::polar(1.0, evidence.phase);
  Scores scores;
  for (int state = 0; state < states; ++state, pull *= step)
    scores[state] = static_cast<float>(pull.real() - size);
  return scores;
}

/// Whether its data alone rule out a far phase.
bool is_clear(const PhaseEvidence& evidence) {
  return evidence.pull.real() > std::abs(evidence.pull.imag()) + clear_log_odds / 1.5;
}

/// The fit is finer than a track, so it is kept wherever the two stay within a right angle.
void keep_partings(std::vector<PhaseTracker::Step>& steps) {
  const auto is_close = [](const auto& step) { return distance(step.angle) < turn / 12; };
  const auto is_apart = [](const auto& step) { return distance(step.angle) > turn / 4; };
  for (auto begin = steps.begin(), end = begin; begin != steps.end(); begin = end) {
    end = std::find_if(begin + 1, steps.end(), is_close);
    if (std::any_of(begin, end, is_apart)) continue;
    for (auto step = begin; step != end; ++step)
      step->angle = turn * std::round(step->angle / turn);
  }
}

}  // namespace

PhaseTracker::PhaseTracker(std::span<const Series> series, std::span<const double> times)
    : times_(times), step_(usual_step(times)) {
  double squares = 1e-9, changes = 1;
  for (const Series& one : series) {
    for (std::size_t i = 1; i < one.size(); ++i) {
      if (one[i].pull == 0.0 || times[i] - times[i - 1] > 1.5 * step_) continue;
      squares += std::pow(one[i].phase - one[i - 1].phase, 2);
      ++changes;
    }
  }
  // Phases move by a fraction of a radian in a block.
  length_ = static_cast<Index>(
      std::clamp(0.7 * std::sqrt(changes / squares), 1.0, static_cast<double>(times.size())));
  std::vector<double> bends = {0};
  for (const Series& one : series) {
    for (const Stretch& blocks : stretches_of(one)) {
      for (std::size_t i = 2; i < blocks.size(); ++i)
        bends.push_back(std::abs(blocks[i].phase - 2 * blocks[i - 1].phase + blocks[i - 2].phase));
    }
  }
  const auto median = bends.begin() + std::ssize(bends) / 2;
  std::ranges::nth_element(bends, median);
  // A normal deviation from the median size, but no finer than the states.
  bend_ = std::max(0.3, 1.5 * *median);
}

auto PhaseTracker::stretches_of(const Series& series) const -> std::vector<Stretch> {
  std::vector<Stretch> stretches;
  for (Index time = 0, last = -1; time < std::ssize(series); ++time) {
    if (series[time].pull == 0.0) continue;
    if (last < 0 || times_[time] - times_[last] > (static_cast<double>(length_) + 0.5) * step_)
      stretches.emplace_back();
    Stretch& blocks = stretches.back();
    if (blocks.empty() || time - blocks.back().times.begin >= length_) {
      if (!blocks.empty()) blocks.back().times.end = time;
      blocks.push_back({{}, {time, time}});
    }
    Block& block = blocks.back();
    block.times.end = time + 1;
    block.phase = series[(block.times.begin + time) / 2].phase;
    block.pull += series[time].pull;
    last = time;
  }
  return stretches;
}

// A sweep in each direction gives the score of the best track through every state of every block.
auto PhaseTracker::follow(const Stretch& blocks) const -> std::vector<Step> {
  const Index count = std::ssize(blocks);
  std::vector<float> costs;
  for (int change = 0; change < rates && (change - 1) * state_angle < 4 * bend_; ++change)
    costs.push_back(static_cast<float>(std::pow(change * state_angle / bend_, 2) / 2));
  // By the rate with which a track leaves the block.
  std::vector<Table> past(count);
  Table table;
  for (int rate = 0; rate < rates; ++rate) table[rate].fill(-10 * cost_of(rate));
  for (Index i = 0; i < count; ++i) {
    const Scores fits = likelihoods(blocks[i]);
    for (Scores& row : table) std::ranges::transform(row, fits, row.begin(), std::plus());
    past[i] = bent(table, costs);
    for (int rate = 0; rate < rates; ++rate) {
      for (int state = 0; state < states; ++state)
        table[rate][state_after(state, rate)] = past[i][rate][state] - cost_of(rate);
    }
  }

  std::vector<Step> steps(count);
  Table future = {};
  double phase = 0;
  for (Index i = count - 1; i >= 0; --i) {
    Scores through;
    for (int rate = 0; rate < rates; ++rate)
      std::ranges::transform(past[i][rate], future[rate], table[rate].begin(), std::plus());
    through = table[0];
    for (const Scores& row : table)
      std::ranges::transform(row, through, through.begin(), std::ranges::max);
    const auto best = std::ranges::max_element(through) - through.begin();
    const auto at_best = [&](const Scores& row) { return row[best]; };
    phase -=
        angle_of(static_cast<int>(std::ranges::max_element(table, {}, at_best) - table.begin()));
    phase += std::remainder(static_cast<double>(best) * state_angle - phase, turn);
    steps[i].angle = phase - blocks[i].phase;
    for (int state = 0; state < states; ++state) {
      if (through[state] < through[best] - clear_log_odds ||
          distance(state * state_angle - blocks[i].phase) < far)
        continue;
      // Such a track takes a few blocks to leave the fit, and to come back.
      for (Index near = std::max<Index>(0, i - 2); near < std::min(count, i + 3); ++near)
        steps[near].is_doubtful = true;
    }
    const Scores fits = likelihoods(blocks[i]);
    table = bent(future, costs);
    for (int rate = 0; rate < rates; ++rate) {
      for (int state = 0; state < states; ++state) {
        const int next = state_after(state, rate);
        future[rate][state] = table[rate][next] + fits[next] - cost_of(rate);
      }
    }
  }
  const double first = turn * std::round(steps[0].angle / turn);
  for (Step& step : steps) step.angle -= first;
  keep_partings(steps);
  return steps;
}

auto PhaseTracker::track(const Series& series) const -> std::vector<Step> {
  std::vector<Step> steps;
  for (const Stretch& blocks : stretches_of(series)) {
    if (std::ranges::all_of(blocks, is_clear)) continue;
    steps.resize(series.size());
    const double earlier = steps[blocks[0].times.begin].angle;
    const std::vector<Step> found = follow(blocks);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      std::fill(steps.begin() + blocks[i].times.begin, steps.begin() + blocks[i].times.end,
                Step{earlier + found[i].angle, found[i].is_doubtful});
    }
    // The jump across the next gap keeps its number of turns.
    std::fill(steps.begin() + blocks.back().times.end, steps.end(),
              Step{earlier + turn * std::round(found.back().angle / turn)});
  }
  return steps;
}

}  // namespace skerry::radio
