#pragma once

#include <deque>

#include "field/kernels/wiener.hpp"
#include "field/wiener_system.hpp"
#include "solve/conjugate_gradient.hpp"

namespace skerry::field {

struct SolveLimits {
  double tolerance;
  Index max_iterations;
  /// Called once an iteration, with the share of the error's digits that are won.
  std::function<void(double)> progress;
};

/// Prior draws as the signal has them, and as the instrument sees them if there is a beam.
template <class T>
struct Simulator {
  Simulator(const Prior& prior, const FourierPlan<T>& plan, double unit)
      : signal(prior, plan, false, unit) {
    if (prior.power().has_beam()) seen.emplace(prior, plan, true, unit);
  }

  PriorDraws<T> signal;
  std::optional<PriorDraws<T>> seen;
};

/// The vectors for solving one WienerSystem. Its solves throw ConvergenceError if they fail.
template <class T>
class WienerSolver final : private PreconditionedSystem {
 public:
  WienerSolver(const WienerSystem<T>& system, SolveLimits limits, Team& team);

  /// Each leaves its result in `signal()`, and returns the iterations taken.
  Index filter();
  /// A posterior draw: a prior draw plus the filter of the real data less data simulated from it.
  Index draw(const Simulator<T>& simulator, const StreamKey& key);
  /// Solves for WienerSystem::mean_weights.
  Grid<T> mean_weights();

  const Grid<T>& signal() const { return arrays_.signal; }
  /// The estimated relative error of the last result.
  double error() const { return error_; }

 private:
  /// An earlier iterate's inpainted residual, and how far the signal has moved since.
  struct Iterate {
    double residual;
    double moved;
  };

  bool converged() override;
  double precondition() override;
  double search(double beta) override;
  void step(double alpha) override;

  Index solve(double absolute_goal);
  void fit_mean();
  void clear_padding() const;
  template <class Kernel>
  Sums over_image(const Kernel& kernel);

  const WienerSystem<T>& system_;
  const WienerKernels<T>& kernels_ = WienerKernels<T>::get();
  SolveLimits limits_;
  Team& team_;
  Extents image_;
  WienerArrays<T> arrays_;
  FourierWork<T> fourier_;
  std::optional<FourierWork<T>> small_fourier_;
  PyramidWork<T> pyramid_;
  /// S Bᵀ p, where a beam makes it differ from B S Bᵀ p.
  Grid<T> sharp_change_;
  /// y, which only `mean_weights` needs.
  Grid<T> dual_;

  const Grid<T>* smooth_ = nullptr;
  double misfit_ = 0;
  double signal_norm_ = 0;
  double absolute_goal_ = 0;
  double error_ = 0;
  std::deque<Iterate> history_;
};

}  // namespace skerry::field
