#pragma once

#include <cstdint>

#include "core/grid.hpp"

namespace skerry {

/// Names one random stream. Work is keyed by what it is, never by the thread that does it.
struct StreamKey {
  std::uint64_t seed = 0;
  std::uint64_t purpose = 0;
  Index chain = 0;
  Index step = 0;

  StreamKey with_purpose(std::uint64_t other) const { return {seed, other, chain, step}; }
};

/// Sixteen xoshiro128++ generators, one to a lane.
struct GeneratorState {
  alignas(64) std::uint32_t words[4][lanes];
};

/// Standard normal variates, the same to rounding on every instruction set.
/// They have float32 resolution in either type, and reach 6.6 sigma.
class NormalStream {
 public:
  /// Each `block` of a key is an independent stream.
  NormalStream(const StreamKey& key, Index block);

  /// Writes the next `count` variates, rounded up to a multiple of 32, to aligned memory.
  template <class T>
  void fill(T* values, Index count);

 private:
  GeneratorState state_;
};

/// Uniform variates in (0, 1), one at a time.
class UniformStream {
 public:
  explicit UniformStream(const StreamKey& key);
  double operator()();

 private:
  std::uint64_t counter_;
};

}  // namespace skerry
