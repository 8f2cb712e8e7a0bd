#include "core/gpu.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "core/module.hpp"
#include "core/ranks.hpp"
#include "skerry/error.hpp"

namespace skerry {
namespace {

/// The tests name a build of the same kernels for the host.
void* cuda_symbol(const std::string& name) {
  const char* module = std::getenv("SKERRY_CUDA_MODULE");  // NOLINT(concurrency-mt-unsafe)
  try {
    return module_symbol(module ? module : "cuda", ("skerry_cuda_" + name).c_str());
  } catch (const Error& error) {
    throw InputError(
        fmt::format("--device cuda needs a Skerry that was built with nvcc: {}", error.what()));
  }
}

}  // namespace

Gpu* Gpu::of(const Execution& execution) {
  if (execution.device == Device::cpu) return nullptr;
  return reinterpret_cast<Gpu* (*)(int)>(cuda_symbol("open"))(Ranks::of(execution).local_rank());
}

const void* Gpu::find_kernels(const char* symbol, bool wide) {
  return reinterpret_cast<const void* (*)(bool)>(cuda_symbol(symbol))(wide);
}

void Gpu::require_memory(double bytes, std::string_view purpose) {
  constexpr double gib = 1 << 30;
  if (bytes < gib / 16) return;
  if (const double available = free_bytes(); bytes > available) {
    throw InputError(
        fmt::format("{} needs {:.1f} GiB of GPU memory, but the {} has {:.1f} GiB free", purpose,
                    bytes / gib, name(), available / gib));
  }
}

void require_cpu(const Execution& execution, std::string_view job) {
  if (execution.device == Device::cpu) return;
  throw InputError(fmt::format("{} does not run on a GPU; use --device cpu", job));
}

}  // namespace skerry
