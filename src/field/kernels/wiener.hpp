#pragma once

#include "core/random.hpp"
#include "core/team.hpp"

namespace skerry::field {

/// The vectors of a WienerSolver, in the notation of wiener_system.hpp. `work` has the shape of
/// the preconditioner's grid, and the others that of the image.
template <class T>
struct WienerArrays {
  const Grid<T>& noise;
  double local_variance;
  Grid<T> residual;
  Grid<T> direction;
  Grid<T> signal;
  Grid<T> work;
};

/// One pass through memory each. `smooth` is a result of the pyramid; u is its interpolation.
/// Rows are the image's unless stated.
template <class T>
class WienerKernels {
 public:
  static constexpr char symbol[] = "wiener";
  static const WienerKernels& get();

  /// residual = data - seen - sqrt(noise) normal, where observed. `seen` may be the residual.
  virtual void subtract_simulation(const WienerArrays<T>& arrays, const Grid<T>& data,
                                   const Grid<T>& seen, const StreamKey& key, Range rows) const = 0;
  /// With work = B S Bᵀ p: residual -= alpha (work + noise p); signal += alpha change;
  /// work = c residual. Returns the sums of signal, signal² and change², and one
  /// that is 0 only if every residual is within 2% of its pixel's noise.
  virtual Sums step(const WienerArrays<T>& arrays, const Grid<T>& change, double alpha,
                    Range rows) const = 0;
  /// work = t, on rows of the preconditioner's grid. Returns t² over the image, and h (r - u).
  virtual Sums inpaint(const WienerArrays<T>& arrays, const Grid<T>& smooth, Range rows) const = 0;
  /// With work = g: p = beta p + a g + h, and work = (1 - a) g - h.
  virtual void begin_direction(const WienerArrays<T>& arrays, const Grid<T>& smooth, double beta,
                               Range rows) const = 0;
  /// p += c u. Returns the sum of noise p².
  virtual Sums finish_direction(const WienerArrays<T>& arrays, const Grid<T>& smooth,
                                Range rows) const = 0;
  /// work = 0 outside the image, on rows of the preconditioner's grid.
  virtual void clear_padding(const WienerArrays<T>& arrays, Range rows) const = 0;
  virtual Sums dot(const Grid<T>& a, const Grid<T>& b, Range rows) const = 0;
  /// out += factor in + offset
  virtual void add(const Grid<T>& in, T factor, T offset, const Grid<T>& out, Range rows) const = 0;

 protected:
  ~WienerKernels() = default;
};

}  // namespace skerry::field
