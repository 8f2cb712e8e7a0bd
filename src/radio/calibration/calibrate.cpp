#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numbers>

#include "core/gpu.hpp"
#include "radio/calibration/gauss_newton.hpp"
#include "radio/calibration/mgvi.hpp"
#include "radio/calibration/reference.hpp"
#include "radio/gain_applier.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

/// Scales down the weights of one correlation where `square` is far above its typical value.
/// It is NaN where it does not apply.
template <class Square>
void limit_weights(Chunk& chunk, Index hand, Index hands, const Square& square) {
  const Index count = std::ssize(chunk.weights) / hands;
  std::vector<float> sample;
  // A prime step meets every channel.
  const Index step = count > 100000 ? 31 : count > 10000 ? 7 : 1;
  for (Index i = hand; i < count * hands; i += step * hands) {
    if (chunk.weights[i] > 0 && !std::isnan(square(i))) sample.push_back(square(i));
  }
  if (sample.empty()) return;
  const auto median = sample.begin() + std::ssize(sample) / 2;
  std::ranges::nth_element(sample, median);
  // Gaussian noise passes six times its mean square once in 400.
  const float limit = 6 * *median / std::numbers::ln2_v<float>;
  for (Index i = hand; i < count * hands && limit > 0; i += hands) {
    if (const float value = square(i); value > limit)
      chunk.weights[i] *= (limit / value) * (limit / value);
  }
}

/// Outliers are judged by their residuals, or by their size where there are no gains yet.
void reweigh(Piece& piece, Index hands, GainApplier* applier) {
  Chunk& chunk = piece.chunk;
  const Index size = std::ssize(chunk.values) / chunk.rows();
  for (Index row = 0; row < chunk.rows(); ++row) {
    if (chunk.antennas[row][0] == chunk.antennas[row][1])
      std::fill_n(&chunk.weights[row * size], size, 0.0F);
  }
  Values residuals = applier ? chunk.values : Values(chunk.values.size(), NAN);
  if (applier) {
    const std::vector<Values> models = piece.models;
    applier->corrupt(piece);
    for (const Values& model : std::exchange(piece.models, models))
      std::ranges::transform(residuals, model, residuals.begin(), std::minus());
  }
  for (Index hand = 0; hand < hands; ++hand) {
    limit_weights(chunk, hand, hands,
                  [&](Index i) { return is_flagged(residuals[i]) ? power(chunk.values[i]) : NAN; });
    limit_weights(chunk, hand, hands,
                  [&](Index i) { return chunk.weights[i] * power(residuals[i]); });
  }
}

/// Gives errors the scale of the residuals. An interval with few data leans on its neighbours.
void collect(const std::vector<Solution>& solutions, Calibration& result) {
  Gains& gains = result.gains;
  std::map<Index, Misfit> by_column;
  Misfit total;
  for (const Solution& solution : solutions) {
    by_column[solution.column] += solution.misfit;
    total += solution.misfit;
    result.iterations = std::max(result.iterations, solution.sweeps);
  }
  result.chi2_before = total.before / (2 * total.count);
  result.chi2_after = total.after / (2 * total.count);
  const auto blend = [](const Misfit& own, double others) {
    constexpr double pull = 10;
    return (own.freedom * own.noise() + pull * others) / (own.freedom + pull);
  };
  for (const Solution& solution : solutions) {
    const auto noise = static_cast<float>(
        std::sqrt(blend(solution.misfit, blend(by_column[solution.column], total.noise()))));
    const Index first = gains.place(solution.time, solution.column);
    for (Index i = 0; i < std::ssize(solution.gains) && solution.converged; ++i) {
      gains.values[first + i] = solution.gains[i];
      gains.amplitude_errors[first + i] = noise * solution.errors[i];
      gains.phase_errors[first + i] = noise * solution.relative_errors[i];
    }
  }
}

/// The gains of one feed, or one full matrix, are flagged together.
class Flagger {
 public:
  Flagger(Gains& gains, double min_snr)
      : gains_(gains),
        min_snr_(min_snr),
        group_(gains.polarisations.size() == 4 ? 4 : 1),
        per_antenna_(gains.place(0, 0, 1)),
        per_cell_(gains.place(0, 1)),
        size_(std::ssize(gains.values)) {}

  void flag_dead_feeds() {
    for (Index first = 0; first < per_cell_; first += group_) {
      double sum = 0, count = 0;
      for (Index place = first; place < size_; place += per_cell_) {
        sum += snr(place) * snr(place);
        count += snr(place) > 0 ? 1 : 0;
      }
      if (shows_signal(sum, count, min_snr_)) continue;
      for (Index place = first; place < size_; place += per_cell_) flag(place);
    }
  }

  /// A fit to noise can make one gain huge and the rest tiny, so a few never stand alone.
  /// Returns the share that it flags.
  double flag_weak_gains() {
    double all = 0, weak = 0;
    for (Index cell = 0; cell < size_; cell += per_cell_) {
      for (Index first = cell; first < cell + per_antenna_; first += group_) {
        Index solved = 0, strong = 0;
        for (Index place = first; place < cell + per_cell_; place += per_antenna_) {
          solved += snr(place) > 0 ? 1 : 0;
          strong += snr(place) > min_snr_ ? 1 : 0;
        }
        for (Index place = first; place < cell + per_cell_; place += per_antenna_) {
          const int counts = snr(place) > 0 ? 1 : 0;
          all += counts;
          if (strong >= std::min<Index>(solved, 3) && snr(place) > min_snr_) continue;
          weak += counts;
          flag(place);
        }
      }
    }
    return weak / std::max(all, 1.0);
  }

