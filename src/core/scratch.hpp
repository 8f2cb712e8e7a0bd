#pragma once

#include <cstring>

#include "core/memory.hpp"

namespace skerry {

/// While it lives, this thread's large allocations of at least `least_bytes` are backed by unnamed
/// files in TMPDIR, or else /var/tmp. The system keeps what it can of them in memory, so they suit
/// arrays that are passed through in order. Scopes nest.
class ScratchScope {
 public:
  explicit ScratchScope(double least_bytes);
  ~ScratchScope();
  ScratchScope(const ScratchScope&) = delete;
  ScratchScope& operator=(const ScratchScope&) = delete;

  /// Whether a block of that size would now go to a file.
  static bool takes(std::size_t bytes);

 private:
  double outer_;
};

template <class T>
void move_to_disk(Buffer<T>& values) {
  const ScratchScope scope(0);
  Buffer<T> stored(values.size());
  std::memcpy(stored.data(), values.data(), values.bytes().size());
  values = std::move(stored);
}

}  // namespace skerry
