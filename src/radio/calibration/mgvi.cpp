#include "radio/calibration/mgvi.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/kernels/maths.hpp"
#include "radio/calibration/mgvi_prior.hpp"
#include "radio/calibration/mgvi_slips.hpp"
#include "radio/calibration/reference.hpp"
#include "radio/jones.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

/// One window: its cells, and where its grid lies in the gains.
struct Problem {
  Index window;
  std::vector<Index> times = {}, columns = {};
  GridAxes axes = {};
  GainGrid grid = {};
  std::vector<Cell> cells = {};
  MgviStart start = {};
};

Problem problem_of(Index window, std::vector<Cell>& cells, const Intervals& intervals,
                   const Gains& gains) {
  Problem problem = {.window = window, .columns = intervals.columns_of(window)};
  const auto place = [](const std::vector<Index>& axis, Index value) {
    return std::ranges::lower_bound(axis, value) - axis.begin();
  };
  for (Cell& cell : cells) {
    if (!std::ranges::binary_search(problem.columns, cell.column)) continue;
    if (cell.column == problem.columns[0]) problem.times.push_back(cell.time);
    problem.cells.push_back({cell.time, place(problem.columns, cell.column), std::move(cell.sums)});
  }
  std::ranges::sort(problem.times);
  for (Cell& cell : problem.cells) cell.time = place(problem.times, cell.time);
  for (const Index time : problem.times) problem.axes[0].push_back(gains.times[time]);
  for (const Index column : problem.columns) problem.axes[1].push_back(gains.frequencies[column]);
  problem.grid = {std::ssize(problem.times), std::ssize(problem.columns), intervals.layout().hands,
                  intervals.layout().antennas};
  return problem;
}

class Posterior {
 public:
  Posterior(Problem& problem, const CalibrationOptions& options, Team& team,
            const Execution& execution)
      : problem_(problem),
        grid_(problem.grid),
        width_(grid_.columns()),
        options_(options),
        team_(team),
        execution_(execution),
        likelihood_(problem.cells, grid_, problem.start),
        fields_(problem.start.fields) {
    if (options.kind == GainKind::phase) hold_amplitudes();
  }

  void fit(std::vector<FittedPrior>& fitted) {
    const ScaleEstimator estimator(problem_.axes, grid_);
    const GainScales& given = options_.scales;
    // The first scales come from rough gains, and the second from smooth ones.
    const int rounds =
        given.time && given.frequency && given.phase && (given.amplitude || parts_.size() == 1) ? 1
                                                                                                : 2;
    for (int round = 0; round < 10; ++round) {
      const Floats angles = slips().angles;
      if (angles.empty() && round >= rounds) break;
      for (std::size_t i = 0; i < angles.size(); ++i) fields_[phases][i] += angles[i];
      set_priors(estimator);
      // A slip makes the descent crawl, so the next round does not wait for its end.
      descend(0.3, std::min<Index>(options_.max_iterations, 20));
    }
    // The samples depend on the mean only through the amplitudes in the metric.
    for (int round = 0; round == 0 || (round < 6 && drift() > 0.03); ++round) {
      draw();
      if (descend(0.03, options_.max_iterations)) continue;
      throw ConvergenceError(
          "MGVI did not converge; check the sky model, or try --robust or a longer --interval");
    }
    doubts_ = slips().doubts;
    // Those doubts replace the start's, but for gaps in the data.
    for (Index i = 0; i < grid_.cells() * width_; ++i) {
      if (likelihood_.diagonal()[i] > 0)
        problem_.start.unsure[i / width_ / grid_.frequencies * width_ + i % width_] = false;
    }
    constexpr std::string_view forms[] = {"gaussian", "matern-5/2", "matern-3/2"};
    const auto axis = [&](const Covariance& c) {
      return FittedPrior::Axis{c.scale, forms[static_cast<int>(c.form)], c.constant};
    };
    for (const Part part : parts_) {
      fitted.push_back({problem_.window, part == phases, scales_[part].deviation,
                        axis(scales_[part].covariances[0]), axis(scales_[part].covariances[1])});
    }
  }

  Index steps() const { return steps_; }

