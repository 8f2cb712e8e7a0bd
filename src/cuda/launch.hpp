#pragma once

// The few ways in which a kernel is launched. Under nvcc they run on the GPU; under any other
// compiler they are loops, so that machines without one test the same indexing and maths.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

#include "core/gpu.hpp"
#include "core/memory.hpp"

#ifdef __CUDACC__
/// Marks a launched lambda: `[=] SKERRY_KERNEL(Index i) {...}`.
#define SKERRY_KERNEL __device__
/// Marks a function that kernels call.
#define SKERRY_DEVICE __device__ __forceinline__
#else
#define SKERRY_KERNEL
#define SKERRY_DEVICE inline
#endif

/// Exports sets of kernels to Gpu::kernels, as `const Interface& (bool wide)`.
#define SKERRY_OFFER_GPU_KERNELS(symbol, Narrow, Wide)     \
  extern "C" const void* skerry_cuda_##symbol(bool wide) { \
    static const Narrow narrow_kernels{};                  \
    static const Wide wide_kernels{};                      \
    if (wide) return &wide_kernels;                        \
    return &narrow_kernels;                                \
  }

namespace skerry::cuda {

constexpr int warp_size = 32;

/// The GPU that Gpu::of opened.
Gpu* gpu();
/// The multiprocessors, and the most shared memory that one block can have.
int processor_count();
std::size_t shared_limit();

/// Surrounds each launch, and throws Error if it failed. On the host it opens the stand-in's
/// memory, which is closed at other times, so that a stray access from outside a kernel crashes.
struct Launch {
  Launch();
  ~Launch() noexcept(false);
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
};

#ifdef __CUDACC__

template <class T>
SKERRY_DEVICE void atomic_add(T* total, T value) {
  atomicAdd(total, value);
}

/// 32 threads in step. Code outside its calls runs on all of them, with the same values.
struct Warp {
  Index index;

  /// Calls task(lane) on each.
  template <class Task>
  SKERRY_DEVICE void each(const Task& task) const {
    task(static_cast<int>(threadIdx.x % warp_size));
    __syncwarp();
  }
  /// Folds the values of term(lane), which are plain numbers, with an associative `combine`.
  template <class Term, class Combine>
  SKERRY_DEVICE auto reduce(const Term& term, const Combine& combine) const {
    auto value = term(static_cast<int>(threadIdx.x % warp_size));
    for (int gap = warp_size / 2; gap > 0; gap /= 2)
      value = combine(value, __shfl_xor_sync(~0U, value, gap));
    return value;
  }
  template <class Term>
  SKERRY_DEVICE auto sum(const Term& term) const {
    return reduce(term, [](auto a, auto b) { return a + b; });
  }
  /// Calls task() on one of them.
  template <class Task>
  SKERRY_DEVICE void once(const Task& task) const {
    if (threadIdx.x % warp_size == 0) task();
  }
};

/// A value that each thread of a block keeps from one call of `each` to the next.
template <class T>
struct PerThread {
  T value = {};
  SKERRY_DEVICE T& operator[](int /*thread*/) { return value; }
};

/// Threads that share memory. Code outside its calls runs on all of them, with the same values.
struct Block {
  Index index;
  int threads;

  /// It starts with any content.
  template <class T>
  SKERRY_DEVICE T* shared() const {
    extern __shared__ __align__(16) std::byte memory[];
    return reinterpret_cast<T*>(memory);
  }
  /// Calls task(thread) on each, and waits for all.
  template <class Task>
  SKERRY_DEVICE void each(const Task& task) const {
    task(static_cast<int>(threadIdx.x));
    __syncthreads();
  }
  /// Calls task(Warp) on each of its warps, which count from 0, and waits for all.
  template <class Task>
  SKERRY_DEVICE void each_warp(const Task& task) const {
    task(Warp{threadIdx.x / warp_size});
    __syncthreads();
  }
  /// The sum of term(thread), in a fixed order.
  template <class Term>
  SKERRY_DEVICE double sum(const Term& term) const {
    __shared__ double parts[warp_size];
    const double part =
        Warp{}.sum([&](int) { return static_cast<double>(term(static_cast<int>(threadIdx.x))); });
    parts[threadIdx.x / warp_size] = part;
    __syncthreads();
    const double total =
        Warp{}.sum([&](int lane) { return lane < threads / warp_size ? parts[lane] : 0; });
    __syncthreads();
    return total;
  }
  template <class Task>
  SKERRY_DEVICE void once(const Task& task) const {
    if (threadIdx.x == 0) task();
  }
};

template <class Task>
__global__ void __launch_bounds__(256) run_items(Index count, const __grid_constant__ Task task) {
  const Index index = Index{blockIdx.x} * 256 + threadIdx.x;
  if (index < count) task(index);
}

template <class Task>
__global__ void __launch_bounds__(256) run_warps(Index count, const __grid_constant__ Task task) {
  const Index index = (Index{blockIdx.x} * 256 + threadIdx.x) / warp_size;
  if (index < count) task(Warp{index});
}

template <int MostThreads, int LeastBlocks, class Task>
__global__ void __launch_bounds__(MostThreads, LeastBlocks)
    run_blocks(const __grid_constant__ Task task) {
  task(Block{blockIdx.x, static_cast<int>(blockDim.x)});
}

/// Calls task(index) for each index below `count`, in any order.
template <class Task>
void for_each(Index count, const Task& task) {
  const Launch launch;
  if (count > 0) run_items<<<ceil_div(count, 256), 256>>>(count, task);
}

/// Calls task(Warp) on `count` warps.
template <class Task>
void for_warps(Index count, const Task& task) {
  const Launch launch;
  if (count > 0) run_warps<<<ceil_div(count * warp_size, 256), 256>>>(count, task);
}

/// Calls task(Block) on `count` blocks, whose `threads` are a multiple of 32. Registers are
/// rationed so that `LeastBlocks` blocks of `MostThreads` fit on a multiprocessor.
template <int MostThreads, int LeastBlocks = 1, class Task>
void for_blocks(Index count, int threads, std::size_t shared_bytes, const Task& task) {
  const Launch launch;
  const auto kernel = run_blocks<MostThreads, LeastBlocks, Task>;
  if (shared_bytes > 32 << 10) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         static_cast<int>(shared_limit()));
  }
  if (count > 0) kernel<<<count, threads, shared_bytes>>>(task);
}

