#pragma once

#include <optional>

#include "regress/active_set.hpp"

namespace skerry::regress {

/// Eight values of λ on one working set, and how far their solution has come.
struct Batch {
  std::vector<Term> terms;
  Lanes lambda = {};
  Panel b;
  /// Zᵀ r and ‖r‖² at `b`, once a solver has returned.
  Panel g;
  Lanes residual_square = {};
};

struct Stopping : Accuracy {
  Index max_iterations;
  /// Called now and then. It may throw.
  std::function<void()> poll;
};

/// Refreshes the batch's slopes, and returns its largest relative gap.
double worst_gap(Loss& loss, Batch& state, const Stopping& stopping);

[[noreturn]] void fail_to_converge(const Stopping& stopping, double reached);

/// Nesterov's momentum for each lane, restarted where it stops helping.
class Momentum {
 public:
  explicit Momentum(const Panel& b) : previous_(b), start_(b) {}

  /// Moves `b` on from its last change, and returns the weights that it used.
  const Lanes& advance(Panel& b);
  /// Measures the step from the advanced point to `state.b`.
  Movement judge(const Batch& state);
  void restart(Index lane) { age_[lane] = 0; }

 private:
  Panel previous_;
  Panel start_;
  Lanes age_ = {};
  Lanes beta_ = {};
};

/// Coordinate descent with momentum, or Newton steps where it has found that those are cheaper.
class BatchSolver {
 public:
  void solve(Loss& loss, Batch& state, const Stopping& stopping);
  /// For a batch whose gaps another method has brought within the tolerance. Where rounding could
  /// hide a descent from them, takes Newton steps to find it, or throws.
  void confirm(Loss& loss, Batch& state, const Stopping& stopping);

 private:
  /// Returns the sweeps taken, or nothing if `limit` was not enough.
  static std::optional<Index> descend(Loss& loss, Batch& state, const Stopping& stopping,
                                      Index limit);
  bool take_newton_steps(Loss& loss, Batch& state, const Stopping& stopping);

  ActiveSet active_;
  double expected_sweeps_ = 30;
};

}  // namespace skerry::regress