  /// For each antenna: mainly how many gains it has, and then how good they are.
  std::vector<double> scores() const {
    std::vector<double> result(gains_.antennas.size());
    for (Index place = 0; place < size_; place += group_) {
      if (snr(place) > 0)
        result[place % per_cell_ / per_antenna_] += 1 + 0.01 * std::log1p(snr(place));
    }
    return result;
  }

 private:
  /// 0 if it is flagged.
  double snr(Index place) const {
    double worst = 1e9;
    for (Index i = place; i < place + group_; ++i) {
      if (is_flagged(gains_.values[i])) return 0;
      worst = std::min<double>(worst, 1 / gains_.phase_errors[i]);
    }
    return worst;
  }

  void flag(Index place) {
    std::fill_n(&gains_.values[place], group_, Complex(NAN, NAN));
    std::fill_n(&gains_.amplitude_errors[place], group_, NAN);
    std::fill_n(&gains_.phase_errors[place], group_, NAN);
  }

  Gains& gains_;
  double min_snr_;
  Index group_, per_antenna_, per_cell_, size_;
};

Calibration from_solutions(const std::vector<Solution>& solutions, const Intervals& intervals,
                           const CalibrationOptions& options, std::optional<Index> reference,
                           const Execution& execution) {
  const Index failed = std::ranges::count(solutions, false, &Solution::converged);
  const std::string failure = fmt::format("{} of {} intervals did not converge in {} iterations",
                                          failed, solutions.size(), options.max_iterations);
  if (2 * failed > std::ssize(solutions))
    throw ConvergenceError(failure + "; raise --max-iterations or --interval");
  if (failed > 0) execution.note(failure + ", and are flagged");
  Calibration result = {intervals.flagged_gains()};
  collect(solutions, result);
  Flagger flagger(result.gains, options.min_snr);
  flagger.flag_dead_feeds();
  if (const double share = flagger.flag_weak_gains(); share > 0.2) {
    execution.note(
        fmt::format("{:.0f}% of the gains are too weak and are flagged, and the errors of the rest "
                    "are too small; use a longer --interval or --method mgvi",
                    100 * share));
  }
  result.reference = choose_reference(reference, flagger.scores(), result.gains.antennas);
  apply_reference(result.gains, result.reference, intervals);
  for (float& error : result.gains.phase_errors) error = std::min(error, std::numbers::pi_v<float>);
  return result;
}

}  // namespace

void CalibrationOptions::check(const Observation& observation, Index directions) const {
  polarisations_for(observation, kind);
  find_reference(reference, observation.antennas);
  if (directions < 1 || directions > 200) throw InputError("a model has from 1 to 200 directions");
  if (times < 0 || channels.value_or(0) < 0) throw InputError("--interval cannot be negative");
  if (!(min_snr >= 0 && min_snr < 1e9)) throw InputError("--min-snr must be a number from 0");
  if (max_iterations < 1) throw InputError("--max-iterations must be at least 1");
  scales.check();
  if (method != CalibrationMethod::mgvi) {
    if (scales.given() || keep_samples)
      throw InputError("samples and the scales of a prior need --method mgvi");
    return;
  }
  if (kind == GainKind::full || directions > 1)
    throw InputError("MGVI solves phase or diagonal gains, for one direction");
  if (samples < 4 || samples > 100000 || samples % 2 != 0)
    throw InputError("--samples must be an even number from 4 to 100,000");
}

Calibration calibrate(VisibilitySource& source, const Model& model,
                      const CalibrationOptions& options, const Execution& execution) {
  require_cpu(execution, "calibration");
  options.check(source.observation(), std::ssize(model));
  const Observation& observation = source.observation();
  const std::optional<Index> reference = find_reference(options.reference, observation.antennas);
  // MGVI's prior ties the intervals together.
  Ranks& ranks = Ranks::of(options.method == CalibrationMethod::mgvi ? Execution() : execution);
  Intervals intervals(observation, model, options, ranks);
  Team team(execution.threads);
  std::vector<GainApplier> appliers;
  const auto prepare = [&](Piece& piece, int worker) {
    if (!options.robust) return;
    reweigh(piece, std::ssize(observation.windows[piece.chunk.window].correlations),
            appliers.empty() ? nullptr : &appliers[worker]);
  };
  const auto solve = [&](const Execution& notes) {
    if (options.method == CalibrationMethod::mgvi) {
      require_mgvi_memory(intervals, options);
      std::vector<Cell> cells;
      intervals.gather(source, team, execution, prepare, [&](std::span<Cell> whole) {
        std::ranges::move(whole, std::back_inserter(cells));
      });
      return solve_mgvi(cells, intervals, observation, options, reference, team, execution);
    }
    std::vector<Solution> solutions;
    intervals.gather(source, team, execution, prepare, [&](std::span<Cell> whole) {
      solve_cells(whole, intervals.layout(), options.kind == GainKind::phase,
                  options.max_iterations, team, solutions);
    });
    share_solutions(solutions, intervals.layout(), ranks);
    return from_solutions(solutions, intervals, options, reference, notes);
  };
  Calibration result = solve(options.robust ? Execution() : execution);
  constexpr int most_passes = 8;
  for (int pass = 1; options.robust && pass < most_passes; ++pass) {
    const Calibration previous = std::move(result);
    appliers.assign(team.size(), GainApplier(previous.gains, observation, model));
    result = solve(execution);
    const double change = std::abs(result.chi2_after - previous.chi2_after);
    if (ranks.any(pass > 1 && change < 0.002 * result.chi2_after)) break;
  }
  return result;
}

}  // namespace skerry::radio