  Misfit misfit() {
    ByPart<Floats> unit = {
        Floats(fields_[0].size(), static_cast<float>(-std::log(problem_.start.level))),
        Floats(fields_[0].size())};
    const auto at = [&](const ByPart<Floats>& fields) {
      ByPart<Floats> ignored;
      return problem_.start.noise *
             std::max(0.0, likelihood_.constant() + gradients(fields, ignored));
    };
    const double before = at(unit);
    unit[phases] = fields_[phases];
    return {.before = before,
            .after = at(parts_.size() == 1 ? unit : fields_),
            .count = likelihood_.count()};
  }

  void write(Calibration& result) const {
    std::vector<Moments> moments(grid_.cells() * width_);
    Index done = 0;
    for (const ByPart<Floats>& batch : draws_) {
      const Index rows = rows_of(batch);
      for_times(batch, [&](Index time, const ByPart<Floats>& offsets, int) {
        for (Index i = 0; i < grid_.frequencies; ++i) {
          const Index cell = time * grid_.frequencies + i, first = i * rows * width_;
          add_samples(cell, done, rows, {&offsets[amplitudes][first], &offsets[phases][first]},
                      &moments[cell * width_], result);
        }
      });
      done += rows;
    }
    const auto count = static_cast<float>(options_.samples);
    team_.for_each(grid_.cells(), [&](Index cell, int) {
      for_gains(cell, result, [&](Index column, Index place, Complex gain, Index) {
        const Moments& sums = moments[cell * width_ + column];
        // A deviation of over a radian says nothing of the phase.
        if (sums.squared_own_phase > count) return;
        const float excess = sums.excess / count;
        result.gains.values[place] = gain * (1 + excess);
        result.gains.amplitude_errors[place] =
            abs(gain) * std::sqrt(std::max(0.0F, sums.squared_excess / count - excess * excess));
        result.gains.phase_errors[place] = std::sqrt(sums.squared_phase / count);
      });
    });
  }

 private:
  /// Sums over samples, relative to the mean: of the amplitude less 1, and of the phase with and
  /// without the reference's.
  struct Moments {
    float excess = 0, squared_excess = 0, squared_phase = 0, squared_own_phase = 0;
  };

  /// For phase-only gains. Each column keeps its mean amplitude, as that sets the phases' errors.
  void hold_amplitudes() {
    parts_ = {phases};
    std::vector<double> means(width_);
    Floats& field = fields_[amplitudes];
    for (std::size_t i = 0; i < field.size(); ++i)
      means[i % width_] += field[i] / static_cast<double>(grid_.cells());
    for (std::size_t i = 0; i < field.size(); ++i) field[i] = static_cast<float>(means[i % width_]);
  }

  Index rows_of(const ByPart<Floats>& batch) const {
    return std::ssize(batch[phases]) / priors_[phases]->size(1);
  }

  /// Calls visit(time, A ξ by frequency, row and column, worker).
  template <class Visit>
  void for_times(const ByPart<Floats>& batch, const Visit& visit) const {
    ByPart<Floats> halfway;
    for (const Part part : parts_) halfway[part] = priors_[part]->expand_in_time(batch[part]);
    std::vector<ByPart<Floats>> slices(team_.size());
    team_.for_each(grid_.times, [&](Index time, int worker) {
      for (Floats& slice : slices[worker])
        slice.resize(grid_.frequencies * rows_of(batch) * width_);
      for (const Part part : parts_)
        priors_[part]->expand_in_frequency(halfway[part], time, slices[worker][part].data());
      visit(time, slices[worker], worker);
    });
  }

  /// At one point. Returns the energy, less its constant.
  double gradients(const ByPart<Floats>& fields, ByPart<Floats>& sums) const {
    for (Floats& sum : sums) sum.assign(fields[0].size(), 0);
    return team_.sum_rows(grid_.cells(), width_, [&](Range cells, int) {
      Floats space(8 * width_);
      Sums energy = {};
      for (Index cell = cells.begin, i = cell * width_; cell < cells.end; ++cell, i += width_)
        energy[0] += likelihood_.add_gradients(cell, {&fields[0][i], &fields[1][i]}, 1,
                                               {&sums[0][i], &sums[1][i]}, space.data());
      return energy;
    })[0];
  }

