#include "regress/jacobi_fit.hpp"

#include <fmt/format.h>

#include "regress/certificate.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

/// Takes steps b = update(column, lane, b + ω g, b) until `error()` meets the tolerance.
template <class Update, class Measure>
void iterate(Loss& loss, Batch& state, const Stopping& stopping, JacobiWeight& weight,
             const Update& update, const Measure& error) {
  const Panel initial = state.b;
  Momentum momentum(initial);
  double ceiling = 0;
  for (Index step = 1; step <= stopping.max_iterations; ++step) {
    stopping.poll();
    momentum.advance(state.b);
    const double square = std::ranges::max(loss.gradient(state.b, state.g));
    if (step == 1) ceiling = 1e4 * std::max(square, std::pow(stopping.target_norm, 2));
    if (!(square <= ceiling)) {
      if (weight.is_given) {
        throw ConvergenceError(fmt::format(
            "the Jacobi iteration diverges with --omega {:g}; leave it out, or use at most {:.3g}",
            weight.omega, stable_omega(loss, state.terms)));
      }
      weight.omega /= 2;
      state.b = initial;
      momentum = Momentum(initial);
      continue;
    }
    for (std::size_t j = 0; j < state.b.size(); ++j) {
      for (Index lane = 0; lane < batch; ++lane) {
        double& b = state.b[j][lane];
        b = std::clamp(update(j, lane, b + weight.omega * state.g[j][lane], b),
                       state.terms[j].lower, state.terms[j].upper);
      }
    }
    momentum.judge(state);
    if (step % 16 == 0 && error() <= stopping.tolerance) return;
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
  const auto shrink = [&](std::size_t j, Index lane, double target, double /*b*/) {
    const double step = weight.omega * state.lambda[lane];
    const double threshold = step * state.terms[j].l1;
    return (target - std::clamp(target, -threshold, threshold)) / (1 + step * state.terms[j].l2);
  };
  iterate(loss, state, stopping, weight, shrink, [&] { return worst_gap(loss, state, stopping); });
}

Lanes solve_gaenet(Loss& loss, Batch& state, std::span<const double> thetas, double relative_theta,
                   const Stopping& stopping, JacobiWeight& weight) {
  double widening = 1;
  std::vector<std::array<bool, batch>> dropped(state.b.size());
  // The paper's addition to the diagonal: the penalty's slope over b.
  const auto diagonal = [&](std::size_t j, Index lane, double b) {
    const double theta = widening * thetas[j];
    const double spread = theta + b * b;
    const double l0 = state.lambda[lane] * state.terms[j].l1;
    return (l0 > 0 ? 2 * (l0 / spread) * (theta / spread) : 0) + 2 * state.terms[j].l2;
  };
  const auto update = [&](std::size_t j, Index lane, double target, double b) {
    return dropped[j][lane] ? 0 : target / (1 + weight.omega * diagonal(j, lane, b));
  };
  Lanes slopes = {};
  const auto largest_slope = [&] {
    state.residual_square = loss.gradient(state.b, state.g);
    slopes = {};
    for (std::size_t j = 0; j < state.b.size(); ++j) {
      const Term bounds = {.lower = state.terms[j].lower, .upper = state.terms[j].upper};
      for (Index lane = 0; lane < batch; ++lane) {
        const double b = state.b[j][lane];
        const double slope = imbalance(bounds, 0, b, state.g[j][lane] - diagonal(j, lane, b) * b);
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
    widening = std::pow(10.0, stage);
    iterate(loss, state, rough, weight, update, largest_slope);
  }
  widening = 1;
  for (bool changed = true; changed;) {
    iterate(loss, state, stopping, weight, update, largest_slope);
    changed = false;
    // A coefficient that the penalty holds inside its well stands for an exact zero.
    for (std::size_t j = 0; j < state.b.size(); ++j) {
      for (Index lane = 0; lane < batch; ++lane) {
        const double b = state.b[j][lane];
        const bool held = b * b < thetas[j] / 3 && diagonal(j, lane, b) > 1 + 2 * state.terms[j].l2;
        if (held && !dropped[j][lane]) dropped[j][lane] = changed = true;
      }
    }
  }
  return slopes;
}

}  // namespace skerry::regress
