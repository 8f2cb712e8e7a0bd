#pragma once

#include <stdint.h>

namespace skerry::genome {

/// SplitMix64, keyed by what the numbers are for and never by the thread that draws them.
class Random {
 public:
  enum Purpose { weights, windows, tuning, calibration, sampling, testing, simulation };

  Random(uint64_t seed, Purpose purpose, uint64_t item)
      : state_(mix(mix(mix(seed) + purpose + 1) + item)) {}

  uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }
  /// In [0, 1).
  float uniform() { return static_cast<float>(static_cast<int32_t>(next() >> 40)) * 0x1p-24F; }
  uint64_t below(uint64_t count) { return next() % count; }

 private:
  static uint64_t mix(uint64_t word) {
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
    word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
    return word ^ (word >> 31);
  }

  uint64_t state_;
};

}  // namespace skerry::genome
