#pragma once

#include "field/modal/system.hpp"
#include "field/options.hpp"
#include "solve/conjugate_gradient.hpp"
#include "solve/error_estimate.hpp"

namespace skerry::field {

/// The prior S, factored for a uniform weight w of each map: G Gᵀ = (S⁻¹ + w R²)⁻¹, with columns
/// that make H = Gᵀ S⁻¹ G diagonal. Both are finite where S is zero or infinite.
template <class T>
struct ModalFactors {
  explicit ModalFactors(const ModalSystem<T>& system);
  void move_to(Gpu* gpu);

  /// G, by rows.
  std::vector<Buffer<T>> mixing;
  /// H, and the squared length of each column of G.
  std::vector<Buffer<T>> prior;
  std::vector<Buffer<T>> scale;
};

template <class T>
struct CoarseProblem;
template <class T>
class CoarseCorrection;

/// Solves for the posterior in Fourier space. With s = G z, the normal equations are
/// (H + Gᵀ Rᵀ W R G) z = Gᵀ Rᵀ W d, whose matrix is the identity if the weights W are uniform.
template <class T>
class ModalSolver final : private PreconditionedSystem {
 public:
  /// With `whole_grid`, it can take messenger steps too. Those, and `coarse`, need the host.
  ModalSolver(const ModalSystem<T>& system, const ModalFactors<T>& factors, bool whole_grid,
              SolveLimits limits, Team& team, const CoarseProblem<T>* coarse = nullptr);
  ~ModalSolver() override;

  /// Finds the filter, or with a key, a posterior draw. Returns the iterations taken.
  Index solve(const StreamKey* key);
  /// Returns one map's z for the right side that `fill` writes, as far as the limits allow.
  const Buffer<Pack<T>>& solve_roughly(const std::function<void(const Buffer<Pack<T>>&)>& fill);

  /// The pixel half of a messenger step: draws t given s, or without a key, takes its mean.
  /// Returns Rᵀ t. The factors may change before the other half, for which they need w = 1.
  const Modes<T>& send_messenger(const StreamKey* key);
  void receive_messenger(const StreamKey* key);

  /// The signal of one map.
  void signal(Index map, const Grid<T>& image);
  /// Rᵀ d, for the first map.
  void adjoint_of_data(const Grid<T>& image);

 private:
  bool converged() override;
  double precondition() override { return sums_[0] + corrections_[0]; }
  double search(double beta) override;
  void step(double alpha) override;

  ModalLine<T> line_of(Index map, Index group) const;
  /// One map's line of G `modes`, in the spare room.
  const Pack<T>* mix(const Modes<T>& modes, Index map, Index group, int worker) const;
  /// Gathers Gᵀ Rᵀ pixels into `product_`.
  void gather_product(Index group, int worker);

  const ModalSystem<T>& system_;
  const ModalFactors<T>& factors_;
  const ModalKernels<T>& kernels_;
  SolveLimits limits_;
  Team& team_;
  Index maps_;
  ModalWork<T> work_;
  Index length_;
  Modes<T> solution_;
  Modes<T> residual_;
  Modes<T> direction_;
  /// One line of each map, for each worker.
  std::vector<Buffer<Pack<T>>> product_;
  Sums sums_{};
  std::unique_ptr<CoarseCorrection<T>> coarse_;
  Sums corrections_{};
  ErrorEstimate estimate_{100};
  double largest_residual_ = 0;
  double error_ = 0;
};

}  // namespace skerry::field
