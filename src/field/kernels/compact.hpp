#pragma once

#include "core/kernels/fft.hpp"
#include "core/team.hpp"

namespace skerry::field {

/// One line of a CompactSolver's vectors and tables, in the notation of compact_solver.hpp.
template <class T>
struct CompactLine {
  Pack<T>* solution;
  Pack<T>* residual;
  /// Each word holds the upper halves of a real and an imaginary part.
  T* direction;
  /// S and B, as ModeTables. An absent beam is 1.
  const T* variances;
  const T* beam;
  std::span<const std::int32_t> columns;
  const RowGroup<T>& group;
  double weight;
  /// Makes a transform unitary.
  double scale;
};

/// Sums over a line count both k and -k. `modes` is a line of the transform.
template <class T>
class CompactKernels {
 public:
  static const CompactKernels& get();

  /// r += sqrt(H) times white noise of variance 2, as unit noise.
  virtual void add_noise(const CompactLine<T>& line, const Pack<T>* white) const = 0;
  /// p = r + beta p, rounded, and modes = B G p. Returns the sums of H p² and r p.
  virtual Sums turn(const CompactLine<T>& line, double beta, Pack<T>* modes) const = 0;
  /// z += alpha p, and r -= alpha (H p + G B modes).
  /// Returns the sums of r², and of r², z² and p² times G².
  virtual Sums step(const CompactLine<T>& line, const Pack<T>* modes, double alpha) const = 0;
  /// modes = G z
  virtual void signal(const CompactLine<T>& line, Pack<T>* modes) const = 0;

 protected:
  ~CompactKernels() = default;
};

}  // namespace skerry::field
