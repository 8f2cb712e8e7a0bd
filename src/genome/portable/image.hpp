#pragma once

#include "genome/portable/calling.hpp"
#include "genome/portable/format.hpp"

namespace skerry::genome {

/// A tile of the firmware's table: 4,096 rows of 8 columns, each byte raised by 128.
constexpr int tile_rows = 4096;
constexpr int tile_columns = 8;
constexpr int tile_bytes = tile_rows * tile_columns;
constexpr int largest_image = 64 << 20;

/// The start of the image that `genome export` writes. Offsets count from here; all is
/// little-endian.
struct ImageHeader {
  static constexpr uint32_t expected_magic = 0x57464b53;  // "SKFW"
  static constexpr uint32_t expected_version = 1;
  uint32_t magic;
  uint32_t version;
  uint32_t size;
  /// Of every word after this one.
  uint32_t checksum;
  TableShape shape;
  int64_t margins[margin_count];
  /// One int32 for each genome.
  uint32_t slopes_offset;
  /// One uint32 for each genome: the offset of its label, which ends with a zero.
  uint32_t labels_offset;
  /// Tiles in order of columns, then of rows.
  uint32_t tiles_offset;
  /// Text that says what made the model.
  uint32_t provenance_offset;
};

/// FNV-1a, a word at a time. The image must start on a word.
inline uint32_t image_checksum(const char* image, uint32_t size) {
  const char* bytes = static_cast<const char*>(__builtin_assume_aligned(image, 4));
  uint32_t hash = 0x811c9dc5;
  for (uint32_t offset = offsetof(ImageHeader, shape); offset + 4 <= size; offset += 4) {
    uint32_t word;
    __builtin_memcpy(&word, bytes + offset, 4);
    hash = (hash ^ word) * 0x01000193;
  }
  return hash;
}

}  // namespace skerry::genome
