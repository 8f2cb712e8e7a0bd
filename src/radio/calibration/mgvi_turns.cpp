#include "radio/calibration/mgvi_turns.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "radio/calibration/mgvi_scales.hpp"

namespace skerry::radio {
namespace {

constexpr double turn = 2 * std::numbers::pi;
/// The most changes between neighbours that are used from one stretch.
constexpr Index reach = 20;

using Doubles = std::vector<double>;

/// Noisy phases, with time in steps.
struct Process {
  Covariance covariance;
  double variance, noise;

  double operator()(double lag) const {
    return variance * covariance(std::abs(lag)) + (lag == 0 ? noise : 0);
  }
};

/// Predicts each change of phase from those listed before it, by the Cholesky factor of their
/// covariance. A change is given by the times of its two ends.
class Forecast {
 public:
  using Ends = std::vector<std::array<double, 2>>;

  Forecast(const Process& process, const Ends& ends) : rows_(ends.size()) {
    for (std::size_t i = 0; i < ends.size(); ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        const auto &a = ends[i], &b = ends[j];
        double rest = process(a[1] - b[1]) + process(a[0] - b[0]) - process(a[1] - b[0]) -
                      process(a[0] - b[1]);
        for (std::size_t k = 0; k < j; ++k) rest -= rows_[i][k] * rows_[j][k];
        rows_[i].push_back(j < i ? rest / rows_[j][j] : std::sqrt(rest));
      }
    }
  }

  static Ends steps(Index count) {
    Ends ends;
    for (Index i = 0; i < count; ++i)
      ends.push_back({static_cast<double>(i), static_cast<double>(i + 1)});
    return ends;
  }

  double deviation(std::size_t i) const { return rows_[i][i]; }

  /// Each change less its prediction, in deviations.
  Doubles surprises(Doubles changes) const {
    for (std::size_t i = 0; i < changes.size(); ++i) {
      for (std::size_t k = 0; k < i; ++k) changes[i] -= rows_[i][k] * changes[k];
      changes[i] /= deviation(i);
    }
    return changes;
  }

 private:
  std::vector<Doubles> rows_;
};

/// The processes that explain the stretches nearly as well as any, with the best first.
std::vector<Process> plausible_processes(const std::vector<Doubles>& stretches, double noise) {
  const Forecast::Ends ends = Forecast::steps(reach);
  const std::size_t stride = 1 + stretches.size() / 64;
  std::multimap<double, Process> by_cost;
  const auto attempt = [&](const Process& process) {
    const Forecast forecast(process, ends);
    Doubles logs(reach);
    for (Index i = 0; i < reach; ++i) logs[i] = 2 * std::log(forecast.deviation(i));
    double cost = 0;
    for (std::size_t k = 0; k < stretches.size(); k += stride) {
      const Doubles surprises = forecast.surprises(stretches[k]);
      for (std::size_t i = 0; i < surprises.size(); ++i)
        cost += logs[i] + surprises[i] * surprises[i];
    }
    by_cost.emplace(cost, process);
  };
  Covariance covariance = {};
  for (const auto form : {Covariance::Form::gaussian, Covariance::Form::matern_3_2}) {
    covariance.form = form;
    for (int length = 0; length < 14; ++length) {
      covariance.scale = std::pow(1.5, length);
      for (int size = -5; size < 9; ++size) {
        for (const double excess : {1, 4}) attempt({covariance, std::pow(2, size), excess * noise});
      }
    }
  }
  std::vector<Process> processes;
  for (const auto& [cost, process] : by_cost) {
    if (cost <= by_cost.begin()->first + 6) processes.push_back(process);
  }
  return processes;
}

class TurnCounter {
 public:
  TurnCounter(std::span<Track> tracks, std::span<const double> times, double noise)
      : tracks_(tracks),
        times_(times),
        count_(std::ssize(times)),
        frequencies_(std::ssize(tracks[0].logs) / count_),
        step_(usual_step(times)),
        noise_(std::max(noise, 1e-4)) {
    double squares = 0, changes = 1e-9;
    for (const Track& track : tracks) {
      for (Index time = 0; time < count_; ++time) {
        Doubles stretch = changes_after(track, time);
        for (const double change : stretch) squares += change * change - 2 * noise;
        changes += static_cast<double>(stretch.size());
        time += std::ssize(stretch);
        if (!stretch.empty()) stretches_.push_back(std::move(stretch));
      }
    }
    rate_ = std::sqrt(std::max(0.0, squares / changes));
  }

