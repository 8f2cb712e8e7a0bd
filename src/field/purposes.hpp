#pragma once

#include <cstdint>

/// What a random stream is for. The values are part of what a seed means, so they never change.
namespace skerry::field::purpose {

constexpr std::uint64_t pixel_noise = 0;
constexpr std::uint64_t mode_noise = 1;
constexpr std::uint64_t prior_modes = 2;
constexpr std::uint64_t prior_waves = 3;
constexpr std::uint64_t band_powers = 4;

// Chain numbers that no sampler uses, so that simulating and sampling with one seed are unrelated.
constexpr std::int64_t simulation_chain = -1;
constexpr std::int64_t burn_in_chain = -2;

}  // namespace skerry::field::purpose
