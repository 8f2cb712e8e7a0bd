#pragma once

#include "field/modal/solver.hpp"

namespace skerry::field {

/// One map's problem again, on a grid with about a sixth of the side. Holes and borders spoil the
/// uniform weight's preconditioner only where the signal is strong, which is at the longest waves.
/// Solving for those here leaves a few iterations on the full grid.
template <class T>
struct CoarseProblem {
  /// Nothing for a grid too small to gain from it.
  static std::unique_ptr<CoarseProblem> create(const ModalSystem<T>& fine,
                                               const ModalFactors<T>& fine_factors);
  CoarseProblem(const ModalSystem<T>& fine, const ModalFactors<T>& fine_factors,
                const Extents& grid);

  /// A mode that both grids have, as entries of their tables.
  struct Link {
    Index fine;
    Index coarse;
    /// -1 where one grid holds the mode at -k, which is its conjugate.
    T sign;
    T copies;
  };

  ModalSystem<T> system;
  ModalFactors<T> factors;
  std::vector<Link> links;
};

/// The preconditioner z = r + d, where d is what the coarse solve changes in its modes.
template <class T>
class CoarseCorrection {
 public:
  CoarseCorrection(const CoarseProblem<T>& problem, Team& team);

  /// Finds d. Returns the sums of r d, of (z² - r²) times the scale, and of z times the last r.
  /// The last would be 0 if the coarse solves were exact.
  Sums update(const Buffer<Pack<T>>& residual);
  /// Turns the residual of `update` into z, or back.
  void apply(const Buffer<Pack<T>>& residual, bool corrected) const;

 private:
  const CoarseProblem<T>& problem_;
  Team alone_;
  ModalSolver<T> solver_;
  std::vector<std::complex<T>> residuals_;
  std::vector<std::complex<T>> changes_;
};

}  // namespace skerry::field
