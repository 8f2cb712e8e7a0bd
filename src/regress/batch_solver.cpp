#include "regress/batch_solver.hpp"

#include <fmt/format.h>

#include "regress/certificate.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

bool has_ridge(const Batch& state) {
  return std::ranges::any_of(state.terms, [](const Term& term) { return term.l2 > 0; });
}

Index free_count(const Batch& state) {
  Index count = 0;
  for (std::size_t j = 0; j < state.b.size(); ++j) {
    count += state.b[j].back() != 0 || state.terms[j].l1 == 0 ? 1 : 0;
  }
  return count;
}

/// The last values of λ repeat to fill the lanes.
bool repeats(const Batch& state, Index lane) {
  return lane > 0 && state.lambda[lane] == state.lambda[lane - 1];
}

}  // namespace

double worst_gap(Loss& loss, Batch& state, const Stopping& stopping) {
  state.residual_square = loss.gradient(state.b, state.g);
  double worst = 0;
  for (Index lane = 0; lane < batch; ++lane) {
    if (repeats(state, lane)) continue;
    worst = std::max(worst, relative_gap(state.terms, state.lambda[lane], lane_of(state.b, lane),
                                         lane_of(state.g, lane), state.residual_square[lane],
                                         stopping.target_norm));
  }
  return worst;
}

void fail_to_converge(const Stopping& stopping, double reached) {
  throw ConvergenceError(fmt::format(
      "the fit reached {:.2g}, not the tolerance {:g}, in {} iterations; raise --max-iterations or "
      "--tolerance",
      reached, stopping.tolerance, stopping.max_iterations));
}

const Lanes& Momentum::advance(Panel& b) {
  for (Index lane = 0; lane < batch; ++lane) {
    beta_[lane] = age_[lane] / (age_[lane] + 3);
    ++age_[lane];
  }
  DescentKernels::get().extrapolate(beta_, b.data(), previous_.data(), std::ssize(b));
  start_ = b;
  return beta_;
}

Movement Momentum::judge(const Batch& state) {
  const Movement movement =
      DescentKernels::get().measure(state.b, start_, previous_, state.terms.data(), state.lambda);
  for (Index lane = 0; lane < batch; ++lane) {
    if (movement.alignment[lane] < 0) restart(lane);
  }
  return movement;
}

std::optional<Index> BatchSolver::descend(Loss& loss, Batch& state, const Stopping& stopping,
                                          Index limit) {
  Momentum momentum(state.b);
  loss.begin(state.b);
  Lanes objective;
  objective.fill(HUGE_VAL);
  Lanes last_step = objective;
  // The gap falls with the step, or with its square under a ridge; that says when to look again.
  const double order = has_ridge(state) ? 1 : 2;
  const double rounding = 1e-14 * stopping.target_norm * stopping.target_norm;
  double step_to_check = HUGE_VAL;
  for (Index sweep = 1; sweep <= limit; ++sweep) {
    stopping.poll();
    loss.extrapolate(momentum.advance(state.b));
    const Lanes square = loss.sweep(state.b, state.terms.data(), state.lambda);
    const Movement movement = momentum.judge(state);
    for (Index lane = 0; lane < batch; ++lane) {
      const double now = square[lane] / 2 + movement.penalty[lane];
      const bool unresolved = objective[lane] - now < rounding;
      if (now > objective[lane] + rounding ||
          (unresolved && movement.step[lane] > last_step[lane])) {
        momentum.restart(lane);
      }
      objective[lane] = now;
    }
    last_step = movement.step;
    const double step = std::ranges::max(movement.step);
    if ((sweep >= 4 && step <= step_to_check) || sweep % 64 == 0 || sweep == limit) {
      const double gap = worst_gap(loss, state, stopping);
      if (gap <= stopping.tolerance) return sweep;
      step_to_check = step * std::clamp(std::pow(stopping.tolerance / gap, order), 1e-7, 0.5);
      if (sweep % 64 != 0) continue;
      // Rounding errors build up in a residual that is only ever updated.
      momentum = Momentum(state.b);
      loss.begin(state.b);
    }
  }
  return std::nullopt;
}

bool BatchSolver::take_newton_steps(Loss& loss, Batch& state, const Stopping& stopping) {
  Vector b = lane_of(state.b, 0);
  for (std::size_t j = 0; j < b.size(); ++j) {
    b[j] = std::clamp(b[j], state.terms[j].lower, state.terms[j].upper);
  }
  const Index steps = std::min<Index>(stopping.max_iterations, 200);
  for (Index lane = 0; lane < batch; ++lane) {
    stopping.poll();
    if (!repeats(state, lane) &&
        !active_.solve(loss, state.terms, state.lambda[lane],
                       {stopping.target_norm, stopping.tolerance / 2, stopping.floor}, steps, b)) {
      return false;
    }
    for (std::size_t j = 0; j < b.size(); ++j) state.b[j][lane] = b[j];
  }
  return worst_gap(loss, state, stopping) <= stopping.tolerance;
}

void BatchSolver::confirm(Loss& loss, Batch& state, const Stopping& stopping) {
  const auto settled = [&](double tolerance) {
    for (Index lane = 0; lane < batch; ++lane) {
      if (!is_settled(state.terms, state.lambda[lane], lane_of(state.b, lane),
                      state.residual_square[lane],
                      {stopping.target_norm, tolerance, stopping.floor})) {
        return false;
      }
    }
    return true;
  };
  if (settled(stopping.tolerance)) return;
  // The bound is a worst case, which even a well-conditioned fit misses at the tightest tolerances.
  const bool passable = settled(std::max(stopping.tolerance, 1e-8));
  if (passable && std::isinf(active_.cost(loss, free_count(state), 1, false))) return;
  if (!take_newton_steps(loss, state, stopping)) throw RoundingError();
}

void BatchSolver::solve(Loss& loss, Batch& state, const Stopping& stopping) {
  if (loss.solve_dual(state.terms, state.lambda, state.b) &&
      worst_gap(loss, state, stopping) <= stopping.tolerance) {
    return confirm(loss, state, stopping);
  }
  Index distinct = 0;
  for (Index lane = 0; lane < batch; ++lane) distinct += repeats(state, lane) ? 0 : 1;
  // Newton's cost in sweeps. Descent may spend as much before it hands over.
  const auto newton_sweeps = [&] {
    // Small problems always get Newton steps, which leave the coefficients exact.
    const double cost = active_.cost(loss, free_count(state), distinct, has_ridge(state));
    return cost < 1e6 ? 0 : cost / loss.sweep_cost();
  };
  const auto limit = static_cast<double>(stopping.max_iterations);
  double spent = 0;
  for (double cost = newton_sweeps(); cost > std::max(spent, expected_sweeps_) && spent < limit;
       cost = newton_sweeps()) {
    const double allowed = std::ceil(std::min({cost, 1024 + spent, limit - spent}));
    if (const auto sweeps = descend(loss, state, stopping, static_cast<Index>(allowed))) {
      expected_sweeps_ = spent + static_cast<double>(*sweeps);
      return confirm(loss, state, stopping);
    }
    spent += allowed;
  }
  expected_sweeps_ = std::max(expected_sweeps_, 3 * spent);
  if (spent < limit && take_newton_steps(loss, state, stopping)) return;
  if (!descend(loss, state, stopping, static_cast<Index>(limit - spent))) {
    fail_to_converge(stopping, worst_gap(loss, state, stopping));
  }
  confirm(loss, state, stopping);
}

}  // namespace skerry::regress
