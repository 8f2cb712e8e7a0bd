#pragma once

#include <bit>

#include "cuda/launch.hpp"

namespace skerry::cuda {

/// Divides numbers below 2^31 by multiplying.
struct Divisor {
  int value = 1;
  int shift = 31;
  std::uint32_t factor = 1U << 31;

  Divisor() = default;
  explicit Divisor(Index divisor)
      : value(static_cast<int>(divisor)),
        shift(31 + static_cast<int>(std::bit_width(static_cast<std::uint64_t>(divisor - 1)))),
        factor(static_cast<std::uint32_t>(((1ULL << shift) + divisor - 1) / divisor)) {}

  SKERRY_DEVICE int operator()(int number) const {
    return static_cast<int>(std::uint64_t{static_cast<std::uint32_t>(number)} * factor >> shift);
  }
};

}  // namespace skerry::cuda
