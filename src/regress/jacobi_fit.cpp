#include "regress/jacobi_fit.hpp"

#include <fmt/format.h>

#include "regress/certificate.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

/// The iteration from one starting point, on the GPU if the loss has a copy there.
class Steps {
 public:
  Steps(Loss& loss, Batch& state, const Rule& rule, double omega, double target_square)
      : loss_(loss),
        state_(state),
        resident_(loss.resident_gram()),
        gpu_(resident_ ? resident_->correlations.gpu() : nullptr),
        previous_(state.b, gpu_),
        step_{rule, omega, target_square, state.b.data(), previous_.data()} {
    if (!gpu_) return;
    b_ = {state.b, gpu_};
    terms_ = {state.terms, gpu_};
    resident_paces_ = {paces_, gpu_};
    step_.b = b_.data();
    step_.rule.terms = terms_.data();
    if (!rule.thetas) return;
    thetas_ = {{rule.thetas, state.b.size()}, gpu_};
    dropped_ = {{rule.dropped, state.b.size()}, gpu_};
    step_.rule.thetas = thetas_.data();
    step_.rule.dropped = dropped_.data();
  }

  /// Leaves the result in the batch. Returns false if the steps diverge.
  bool take(Index count, const Stopping& stopping) {
    if (gpu_) {
      stopping.poll();
      gpu_->kernels<GramKernels>().take_steps(std::get<Strided<double>>(resident_->gram.view()),
                                              resident_->correlations.data(), step_,
                                              resident_paces_.data(), count);
      b_.read(state_.b);
      resident_paces_.read(paces_);
    }
    for (; !gpu_ && count > 0; --count) {
      stopping.poll();
      step_.rule.thetas ? step_on_cpu<true>() : step_on_cpu<false>();
    }
    return std::ranges::none_of(paces_, &Pace::diverged);
  }

 private:
  template <bool IsGaenet>
  void step_on_cpu() {
    // Copies, so that the compiler knows that the loops leave them alone.
    const PathStep step = step_;
    const Paces paces = paces_;
    const Index size = std::ssize(state_.b);
    for (Index j = 0; j < size; ++j) {
      for (Index lane = 0; lane < batch; ++lane) step.advance(j, lane, paces[lane]);
    }
    const Lanes squares = loss_.gradient(state_.b, state_.g);
    Lanes alignments = {};
    for (Index j = 0; j < size; ++j) {
      Lanes next;
#pragma GCC unroll 1
      for (Index lane = 0; lane < batch; ++lane)
        next[lane] = step.relaxed<IsGaenet>(j, lane, state_.g[j][lane], alignments[lane]);
      step.b[j] = next;
    }
    for (Index lane = 0; lane < batch; ++lane)
      paces_[lane].steer(squares[lane], alignments[lane], step.target_square);
  }

  Loss& loss_;
  Batch& state_;
  const ResidentGram* resident_;
  Gpu* gpu_;
  Buffer<Lanes> previous_;
  PathStep step_;
  Paces paces_ = {};
  Buffer<Lanes> b_;
  Buffer<Term> terms_;
  Buffer<Pace> resident_paces_;
  Buffer<double> thetas_;
  Buffer<Flags> dropped_;
};

/// Takes steps until `error()` meets the tolerance.
void iterate(Loss& loss, Batch& state, const Stopping& stopping, JacobiWeight& weight,
             const Rule& rule, const std::function<double()>& error) {
  constexpr Index burst = 16;
  const Panel initial = state.b;
  std::optional<Steps> steps;
  for (Index left = stopping.max_iterations; left > 0; left -= burst) {
    if (!steps) steps.emplace(loss, state, rule, weight.omega, std::pow(stopping.target_norm, 2));
    if (steps->take(std::min(burst, left), stopping)) {
      if (error() <= stopping.tolerance) return;
      continue;
    }
    if (weight.is_given) {
      throw ConvergenceError(fmt::format(
          "the Jacobi iteration diverges with --omega {:g}; leave it out, or use at most {:.3g}",
          weight.omega, stable_omega(loss, state.terms)));
    }
    weight.omega /= 2;
    state.b = initial;
    steps.reset();
  }
  if (const double reached = error(); !(reached <= stopping.tolerance)) {
    fail_to_converge(stopping, reached);
  }
}

}  // namespace

