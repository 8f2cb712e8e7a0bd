// The Gpu itself: CUDA's runtime under nvcc, and a stand-in on the host otherwise.

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "cuda/launch.hpp"
#include "skerry/error.hpp"

namespace skerry::cuda {
namespace {

[[noreturn]] void refuse_allocation(std::size_t size, Gpu& device) {
  throw InputError("the job is too large for the GPU's memory: it needs " +
                   std::to_string((size >> 20) + 1) + " MiB more, and the " + device.name() +
                   " has " + std::to_string(static_cast<Index>(device.free_bytes()) >> 20) +
                   " MiB free");
}

#ifdef __CUDACC__

void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw Error(std::string("the GPU failed: ") + cudaGetErrorString(status));
}

class Runtime final : public Gpu {
 public:
  /// Ranks on one machine take its GPUs in turn.
  void open(int place) {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver) {
      throw InputError("--device cuda found no NVIDIA driver that supports CUDA " +
                       std::to_string(CUDART_VERSION / 1000));
    }
    if (status != cudaSuccess)
      throw InputError(std::string("--device cuda found no GPU: ") + cudaGetErrorString(status));
    check(cudaSetDevice(place % count));
    if (pool_) return;
    check(cudaGetDeviceProperties(&properties_, place % count));
    if (properties_.major < 8)
      throw InputError("the " + name() + " is too old: Skerry needs compute capability 8.0");
    // The pool keeps some freed memory, since the driver takes milliseconds to hand out more.
    std::uint64_t kept = properties_.totalGlobalMem / 16;
    check(cudaDeviceGetDefaultMemPool(&pool_, place % count));
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept));
  }

  int processors() const { return properties_.multiProcessorCount; }
  std::size_t shared_bytes() const { return properties_.sharedMemPerBlockOptin - 1024; }
  std::string name() override { return properties_.name; }

  double free_bytes() override {
    std::size_t available = 0;
    std::size_t total = 0;
    std::uint64_t reserved = 0;
    std::uint64_t used = 0;
    check(cudaMemGetInfo(&available, &total));
    check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemCurrent, &reserved));
    check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrUsedMemCurrent, &used));
    return static_cast<double>(available + reserved - used);
  }

  void* allocate(std::size_t size) override {
    void* start = nullptr;
    const cudaError_t status = cudaMallocAsync(&start, size, nullptr);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      refuse_allocation(size, *this);
    }
    check(status);
    clear(start, size);
    return start;
  }

  void release(void* start) noexcept override { cudaFreeAsync(start, nullptr); }
  void copy(const void* from, std::size_t size, void* to) override {
    check(cudaMemcpy(to, from, size, cudaMemcpyDefault));
  }
  void clear(void* start, std::size_t size) override { check(cudaMemsetAsync(start, 0, size)); }
  void wait() override { check(cudaStreamSynchronize(nullptr)); }

  void begin_launch() {}
  void end_launch() { check(cudaGetLastError()); }

 private:
  cudaDeviceProp properties_ = {};
  cudaMemPool_t pool_ = nullptr;
};

#else

/// Its memory is one range of addresses, which can be touched only during launches and copies.
class Runtime final : public Gpu {
 public:
  void open(int /*place*/) {
    if (start_) return;
    start_ = static_cast<std::byte*>(
        mmap(nullptr, addresses, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    madvise(start_, addresses, MADV_HUGEPAGE);
  }

  static int processors() { return 4; }
  static std::size_t shared_bytes() { return 98 << 10; }
  std::string name() override { return "stand-in for a GPU"; }
  double free_bytes() override { return static_cast<double>(capacity - used_); }

  void* allocate(std::size_t size) override {
    const std::size_t length = (size + 255) / 256 * 256;
    std::byte* block = start_;
    for (const auto& [taken, taken_length] : blocks_) {
      if (block + length <= taken) break;
      block = taken + taken_length;
    }
    if (used_ + length > capacity || block + length > start_ + addresses)
      refuse_allocation(size, *this);
    blocks_[block] = length;
    used_ += length;
    clear(block, size);
    return block;
  }

  void release(void* start) noexcept override {
    used_ -= blocks_.extract(static_cast<std::byte*>(start)).mapped();
  }
  void copy(const void* from, std::size_t size, void* to) override {
    const Launch opened;
    std::memcpy(to, from, size);
  }
  void clear(void* start, std::size_t size) override {
    const Launch opened;
    std::memset(start, 0, size);
  }
  void wait() override {}

  void begin_launch() { mprotect(start_, addresses, PROT_READ | PROT_WRITE); }
  void end_launch() { mprotect(start_, addresses, PROT_NONE); }

 private:
  static constexpr std::size_t capacity = std::size_t{1} << 30;
  static constexpr std::size_t addresses = 2 * capacity;

  std::byte* start_ = nullptr;
  std::map<std::byte*, std::size_t> blocks_;
  std::size_t used_ = 0;
};

#endif

Runtime runtime;

}  // namespace

Gpu* gpu() { return &runtime; }
int processor_count() { return runtime.processors(); }
std::size_t shared_limit() { return runtime.shared_bytes(); }

Launch::Launch() { runtime.begin_launch(); }
Launch::~Launch() noexcept(false) { runtime.end_launch(); }

double* partial_sums() {
  // Jobs on several threads may share the GPU.
  thread_local const Buffer<double> sums(most_partial_sums, gpu());
  return sums.data();
}

}  // namespace skerry::cuda

extern "C" skerry::Gpu* skerry_cuda_open(int place) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  skerry::cuda::runtime.open(place);
  return skerry::cuda::gpu();
}
