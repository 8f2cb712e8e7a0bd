#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "skerry/array.hpp"

namespace skerry {

/// The bytes that the machine, its cgroup and any ulimit allow.
double memory_limit();

/// Throws InputError if `bytes` is more than that.
void require_memory(double bytes, std::string_view purpose);

struct ReleasePages {
  std::size_t size = 0;
  void operator()(void* start) const;
};
using Pages = std::unique_ptr<void, ReleasePages>;

/// Zeroed bytes, aligned for any vector. Large blocks go back to the system when freed.
Pages allocate(std::size_t size);

/// Zeroed storage for trivial elements.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : pages_(allocate(size * sizeof(T))), size_(size) {}

  explicit operator bool() const { return pages_ != nullptr; }
  T* data() const { return static_cast<T*>(pages_.get()); }
  T& operator[](Index index) const { return data()[index]; }
  Index size() const { return size_; }
  std::span<std::byte> bytes() const { return std::as_writable_bytes(std::span(data(), size_)); }

 private:
  Pages pages_;
  Index size_ = 0;
};

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }

}  // namespace skerry