double stable_omega(Loss& loss, std::span<const Term> terms) {
  const std::size_t size = terms.size();
  Panel origin;
  Panel g;
  Panel v(size);
  loss.gradient(v, origin);
  // Power iterations from eight starts, on the scale of the correlations so that no digits cancel.
  const double scale = std::sqrt(DescentKernels::get().dot(origin, origin)[0]) + 1e-100;
  for (std::size_t i = 0; i < size * batch; ++i) flat(v)[i] = std::sin(1.0 + 0.37 * i * i);
  double largest = 1;
  for (int step = 0; step < 24; ++step) {
    const Lanes square = DescentKernels::get().dot(v, v);
    if (std::ranges::min(square) == 0) break;
    if (step > 0) largest = std::max(largest, std::sqrt(std::ranges::max(square)) / scale);
    for (std::size_t i = 0; i < size * batch; ++i)
      flat(v)[i] *= scale / std::sqrt(square[i % batch]);
    loss.gradient(v, g);
    for (std::size_t i = 0; i < size * batch; ++i) {
      flat(v)[i] = terms[i / batch].is_fixed() ? 0 : flat(origin)[i] - flat(g)[i];
    }
  }
  return 0.95 / largest;
}

void solve_by_jacobi(Loss& loss, Batch& state, const Stopping& stopping, JacobiWeight& weight) {
  iterate(loss, state, stopping, weight, {state.terms.data(), state.lambda},
          [&] { return worst_gap(loss, state, stopping); });
}

Lanes solve_gaenet(Loss& loss, Batch& state, std::span<const double> thetas, double relative_theta,
                   const Stopping& stopping, JacobiWeight& weight) {
  std::vector<Flags> dropped(state.b.size());
  Rule rule = {state.terms.data(), state.lambda, thetas.data(), 1, dropped.data()};
  Lanes slopes = {};
  const auto largest_slope = [&] {
    state.residual_square = loss.gradient(state.b, state.g);
    slopes = {};
    for (std::size_t j = 0; j < state.b.size(); ++j) {
      const Term bounds = {.lower = state.terms[j].lower, .upper = state.terms[j].upper};
      for (Index lane = 0; lane < batch; ++lane) {
        const double b = state.b[j][lane];
        const double slope =
            imbalance(bounds, 0, b, state.g[j][lane] - rule.diagonal(j, lane, b) * b);
        if (dropped[j][lane] || slope == 0) continue;
        slopes[lane] = std::isnan(slope)
                           ? HUGE_VAL
                           : std::max(slopes[lane], std::abs(slope) / stopping.target_norm);
      }
    }
    return std::ranges::max(slopes);
  };

  // From zero, a small θ holds every coefficient at zero. A large one is a ridge, so start there.
  std::ranges::fill(state.b, Lanes{});
  Stopping rough = stopping;
  rough.tolerance = std::max(stopping.tolerance, 1e-4);
  for (int stage = static_cast<int>(std::ceil(-std::log10(relative_theta))); stage > 0; --stage) {
    rule.widening = std::pow(10.0, stage);
    iterate(loss, state, rough, weight, rule, largest_slope);
  }
  rule.widening = 1;
  for (bool changed = true; changed;) {
    iterate(loss, state, stopping, weight, rule, largest_slope);
    changed = false;
    // A coefficient that the penalty holds inside its well stands for an exact zero.
    for (std::size_t j = 0; j < state.b.size(); ++j) {
      for (Index lane = 0; lane < batch; ++lane) {
        const double b = state.b[j][lane];
        const bool held =
            b * b < thetas[j] / 3 && rule.diagonal(j, lane, b) > 1 + 2 * state.terms[j].l2;
        if (held && !dropped[j][lane]) dropped[j][lane] = changed = true;
      }
    }
  }
  return slopes;
}

}  // namespace skerry::regress
