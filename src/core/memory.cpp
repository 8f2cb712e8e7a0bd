#include "core/memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <new>
#include <system_error>

#include "core/gpu.hpp"
#include "core/scratch.hpp"
#include "skerry/error.hpp"

namespace skerry {
namespace {

constexpr std::size_t huge_page = 2 << 20;
constexpr std::size_t smallest_mapping = huge_page / 2;
constexpr std::align_val_t vector_alignment{64};

/// Small mappings are rounded up to whole huge pages, which fault far faster than their parts.
std::size_t mapped_size(std::size_t size) {
  return round_up(static_cast<Index>(size), size < 8 * huge_page ? huge_page : 1 << 16);
}

thread_local double least_scratch_bytes = HUGE_VAL;

/// Puts an unnamed file behind a mapping. Its room is reserved now, since a full disk would
/// otherwise end the process at some later write.
void back_with_file(void* start, std::size_t length) {
  const char* chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  const std::string folder = chosen && *chosen != '\0' ? chosen : "/var/tmp";
  std::string name = folder + "/skerry-XXXXXX";
  const int file = mkostemp(name.data(), O_CLOEXEC);
  int error = errno;
  if (file >= 0) {
    unlink(name.c_str());
    error = posix_fallocate(file, 0, static_cast<off_t>(length));
    if (error == 0 && mmap(start, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
                           0) == MAP_FAILED) {
      error = errno;
    }
    close(file);
  }
  if (error == 0) return;
  throw InputError(fmt::format(
      "this job needs {:.1f} GiB more of scratch files, which {} cannot take: {}. Set TMPDIR to a "
      "folder on a disk with room",
      static_cast<double>(length) / (1 << 30), folder, std::generic_category().message(error)));
}

}  // namespace

ScratchScope::ScratchScope(double least_bytes)
    : outer_(std::exchange(least_scratch_bytes, least_bytes)) {}

ScratchScope::~ScratchScope() { least_scratch_bytes = outer_; }

bool ScratchScope::takes(std::size_t bytes) {
  return bytes >= smallest_mapping && static_cast<double>(bytes) >= least_scratch_bytes;
}

double memory_limit() {
  double limit =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    double bytes = 0;
    if (std::ifstream(path) >> bytes) limit = std::min(limit, bytes);
  }
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit cap{};
    if (getrlimit(resource, &cap) == 0) limit = std::min(limit, static_cast<double>(cap.rlim_cur));
  }
  return limit;
}

void require_memory(double bytes, std::string_view purpose) {
  constexpr double gib = 1 << 30;
  if (bytes < gib / 16) return;
  const double limit = memory_limit();
  if (bytes > limit) {
    throw InputError(fmt::format("{} needs {:.1f} GiB of memory, but only {:.1f} GiB can be had",
                                 purpose, bytes / gib, limit / gib));
  }
}

void ReleasePages::operator()(void* start) const {
  if (gpu) {
    gpu->release(start);
  } else if (size < smallest_mapping) {
    ::operator delete(start, vector_alignment);
  } else {
    munmap(start, mapped_size(size));
  }
}

void copy_bytes(Gpu* gpu, const void* from, std::size_t size, void* to) {
  if (size == 0) return;
  if (gpu) return gpu->copy(from, size, to);
  std::memcpy(to, from, size);
}

void clear_bytes(Gpu* gpu, void* start, std::size_t size) {
  if (size == 0) return;
  if (gpu) return gpu->clear(start, size);
  std::memset(start, 0, size);
}

Pages allocate(std::size_t size, Gpu* gpu) {
  if (gpu) return {gpu->allocate(std::max<std::size_t>(size, 1)), {size, gpu}};
  if (size < smallest_mapping) {
    return {std::memset(::operator new(size, vector_alignment), 0, size), {size}};
  }
  const std::size_t length = mapped_size(size);
  void* mapping =
      mmap(nullptr, length + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  // Huge pages need an aligned start, so map one more and trim both ends.
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(mapping) % huge_page;
  char* start = static_cast<char*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(start + length, huge_page - lead);
  Pages pages = {start, {size}};
  if (ScratchScope::takes(size)) back_with_file(start, length);
  madvise(start, length, MADV_HUGEPAGE);
  return pages;
}

}  // namespace skerry
