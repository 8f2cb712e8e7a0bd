#pragma once

#include <stdint.h>

namespace skerry::firmware {

/// What to do, at `job_flash`. It is followed by `sequences + 1` offsets, and then by the letters
/// that they count.
struct Job {
  enum Kind : uint32_t { classify = 1, paper };
  Kind kind;
  int32_t harts;
  int32_t counting;
  int32_t sequences;

  // The rest is for the paper's job, whose last sequence is the sample and the others the genomes.
  int32_t neurons;
  int32_t format_kind;
  int32_t format_bits;
  /// Whether harts divide the maps, and not a map's neurons, when they search.
  int32_t by_maps;
  uint32_t seed;

  const uint32_t* offsets() const { return reinterpret_cast<const uint32_t*>(this + 1); }
  const char* bases(int index) const {
    return reinterpret_cast<const char*>(offsets() + sequences + 1) + offsets()[index];
  }
  uint32_t length(int index) const { return offsets()[index + 1] - offsets()[index]; }
};

/// Two tiles: one is in use while the next is fetched into the other.
constexpr int buffer_words = 8192;
union TileBuffer {
  uint32_t words[buffer_words];
  float weights[buffer_words];
};
inline TileBuffer buffers[2];

/// Prints each read's call under the exported model.
void classify(const Job& job, const char* image);

/// Algorithm 1: trains a ring on each genome's slices, and prints each ring's checksum and its
/// summed distance from the sample's slices.
void run_paper(const Job& job, uint8_t* store);

}  // namespace skerry::firmware
