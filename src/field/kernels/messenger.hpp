#pragma once

#include "core/fft_plan.hpp"
#include "core/random.hpp"

namespace skerry::field {

/// The wave patterns, along rows and along columns, whose products a chain's diagnostics follow.
constexpr Index patterns = 3;

template <class T>
class MessengerKernels {
 public:
  static const MessengerKernels& get();

  /// The pixel half of a step: s += w (d - s) + sqrt(variance (1 - w)) normal, with w = T / N.
  /// Without `normals` there is no noise, and without `data` they are 0.
  virtual void update_pixels(Pack<T>* signal, const Pack<T>* weights, const Pack<T>* data,
                             Index count, double variance, NormalStream* normals) const = 0;
  /// sums[i][j] += the sum of rows[row][i] columns[j] signal[row]
  virtual void project(const Pack<T>* signal, Index count, const T (*rows)[patterns],
                       const Pack<T>* columns, double (*sums)[patterns]) const = 0;

  /// Adds a sample that has this `share` of all so far. A pack of means alternates with one of
  /// summed squared deviations.
  virtual void welford(const Pack<T>* signal, Index count, double share,
                       Pack<T>* moments) const = 0;

 protected:
  ~MessengerKernels() = default;
};

}  // namespace skerry::field
