#pragma once

#include "solve/moments.hpp"

namespace skerry {

template <class T>
class MomentKernels {
 public:
  static const MomentKernels& get();

  /// gap = x - mean; mean += share gap; squares += gap (x - mean), in the layout of Moments.
  virtual void welford(const T* values, Index count, double share, double* moments) const = 0;

 protected:
  ~MomentKernels() = default;
};

}  // namespace skerry
