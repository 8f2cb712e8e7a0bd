#pragma once

#include <functional>

#include "field/kernels/pyramid.hpp"

namespace skerry::field {

/// The coefficients of U, a multigrid sweep that fits a smooth field u to weighted values r.
/// From the coarsest level down, each corrects the one above with a damped Jacobi step on the
/// least-squares fit, so holes are filled from the scale that spans them.
template <class T>
struct Pyramid {
  /// `power` gives the prior variance of a mode at a frequency in cycles a pixel.
  Pyramid(const Grid<T>& weights, const std::function<double(double)>& power, Team& team);

  static double bytes_of(const Extents& grid);

  struct Level {
    std::vector<Grid<T>> mass;
    Grid<T> step;
  };
  /// From half of the grid's size down to one node.
  std::vector<Level> levels;
};

/// The working arrays for applying one Pyramid.
template <class T>
class PyramidWork {
 public:
  PyramidWork(const Pyramid<T>& pyramid, Team& team);

  /// U applied to weights times values. The result is on the first coarse level, to be
  /// interpolated.
  const Grid<T>& fit(const Grid<T>& weighted);
  /// The transpose of U, likewise.
  const Grid<T>& fit_adjoint(const Grid<T>& values);

 private:
  void restrict_to(std::size_t level, const Grid<T>& fine);
  template <class Kernel>
  void sweep(std::size_t level, const Kernel& kernel);

  const PyramidKernels<T>& kernels_;
  Team& team_;
  std::vector<PyramidLevel<T>> levels_;
  /// Stands above the coarsest level.
  Grid<T> zero_;
};

}  // namespace skerry::field