  /// Averaged over the mirrored samples, if there are any yet.
  ByPart<Floats> mean_gradients() const {
    ByPart<Floats> sums;
    if (draws_.empty()) {
      gradients(fields_, sums);
      return sums;
    }
    for (Floats& sum : sums) sum.resize(fields_[0].size());
    std::vector<Floats> spaces(team_.size());
    for (const ByPart<Floats>& batch : draws_) {
      const Index count = rows_of(batch) * width_;
      for_times(batch, [&](Index time, const ByPart<Floats>& offsets, int worker) {
        Floats& space = spaces[worker];
        space.resize(20 * count);
        for (Index i = 0; i < grid_.frequencies; ++i) {
          const Index cell = time * grid_.frequencies + i;
          for (const Part part : {amplitudes, phases}) {
            const float *mean = &fields_[part][cell * width_], *offset = &offsets[part][i * count];
            for (float* point = &space[2 * part * count];
                 offset < offsets[part].data() + (i + 1) * count;
                 offset += width_, point += width_) {
              for (Index k = 0; k < width_; ++k) point[k] = mean[k] + offset[k];
              for (Index k = 0; k < width_; ++k) point[count + k] = mean[k] - offset[k];
            }
          }
          likelihood_.add_gradients(cell, {space.data(), &space[2 * count]}, 2 * count / width_,
                                    {&sums[0][cell * width_], &sums[1][cell * width_]},
                                    &space[4 * count]);
        }
      });
    }
    for (Floats& sum : sums) {
      for (float& value : sum) value /= static_cast<float>(options_.samples);
    }
    return sums;
  }

  /// Aᵀ field
  Floats pull_back(Part part, const Floats& field) const {
    const GainPrior& prior = *priors_[part];
    Floats halfway = prior.halfway(1);
    for (Index time = 0; time < grid_.times; ++time)
      prior.reduce_in_frequency(&field[time * grid_.frequencies * width_], time, halfway);
    return prior.reduce_in_time(halfway);
  }

  Slips slips() {
    likelihood_.linearise(fields_[amplitudes], team_);
    ByPart<Floats> slopes;
    gradients(fields_, slopes);
    std::vector<PhaseEvidence> evidence(fields_[phases].size());
    for (std::size_t i = 0; i < evidence.size(); ++i) {
      const float weight = likelihood_.diagonal()[i];
      evidence[i] = {
          fields_[phases][i], {weight - slopes[amplitudes][i], -slopes[phases][i]}, weight};
    }
    return find_slips(evidence, grid_, problem_.axes[0], team_);
  }

  /// Chooses the priors, and moves to the mode of the problem as linearised at the present fields.
  void set_priors(const ScaleEstimator& estimator) {
    execution_.progress("estimating scales", 0);
    likelihood_.linearise(fields_[amplitudes], team_);
    const WeightProfile weights(likelihood_.diagonal(), grid_);
    const ByPart<Floats> slopes = mean_gradients();
    team_.for_each(std::ssize(parts_), [&](Index index, int) {
      const Part part = parts_[index];
      // A step with each column's mean weight gives estimates with even noise, and no gaps.
      Floats estimates = fields_[part];
      for (std::size_t i = 0; i < estimates.size(); ++i) {
        if (const double weight = weights.by_column[i % width_]; weight > 0)
          estimates[i] -= static_cast<float>(slopes[part][i] / weight);
      }
      scales_[part] = estimator.estimate(part, estimates, weights.by_column, options_.scales);
    });
    Floats space(2 * width_);
    for (const Part part : parts_) {
      const GainPrior& prior =
          priors_[part].emplace(part, scales_[part], problem_.axes, grid_, weights, team_);
      Floats& field = fields_[part];
      for (Index cell = 0; cell < grid_.cells(); ++cell)
        likelihood_.apply_metric(part, cell, &field[cell * width_], 1, space.data());
      std::ranges::transform(field, slopes[part], field.begin(), std::minus());
      means_[part] = prior.solve(likelihood_, pull_back(part, field), 0.3);
      field = prior.field(means_[part]);
    }
  }

