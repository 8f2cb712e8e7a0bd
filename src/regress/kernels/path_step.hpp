#pragma once

#include <algorithm>

#include "regress/batch.hpp"

// One Jacobi step of a penalised fit. The constexpr functions run on the CPU and on the GPU.
namespace skerry::regress {

/// One lane's momentum, and its watch for divergence.
struct Pace {
  double age = 0;
  double momentum = 0;
  /// The ‖r‖² that counts as divergence. The first step sets it.
  double ceiling = 0;
  bool diverged = false;

  /// `alignment` is negative where the momentum has overshot.
  constexpr void steer(double residual_square, double alignment, double target_square) {
    if (ceiling == 0) ceiling = 1e4 * std::max(residual_square, target_square);
    diverged = diverged || !(residual_square <= ceiling);
    age = alignment < 0 ? 0 : age + 1;
    momentum = age / (age + 3);
  }
};

using Paces = std::array<Pace, batch>;
using Flags = std::array<bool, batch>;

/// Like std::clamp, whose references keep a loop from being vectorised.
constexpr double within(double value, double least, double most) {
  const double raised = value < least ? least : value;
  return most < raised ? most : raised;
}

/// The penalty's part in a step.
struct Rule {
  const Term* terms;
  Lanes lambda;
  /// For GAENET: each column's θ, a factor on all of them, and the coefficients that are held at 0.
  const double* thetas = nullptr;
  double widening = 1;
  const Flags* dropped = nullptr;

  /// The paper's addition to the diagonal: the slope of GAENET's penalty over b.
  constexpr double diagonal(Index j, Index lane, double b) const {
    const double theta = widening * thetas[j];
    const double spread = theta + b * b;
    const double l0 = lambda[lane] * terms[j].l1;
    return (l0 > 0 ? 2 * (l0 / spread) * (theta / spread) : 0) + 2 * terms[j].l2;
  }

  /// The coefficient that follows `b`, whose slope is `g`.
  template <bool IsGaenet>
  constexpr double next(Index j, Index lane, double b, double g, double omega) const {
    const Term term = terms[j];
    double value = b + omega * g;
    if constexpr (IsGaenet) {
      value = dropped[j][lane] ? 0 : value / (1 + omega * diagonal(j, lane, b));
    } else {
      const double step = omega * lambda[lane];
      const double threshold = step * term.l1;
      value = (value - within(value, -threshold, threshold)) / (1 + step * term.l2);
    }
    return within(value, term.lower, term.upper);
  }
};

/// A step is `advance`, the slopes at the new b, `relaxed`, and `Pace::steer`.
struct PathStep {
  Rule rule;
  double omega;
  double target_square;
  Lanes* b;
  Lanes* previous;

  constexpr void advance(Index j, Index lane, const Pace& pace) const {
    const double now = b[j][lane];
    b[j][lane] += pace.momentum * (now - previous[j][lane]);
    previous[j][lane] = now;
  }

  /// Returns the coefficient that follows, and adds its part to the alignment.
  template <bool IsGaenet>
  constexpr double relaxed(Index j, Index lane, double g, double& alignment) const {
    const double next = rule.next<IsGaenet>(j, lane, b[j][lane], g, omega);
    alignment += (next - b[j][lane]) * (next - previous[j][lane]);
    return next;
  }
};

}  // namespace skerry::regress