#else

// The loops run backwards, so that code which leans on their order goes wrong here too.

template <class T>
void atomic_add(T* total, T value) {
  *total += value;
}

struct Warp {
  Index index;

  template <class Task>
  void each(const Task& task) const {
    for (int lane = warp_size; lane-- > 0;) task(lane);
  }
  template <class Term, class Combine>
  auto reduce(const Term& term, const Combine& combine) const {
    auto value = term(warp_size - 1);
    for (int lane = warp_size - 1; lane-- > 0;) value = combine(value, term(lane));
    return value;
  }
  template <class Term>
  auto sum(const Term& term) const {
    return reduce(term, [](auto a, auto b) { return a + b; });
  }
  template <class Task>
  void once(const Task& task) const {
    task();
  }
};

template <class T>
struct PerThread {
  std::vector<T> values = std::vector<T>(1024);
  T& operator[](int thread) { return values[thread]; }
};

struct Block {
  Index index;
  int threads;
  std::byte* memory;

  template <class T>
  T* shared() const {
    return reinterpret_cast<T*>(memory);
  }
  template <class Task>
  void each(const Task& task) const {
    for (int thread = threads; thread-- > 0;) task(thread);
  }
  template <class Task>
  void each_warp(const Task& task) const {
    for (int warp = threads / warp_size; warp-- > 0;) task(Warp{warp});
  }
  template <class Term>
  double sum(const Term& term) const {
    double total = 0;
    each([&](int thread) { total += static_cast<double>(term(thread)); });
    return total;
  }
  template <class Task>
  void once(const Task& task) const {
    task();
  }
};

template <class Task>
void for_each(Index count, const Task& task) {
  const Launch launch;
  for (Index index = count; index-- > 0;) task(index);
}

template <class Task>
void for_warps(Index count, const Task& task) {
  for_each(count, [&](Index index) { task(Warp{index}); });
}

template <int MostThreads, int LeastBlocks = 1, class Task>
void for_blocks(Index count, int threads, std::size_t shared_bytes, const Task& task) {
  if (threads > MostThreads || threads % warp_size != 0 || shared_bytes > shared_limit())
    std::abort();
  std::vector<std::byte> memory(shared_bytes);
  for_each(count, [&](Index index) {
    // These bytes read as NaN.
    std::ranges::fill(memory, std::byte{0xff});
    task(Block{index, threads, memory.data()});
  });
}

#endif

/// Calls task(index) for each index below `count`, shared among a block's threads, and waits.
template <class Task>
SKERRY_DEVICE void share_out(const Block& block, int count, const Task& task) {
  block.each([&](int thread) {
    for (int index = thread; index < count; index += block.threads) task(index);
  });
}

/// Room on the GPU for the blocks' parts of a sum.
constexpr Index most_partial_sums = 4096;
double* partial_sums();

/// The sums over all indices of what task(index, sums) adds to `sums`, in a fixed order.
template <std::size_t Count, class Task>
std::array<double, Count> sum(Index count, const Task& task) {
  using Totals = std::array<double, Count>;
  constexpr int threads = 256;
  const Index blocks = std::clamp<Index>(ceil_div(count, threads), 1, most_partial_sums / Count);
  double* const parts = partial_sums();
  for_blocks<threads>(blocks, threads, 0, [=] SKERRY_KERNEL(const Block& block) {
    PerThread<Totals> sums;
    block.each([&](int thread) {
      for (Index i = block.index * threads + thread; i < count; i += blocks * threads)
        task(i, sums[thread]);
    });
    for (std::size_t k = 0; k < Count; ++k) {
      const double total = block.sum([&](int thread) { return sums[thread][k]; });
      block.once([&] { parts[block.index * Count + k] = total; });
    }
  });
  std::array<double, most_partial_sums> copied;
  gpu()->copy(parts, blocks * sizeof(Totals), copied.data());
  Totals totals{};
  for (std::size_t i = 0; i < blocks * Count; ++i) totals[i % Count] += copied[i];
  return totals;
}

}  // namespace skerry::cuda