  /// Natural gradient steps, until one is that small in the posterior's deviations. Returns false
  /// if none is.
  bool descend(double tolerance, Index most_steps) {
    double damping = 1, previous = HUGE_VAL;
    for (Index step = 0; step < most_steps; ++step, ++steps_) {
      execution_.progress("descending", 1 - 1 / static_cast<double>(step + 1));
      likelihood_.linearise(fields_[amplitudes], team_);
      const ByPart<Floats> slopes = mean_gradients();
      ByPart<Floats> steps, changes;
      double decrement = 0, determined = 0, largest = 0;
      for (const Part part : parts_) {
        const GainPrior& prior = *priors_[part];
        Floats gradient = pull_back(part, slopes[part]);
        std::ranges::transform(gradient, means_[part], gradient.begin(), std::plus());
        prior.project(gradient);
        steps[part] = prior.solve(likelihood_, gradient, tolerance / 2);
        changes[part] = prior.field(steps[part]);
        decrement +=
            std::transform_reduce(gradient.begin(), gradient.end(), steps[part].begin(), 0.0);
        determined += prior.determined();
        for (const float change : changes[part])
          largest = std::max<double>(largest, std::abs(change));
      }
      if (!std::isfinite(decrement)) break;
      damping = decrement > previous ? damping / 2 : std::min(1.0, 1.2 * damping);
      previous = decrement;
      // The linearisation holds for about half a radian.
      const auto size = static_cast<float>(std::min(damping, 0.5 / largest));
      for (const Part part : parts_) {
        for (std::size_t i = 0; i < steps[part].size(); ++i)
          means_[part][i] -= size * steps[part][i];
        fields_[part] = priors_[part]->field(means_[part]);
      }
      constexpr double rounding = 1e-5;
      if (decrement <= tolerance * tolerance * determined || largest < rounding) return true;
    }
    return false;
  }

  /// Each residual solves the metric against Aᵀ Re(JᴴW n) + η, for noise n and standard normal η.
  void draw() {
    likelihood_.linearise(fields_[amplitudes], team_);
    drawn_at_ = fields_[amplitudes];
    draws_.clear();
    const Index count = options_.samples / 2;
    for (Index first = 0; first < count; first += lanes) {
      execution_.progress("sampling", static_cast<double>(first) / static_cast<double>(count));
      const Index rows = std::min(lanes, count - first);
      ByPart<Floats>& batch = draws_.emplace_back();
      for (const Part part : parts_) {
        const GainPrior& prior = *priors_[part];
        const StreamKey key = {options_.seed, std::uint64_t{0x6d67766900} + part, problem_.window,
                               first};
        Floats b = prior.sandwich(Floats(prior.size(rows)), [&](Index cell, float* values, float*) {
          NormalStream stream(key, cell + 1);
          likelihood_.draw_noise(part, cell, values, rows, stream);
        });
        const Buffer<float> normals(round_up(std::ssize(b), 2 * lanes));
        NormalStream(key, 0).fill(normals.data(), std::ssize(b));
        for (Index i = 0; i < std::ssize(b); ++i) b[i] += normals[i];
        batch[part] = prior.solve(likelihood_, std::move(b), 0.03);
      }
    }
  }

  /// The r.m.s. change of the log-amplitudes since the samples were drawn.
  double drift() const {
    double sum = 0;
    for (std::size_t i = 0; i < drawn_at_.size(); ++i)
      sum += std::pow(drawn_at_[i] - fields_[amplitudes][i], 2);
    return std::sqrt(sum / static_cast<double>(grid_.cells() * grid_.hands * grid_.antennas));
  }

  /// Calls visit(column, its place in the gains, its referenced gain at the mean, the reference's
  /// column or -1) for each column that shows signal, unless its phase may be off by part of a turn
  /// that slipped.
  template <class Visit>
  void for_gains(Index cell, const Calibration& result, const Visit& visit) const {
    const std::vector<double>& scores = problem_.start.scores;
    const std::vector<bool>&seen = problem_.start.seen, &unsure = problem_.start.unsure;
    const Index row = cell / grid_.frequencies * width_;
    const Index first = result.gains.place(problem_.times[cell / grid_.frequencies],
                                           problem_.columns[cell % grid_.frequencies]);
    const float *logs = &fields_[amplitudes][cell * width_],
                *angles = &fields_[phases][cell * width_];
    const char* doubts = &doubts_[cell * width_];
    for (Index hand = 0; hand < grid_.hands; ++hand) {
      const Index wanted = hand * grid_.pitch() + result.reference;
      const Index reference = scores[wanted] > 0 ? wanted : -1;
      for (Index p = 0, column = hand * grid_.pitch(); p < grid_.antennas; ++p, ++column) {
        if (scores[column] == 0 || unsure[row + column]) continue;
        if (doubts[column] != 0 || doubts[wanted] != 0) continue;
        if (unsure[row + wanted] && !seen[row + column]) continue;
        const float size = parts_.size() == 1
                               ? 1
                               : static_cast<float>(problem_.start.level) * std::exp(logs[column]);
        visit(column, first + p * grid_.hands + hand,
              std::polar(size, angles[column] - (reference < 0 ? 0 : angles[reference])),
              reference);
      }
    }
  }

