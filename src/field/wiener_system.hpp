#pragma once

#include "field/problem.hpp"
#include "field/pyramid.hpp"

namespace skerry::field {

/// The Wiener filter in dual form: solve (B S Bᵀ + N) y = d on the observed pixels, and s = S Bᵀ y.
/// It never inverts S, so modes may have no power, and an open boundary adds no unknowns.
///
/// Were the noise 1 everywhere, the inverse would be the convolution P = 1 / (B S Bᵀ + 1). With
/// holes and excess noise N' = N - 1, r·K⁻¹r is the least value of t·Pt + (r - t)²/N' over
/// complete images t. The preconditioner takes that form at a cheap guess for the best t:
///
///     c = 1 / (v + N'),  a = v c,  u = U(c r),  t = u + a (r - u),  h = c (1 - a) (r - u)
///     g = P t,  z = a g + h + c Uᵀ((1 - a) g - h)
///
/// U is the Pyramid, and v = 1 / mean(P) is a pixel's variance given all the others.
/// It is symmetric and positive definite however poor the guess. Units are those of Observations.
template <class T>
struct WienerSystem {
  WienerSystem(Problem& problem, Team& team);
  void move_to(Gpu* gpu);

  /// Bytes for the system and `solvers` solvers.
  static double bytes_of(const SignalPower& power, const Extents& grid, int solvers);

  const FourierPlan<T>& inverse_plan() const { return small_plan ? *small_plan : plan; }

  Observations<T> observed;
  FourierPlan<T> plan;
  /// With an open boundary, the preconditioner needs far less padding than the covariance.
  std::optional<FourierPlan<T>> small_plan;
  /// B S Bᵀ, then S Bᵀ if there is a beam, then P.
  ModeTable<T> seen_covariance;
  ModeTable<T> cross_covariance;
  ModeTable<T> inverse;
  double local_variance = 1;
  /// The largest gain from a mode of t to the signal.
  double largest_gain = 0;
  std::optional<Pyramid<T>> pyramid;
  /// If the mean is fitted, its estimate is the dot product of these with the data.
  Grid<T> mean_weights;
};

}  // namespace skerry::field
