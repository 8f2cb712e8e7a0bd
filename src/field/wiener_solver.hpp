#pragma once

#include "field/kernels/wiener.hpp"
#include "field/options.hpp"
#include "field/wiener_system.hpp"
#include "solve/conjugate_gradient.hpp"
#include "solve/error_estimate.hpp"

namespace skerry::field {

/// Prior draws as the signal has them, and as the instrument sees them if there is a beam.
template <class T>
struct Simulator {
  Simulator(const Prior& prior, const FourierPlan<T>& plan, double unit)
      : signal(prior, plan, false, unit) {
    if (prior.power().has_beam()) seen.emplace(prior, plan, true, unit);
  }
  void move_to(Gpu* gpu) {
    signal.move_to(gpu);
    if (seen) seen->move_to(gpu);
  }

  PriorDraws<T> signal;
  std::optional<PriorDraws<T>> seen;
};

/// The vectors for solving one WienerSystem. Its solves throw ConvergenceError if they fail.
/// With a GPU's team, the system and any simulator must have moved there.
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
  bool converged() override;
  double precondition() override;
  double search(double beta) override;
  void step(double alpha) override;

  Index solve(bool drawing);
  void fit_mean();
  template <class Kernel>
  Sums over_image(const Kernel& kernel);

  const WienerSystem<T>& system_;
  const WienerKernels<T>& kernels_;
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
  bool drawing_ = false;
  bool within_noise_ = false;
  double error_ = 0;
  ErrorEstimate estimate_{12};
};

}  // namespace skerry::field