  /// Adds a cell's mirrored pairs, which start at `first`, to its moments and to any kept samples.
  void add_samples(Index cell, Index first, Index rows, const ByPart<const float*>& offsets,
                   Moments* moments, Calibration& result) const {
    Floats growth(offsets[amplitudes], offsets[amplitudes] + rows * width_);
    MathsKernels<float>::get().exp(growth);
    for_gains(cell, result, [&](Index column, Index place, Complex gain, Index reference) {
      for (Index row = 0; row < rows; ++row) {
        const float* angles = offsets[phases] + row * width_;
        const float angle = angles[column] - (reference < 0 ? 0 : angles[reference]);
        const float up = growth[row * width_ + column], down = 1 / up;
        moments[column].excess += (up - 1) + (down - 1);
        moments[column].squared_excess += (up - 1) * (up - 1) + (down - 1) * (down - 1);
        moments[column].squared_phase += 2 * angle * angle;
        moments[column].squared_own_phase += 2 * angles[column] * angles[column];
        if (!result.samples) continue;
        const Index count = std::ssize(result.gains.values);
        Complex* pair = result.samples.data<Complex>() + 2 * (first + row) * count + place;
        pair[0] = gain * std::polar(up, angle);
        pair[count] = gain * std::polar(down, -angle);
      }
    });
  }

  Problem& problem_;
  GainGrid grid_;
  Index width_;
  const CalibrationOptions& options_;
  Team& team_;
  const Execution& execution_;
  GainLikelihood likelihood_;
  std::vector<Part> parts_ = {amplitudes, phases};
  ByPart<PriorScales> scales_;
  ByPart<std::optional<GainPrior>> priors_;
  /// The mean as ξ, and as A ξ.
  ByPart<Floats> means_, fields_;
  /// Residuals of ξ, in batches of up to 16.
  std::vector<ByPart<Floats>> draws_;
  Floats drawn_at_;
  std::vector<char> doubts_;
  Index steps_ = 0;
};

}  // namespace

void require_mgvi_memory(const Intervals& intervals, const CalibrationOptions& options) {
  const Shape shape = intervals.shape();
  const double gains = static_cast<double>(element_count(shape));
  const double per_gain = 24.0 * static_cast<double>(round_up(shape[2], lanes)) +
                          static_cast<double>(options.keep_samples ? 8 * options.samples : 0);
  require_memory(gains * per_gain, "MGVI on this many intervals");
}

Calibration solve_mgvi(std::vector<Cell>& cells, const Intervals& intervals,
                       const Observation& observation, const CalibrationOptions& options,
                       std::optional<Index> reference, Team& team, const Execution& execution) {
  Calibration result = {intervals.flagged_gains()};
  std::vector<Problem> problems;
  std::vector<double> scores(observation.antennas.size());
  for (Index window = 0; window < std::ssize(observation.windows); ++window) {
    execution.progress(
        "starting", static_cast<double>(window) / static_cast<double>(observation.windows.size()));
    Problem problem = problem_of(window, cells, intervals, result.gains);
    problem.start = find_start(problem.cells, problem.grid, problem.axes[0], options.min_snr, team);
    for (Index column = 0; column < problem.grid.columns(); ++column) {
      if (problem.start.scores[column] > 0)
        scores[column % problem.grid.pitch()] += problem.start.scores[column];
    }
    if (std::ranges::max(problem.start.scores) > 0) problems.push_back(std::move(problem));
  }
  result.reference = choose_reference(reference, scores, observation.antennas);
  if (options.keep_samples) {
    Shape shape = result.gains.shape();
    shape.insert(shape.begin(), options.samples);
    shape.push_back(2);
    result.samples = Array(shape, DType::float32);
    std::fill_n(result.samples.data<float>(), result.samples.size(), NAN);
  }
  Misfit total;
  for (Problem& problem : problems) {
    Posterior posterior(problem, options, team, execution);
    posterior.fit(result.priors);
    posterior.write(result);
    total += posterior.misfit();
    result.iterations = std::max(result.iterations, posterior.steps());
  }
  for (FittedPrior& prior : result.priors) prior.window = observation.windows[prior.window].id;
  result.chi2_before = total.before / (2 * total.count);
  result.chi2_after = total.after / (2 * total.count);
  return result;
}

}  // namespace skerry::radio
