#pragma once

#include <optional>

#include "skerry/array.hpp"

namespace skerry {

/// A positive-definite system A x = b with a preconditioner M. It owns the residual r, the search
/// direction p and the solution, so that it can fuse their updates with its operators.
class PreconditionedSystem {
 public:
  virtual ~PreconditionedSystem() = default;
  /// Judges the present residual. It is called once before each `precondition`.
  virtual bool converged() = 0;
  /// z = M⁻¹ r. Returns r·z.
  virtual double precondition() = 0;
  /// p = z + beta p. Returns p·Ap.
  virtual double search(double beta) = 0;
  /// x += alpha p, and r -= alpha A p.
  virtual void step(double alpha) = 0;
};

/// Returns the iterations taken, or nothing if they ran out or rounding broke the recurrence.
std::optional<Index> conjugate_gradient(PreconditionedSystem& system, Index max_iterations);

}  // namespace skerry
