#pragma once

#include <chrono>
#include <functional>

#include "io/file.hpp"
#include "skerry/streams.hpp"

namespace skerry::io {

/// A 64-bit hash of bytes, which continues from `seed`.
std::uint64_t hash_of(std::span<const std::byte> bytes, std::uint64_t seed = 0);

/// A Checkpoint in one file, replaced atomically. docs/formats.md describes it.
class CheckpointFile final : public Checkpoint {
 public:
  /// `before_save` makes anything else that the state refers to safe on the disk.
  CheckpointFile(Path path, double interval_seconds, std::function<void()> before_save);

  bool due() override;
  void save(Index samples, const State& state) override;
  bool load(Index samples, const State& state) override;

 private:
  using Clock = std::chrono::steady_clock;

  Path path_;
  double interval_;
  std::function<void()> before_save_;
  Clock::time_point last_save_ = Clock::now();
  double save_seconds_ = 0;
};

}  // namespace skerry::io
