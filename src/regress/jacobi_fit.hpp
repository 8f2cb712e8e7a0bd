#pragma once

#include "regress/batch_solver.hpp"

// The weighted Jacobi iteration of Cross et al., with a stable weight and restarted momentum.
// Each step is one product with the Gram matrix, on a GPU if the loss has a copy there.
namespace skerry::regress {

struct JacobiWeight {
  double omega;
  /// A weight of the user's is never changed; divergence is then an error.
  bool is_given;
};

/// Just under the inverse of the largest eigenvalue of the working set's Gram matrix.
double stable_omega(Loss& loss, std::span<const Term> terms);

/// The elastic net, with a soft threshold after each step.
void solve_by_jacobi(Loss& loss, Batch& state, const Stopping& stopping, JacobiWeight& weight);

/// GAENET's penalty on a column is λ l1 b² / (b² + θ) + l2 b², with θ in the column's own scale.
/// Returns each lane's largest slope of the objective, over the target's norm.
Lanes solve_gaenet(Loss& loss, Batch& state, std::span<const double> thetas, double relative_theta,
                   const Stopping& stopping, JacobiWeight& weight);

}  // namespace skerry::regress
