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

class Gpu;

struct ReleasePages {
  std::size_t size = 0;
  Gpu* gpu = nullptr;
  void operator()(void* start) const;
};
using Pages = std::unique_ptr<void, ReleasePages>;

/// Zeroed bytes, aligned for any vector. Large blocks go back to the system when freed.
/// With a `gpu` they are in its memory, and only its kernels may touch them.
Pages allocate(std::size_t size, Gpu* gpu = nullptr);

/// Copies bytes. Either side may be in the memory of `gpu`, if there is one.
void copy_bytes(Gpu* gpu, const void* from, std::size_t size, void* to);
void clear_bytes(Gpu* gpu, void* start, std::size_t size);

/// Zeroed storage for trivial elements, on the host or on a GPU.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size, Gpu* gpu = nullptr)
      : pages_(allocate(size * sizeof(T), gpu)), size_(size) {}
  /// A copy of values that are on the host.
  Buffer(std::span<const T> values, Gpu* gpu) : Buffer(std::ssize(values), gpu) { write(values); }

  explicit operator bool() const { return pages_ != nullptr; }
  T* data() const { return static_cast<T*>(pages_.get()); }
  T& operator[](Index index) const { return data()[index]; }
  Index size() const { return size_; }
  std::span<std::byte> bytes() const { return std::as_writable_bytes(std::span(data(), size_)); }

  /// Null on the host.
  Gpu* gpu() const { return pages_.get_deleter().gpu; }
  /// Copy from and to the host, from element `first` on.
  void write(std::span<const T> values, Index first = 0) const {
    copy_bytes(gpu(), values.data(), values.size_bytes(), data() + first);
  }
  void read(std::span<T> values, Index first = 0) const {
    copy_bytes(gpu(), data() + first, values.size_bytes(), values.data());
  }
  /// A copy on that GPU, or on the host if it is null.
  Buffer copy_on(Gpu* place) const {
    if (!pages_) return {};
    Buffer result(size_, place);
    copy_bytes(place ? place : gpu(), data(), size_ * sizeof(T), result.data());
    return result;
  }
  void move_to(Gpu* place) {
    if (place != gpu()) *this = copy_on(place);
  }

 private:
  Pages pages_;
  Index size_ = 0;
};

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }

}  // namespace skerry