  /// Settles the gaps that end at a time.
  void settle(Index time) {
    std::vector<Gap> gaps;
    bool is_shared = true;
    for (Track& track : tracks_) {
      if (!track.seen[time]) continue;
      Index last = time - 1;
      while (last >= 0 && !track.seen[last]) --last;
      if (last < 0) continue;
      // Over a small drift, the shorter way is right.
      if (continues(track, time) || rate_ * (times_[time] - times_[last]) < 0.4 * step_) {
        is_shared = false;
      } else {
        gaps.push_back(measure(track, last, time));
      }
    }
    if (gaps.empty()) return;
    // If no antenna spans the gap, the phase common to all is free to jump.
    constexpr int trials = 64;
    const auto cost = [&](double offset) {
      double sum = 0;
      for (const Gap& gap : gaps) sum += std::pow(gap.rest(offset), 2) / (2 * gap.variance);
      return sum;
    };
    Doubles offsets(is_shared ? trials : 1);
    for (Index i = 0; i < std::ssize(offsets); ++i)
      offsets[i] = turn * static_cast<double>(i) / trials;
    const double common = std::remainder(std::ranges::min(offsets, {}, cost), turn),
                 least = cost(common);
    // Misses that are larger than foreseen make every count less sure.
    const double clear_log_odds = 10 * std::max(1.0, 2 * least / static_cast<double>(gaps.size()));
    for (const double offset : offsets) {
      const double move = std::remainder(offset, turn), penalty = cost(common + move) - least;
      for (Gap& gap : gaps) {
        // What it costs to take the next count; nothing if this common phase has already done so.
        const double margin = std::max(0.0, turn / 2 - std::abs(gap.rest(common) - move));
        if (penalty + turn * margin / gap.variance < clear_log_odds) gap.is_sure = false;
      }
    }
    for (Track& track : tracks_) shift(track, time, -common);
    for (const Gap& gap : gaps) shift(*gap.track, time, gap.rest(common) - (gap.excess - common));
    const bool is_lost =
        is_shared && 2 * std::ranges::count(gaps, true, &Gap::is_sure) <= std::ssize(gaps);
    for (const Gap& gap : gaps) bridge(*gap.track, gap.last, time, is_lost || !gap.is_sure);
  }

 private:
  struct Gap {
    Track* track;
    /// The time before it.
    Index last;
    /// The jump in phase less its prediction, and the variance of that.
    double excess, variance;
    bool is_sure = true;

    /// The excess over a common phase, with the nearest number of turns taken out.
    double rest(double common) const { return std::remainder(excess - common, turn); }
  };

  bool continues(const Track& track, Index time) const {
    return time > 0 && time < count_ && track.seen[time - 1] && track.seen[time] &&
           times_[time] - times_[time - 1] < 1.5 * step_;
  }

  double change(const Track& track, Index from, Index to) const {
    double sum = 0;
    for (Index i = 0; i < frequencies_; ++i)
      sum += (track.logs[to * frequencies_ + i] - track.logs[from * frequencies_ + i]).imag();
    return sum / static_cast<double>(frequencies_);
  }

  Doubles changes_after(const Track& track, Index time) const {
    Doubles changes;
    for (; std::ssize(changes) < reach && continues(track, time + 1); ++time)
      changes.push_back(change(track, time, time + 1));
    return changes;
  }

  Gap measure(Track& track, Index last, Index next) {
    if (processes_.empty()) processes_ = plausible_processes(stretches_, noise_);
    Index first = last;
    while (last - first < reach && continues(track, first)) --first;
    Doubles changes = changes_after(track, first);
    const Index before = last - first;
    for (const double value : changes_after(track, next)) changes.push_back(value);
    const Index known = std::ssize(changes);
    const Index length = std::max<Index>(1, std::lround((times_[next] - times_[last]) / step_));
    changes.push_back(change(track, last, next));

    const std::array key = {before, known, length};
    if (!forecasts_.contains(key)) {
      Forecast::Ends ends = Forecast::steps(known);
      for (Index i = before; i < known; ++i) {
        for (double& end : ends[i]) end += static_cast<double>(length);
      }
      ends.push_back({static_cast<double>(before), static_cast<double>(before + length)});
      double widest = 0;
      for (const Process& process : processes_)
        widest = std::max(widest, Forecast(process, ends).deviation(known));
      forecasts_.emplace(key, std::pair(Forecast(processes_[0], ends), widest));
    }
    const auto& [forecast, widest] = forecasts_.at(key);
    return {&track, last, forecast.surprises(changes).back() * forecast.deviation(known),
            widest * widest};
  }

  void shift(Track& track, Index from, double angle) const {
    for (Index i = from * frequencies_; i < std::ssize(track.logs); ++i)
      track.logs[i] += std::complex(0.0, angle);
  }

  void bridge(Track& track, Index last, Index next, bool is_unsure) const {
    for (Index time = last + 1; time < next; ++time) {
      track.unsure[time] = is_unsure;
      const double share = (times_[time] - times_[last]) / (times_[next] - times_[last]);
      for (Index i = 0; i < frequencies_; ++i) {
        track.logs[time * frequencies_ + i] = (1 - share) * track.logs[last * frequencies_ + i] +
                                              share * track.logs[next * frequencies_ + i];
      }
    }
  }

  std::span<Track> tracks_;
  std::span<const double> times_;
  Index count_, frequencies_;
  double step_, noise_;
  /// The r.m.s. change of a phase in one step.
  double rate_ = 0;
  std::vector<Doubles> stretches_;
  std::vector<Process> processes_;
  /// By the shape of a gap: the best forecast, and the widest deviation that is plausible.
  std::map<std::array<Index, 3>, std::pair<Forecast, double>> forecasts_;
};

}  // namespace

void count_turns(std::span<Track> tracks, std::span<const double> times, double noise) {
  TurnCounter counter(tracks, times, noise);
  for (Index time = 1; time < std::ssize(times); ++time) counter.settle(time);
}

}  // namespace skerry::radio
