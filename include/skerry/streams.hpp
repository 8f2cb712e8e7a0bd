#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "skerry/array.hpp"

namespace skerry {

/// Receives saved samples as they are drawn.
class SampleSink {
 public:
  virtual ~SampleSink() = default;
  /// Called once, before any sample.
  virtual void open(Index count, const Shape& shape, DType dtype) = 0;
  /// Called in any order and from any thread, but by one thread at a time.
  virtual void write(Index index, const Array& sample) = 0;
};

/// Keeps the state of a long run, so that the same job can carry on from it.
class Checkpoint {
 public:
  using State = std::vector<std::span<std::byte>>;

  virtual ~Checkpoint() = default;
  /// Whether it is time to save again.
  virtual bool due() = 0;
  /// Stores `state`, which holds the first `samples` samples.
  virtual void save(Index samples, const State& state) = 0;
  /// Fills `state` and returns true if a state of at most `samples` samples is stored.
  virtual bool load(Index samples, const State& state) = 0;
};

}  // namespace skerry
