#include "solve/conjugate_gradient.hpp"

#include <cmath>

namespace skerry {

std::optional<Index> conjugate_gradient(PreconditionedSystem& system, Index max_iterations) {
  double previous = HUGE_VAL;
  for (Index iteration = 0;; ++iteration) {
    if (system.converged()) return iteration;
    if (iteration == max_iterations) return std::nullopt;
    const double product = system.precondition();
    const double alpha = product / system.search(product / previous);
    if (!std::isfinite(alpha) || alpha <= 0) return std::nullopt;
    system.step(alpha);
    previous = product;
  }
}

}  // namespace skerry
