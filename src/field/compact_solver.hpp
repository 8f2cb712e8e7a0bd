#pragma once

#include "field/kernels/compact.hpp"
#include "field/options.hpp"
#include "field/problem.hpp"
#include "field/weighted_strips.hpp"
#include "solve/conjugate_gradient.hpp"
#include "solve/error_estimate.hpp"

namespace skerry::field {

/// The posterior of a periodic image that is too large for a WienerSolver. With the mean weight w,
/// H = 1 / (1 + w S B²), G² = S H and s = G z, it solves (H + G B W B G) z = G B W d in Fourier
/// space. It holds z, the residual, one transform and the search direction, which needs only half
/// the digits because both updates use it as rounded. The weights W stream from a scratch file.
template <class T>
class CompactSolver final : private PreconditionedSystem {
 public:
  /// Unless it is `drawing`, it can solve only once.
  CompactSolver(Problem& problem, bool drawing, Team& team);

  static double bytes_of(const Problem& problem);

  /// Finds the filter, or with a key, a posterior draw. Returns the iterations taken.
  Index solve(const StreamKey* key, SolveLimits limits);

  const Grid<T>& signal() const { return signal_; }
  const OutputUnits& units() const { return units_; }
  double error() const { return error_; }

 private:
  bool converged() override;
  double precondition() override { return sums_[0]; }
  double search(double beta) override;
  void step(double alpha) override;

  CompactLine<T> line_of(Index group) const;
  void start(const StreamKey* key);
  void finish();

  const CompactKernels<T>& kernels_ = CompactKernels<T>::get();
  Team& team_;
  OutputUnits units_;
  FourierPlan<T> plan_;
  ModeTable<T> variances_;
  ModeTable<T> beam_;
  WeightedStrips<T> observed_;
  std::optional<FourierWork<T>> work_;
  Buffer<Pack<T>> solution_;
  Buffer<Pack<T>> residual_;
  Buffer<T> direction_;
  Grid<T> signal_;

  SolveLimits limits_ = {};
  Sums sums_{};
  ErrorEstimate estimate_{100};
  bool drawing_;
  double error_ = 0;
};

}  // namespace skerry::field
