#pragma once

// From a stream's key to its generators' first states, on the host and on a GPU alike.

#include <Random123/threefry.h>

#include "core/random.hpp"

namespace skerry {

constexpr std::uint64_t golden_step = 0x9e3779b97f4a7c15;

/// A bijection in which each input bit flips half of the output bits.
constexpr std::uint64_t avalanche(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

R123_CUDA_DEVICE inline threefry4x64_ctr_t hash_of(const StreamKey& key, Index block) {
  const auto unsign = [](Index index) { return static_cast<std::uint64_t>(index); };
  return threefry4x64_R(20, {{unsign(key.chain), unsign(key.step), unsign(block), 0}},
                        {{key.seed, key.purpose, 0, 0}});
}

/// From one word of the hash, that word of state for an even lane and, in the high half, the next.
constexpr std::uint64_t pair_of_seeds(std::uint64_t word, Index even_lane) {
  return avalanche(word + static_cast<std::uint64_t>(even_lane) * golden_step);
}

}  // namespace skerry
