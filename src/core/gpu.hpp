#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "skerry/execution.hpp"

namespace skerry {

/// This process's GPU, which the CUDA module supplies. Its calls and kernels run in the order in
/// which they are made. Buffer and Grid hold its memory.
class Gpu {
 public:
  /// Null if the job is to run on the CPU. Throws InputError if there is no GPU to be had.
  static Gpu* of(const Execution& execution);

  /// The module's one instance of an abstract set of kernels, which names it in `Kernels::symbol`.
  /// The module defines it with SKERRY_OFFER_GPU_KERNELS.
  template <class Kernels>
  const Kernels& kernels(bool wide = false) const {
    return *static_cast<const Kernels*>(find_kernels(Kernels::symbol, wide));
  }
  /// Throws InputError if `bytes` is more than is free.
  void require_memory(double bytes, std::string_view purpose);

  virtual std::string name() = 0;
  virtual double free_bytes() = 0;
  /// Zeroed. Throws InputError if there is no room.
  virtual void* allocate(std::size_t size) = 0;
  virtual void release(void* start) noexcept = 0;
  /// Either side may be on the host, and is then finished with when this returns.
  virtual void copy(const void* from, std::size_t size, void* to) = 0;
  virtual void clear(void* start, std::size_t size) = 0;
  /// Returns once all kernels have finished.
  virtual void wait() = 0;

 protected:
  ~Gpu() = default;

 private:
  static const void* find_kernels(const char* symbol, bool wide);
};

/// Throws InputError if a GPU was asked for. `job` says what has no way to use one.
void require_cpu(const Execution& execution, std::string_view job);

}  // namespace skerry
