#pragma once

#include "core/kernels/fft.hpp"
#include "core/team.hpp"

namespace skerry::field {

/// One line of a ModalSolver's vectors and tables, in the notation of modal/solver.hpp.
template <class T>
struct ModalLine {
  Pack<T>* solution;
  Pack<T>* residual;
  Pack<T>* direction;
  const T* prior;
  const T* scale;
  Index count;
  /// The rows of each `group_length` packs. On the host, that is the whole line.
  const RowGroup<T>* groups;
  Index group_length;
};

/// Tables have one entry for each lane of each pack. Sums over a line count both k and -k.
template <class T>
class ModalKernels {
 public:
  static constexpr char symbol[] = "modal";
  static const ModalKernels& get();

  /// out = factor table in, or with `add`, out += that. An absent table is 1.
  virtual void multiply(const Pack<T>* in, const T* table, double factor, bool add, Index count,
                        Pack<T>* out) const = 0;
  /// out += noise sqrt(variances / 2). An absent table is 1.
  virtual void add_noise(const Pack<T>* noise, const T* variances, Index count,
                         Pack<T>* out) const = 0;
  /// strip *= weights. Returns the sum of weights strip².
  virtual double weigh(Pack<T>* strip, const Pack<T>* weights, Index count) const = 0;
  /// strip = weights data + sqrt(weights) strip, or unless `noisy`, the first term alone.
  virtual void weigh_data(Pack<T>* strip, const Pack<T>* weights, const Pack<T>* data, Index count,
                          bool noisy) const = 0;
  /// p = r + beta p. Returns the sum of H p².
  virtual double turn(const ModalLine<T>& line, double beta) const = 0;
  /// z += alpha p, and r -= alpha (H p + product).
  /// Returns the sums of r², and of r², z² and p² times the scale.
  virtual Sums step(const ModalLine<T>& line, const Pack<T>* product, double alpha) const = 0;

 protected:
  ~ModalKernels() = default;
};

}  // namespace skerry::field
