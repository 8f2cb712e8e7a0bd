#pragma once

#include <cstdlib>

#include "core/gpu.hpp"

namespace skerry {

/// Runs the GPU's kernels: on the host, unless SKERRY_CUDA_MODULE is "cuda". Suites that use it
/// have names that start with Gpu, by which the GPU kit picks them.
inline Execution on_gpu() {
  setenv("SKERRY_CUDA_MODULE", "cuda_on_host", 0);  // NOLINT(concurrency-mt-unsafe)
  return {.device = Device::cuda};
}

}  // namespace skerry
