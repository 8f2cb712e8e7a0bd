#pragma once

#include "core/gpu.hpp"

namespace skerry {

/// A set of kernels for arrays that are on `gpu`, or on the host if that is null.
template <template <class> class Kernels, class T>
const Kernels<T>& kernels_on(const Gpu* gpu) {
  return gpu ? gpu->kernels<Kernels<T>>(sizeof(T) == 8) : Kernels<T>::get();
}

}  // namespace skerry
