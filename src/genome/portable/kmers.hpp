#pragma once

#include <stddef.h>
#include <stdint.h>

namespace skerry::genome {

/// The length of a k-mer in a composition, and of a vector of the paper.
constexpr int composition_k = 6;
constexpr int vector_k = 8;

/// A base's digit is bits 1 and 2 of its letter: A 0, C 1, T and U 2, G 3. Anything else is 4.
struct DigitTable {
  uint8_t of[256];
};
inline constexpr DigitTable digits = [] {
  DigitTable table{};
  for (uint8_t& digit : table.of) digit = 4;
  for (const char* letter = "ACGTUacgtu"; *letter; ++letter) {
    table.of[static_cast<uint8_t>(*letter)] = (*letter >> 1) & 3;
  }
  return table;
}();

constexpr uint32_t reverse_complement(uint32_t code, int k) {
  uint32_t other = 0;
  for (int base = 0; base < k; ++base, code >>= 2) other = (other << 2) | ((code & 3) ^ 2);
  return other;
}

/// The 6-mer in the middle of a k-mer.
constexpr uint32_t middle(uint32_t code, int k) { return (code >> (k - composition_k)) & 4095; }

/// Steps through the k-mers of a sequence, first base highest. None spans an ambiguous base.
class KmerCursor {
 public:
  KmerCursor(const char* bases, size_t length, int k)
      : next_(bases), end_(bases + length), mask_((1U << (2 * k)) - 1), k_(k) {
    prime();
  }

  /// False at the end.
  [[gnu::always_inline]] bool advance() {
    while (next_ != end_) {
      const uint32_t digit = digits.of[static_cast<uint8_t>(*next_++)];
      if (digit < 4) [[likely]] {
        code_ = ((code_ << 2) | digit) & mask_;
        return true;
      }
      prime();
    }
    return false;
  }
  uint32_t code() const { return code_; }
  /// The bases that have not been taken in.
  const char* rest() const { return next_; }
  size_t rest_size() const { return end_ - next_; }

 private:
  /// Takes in the next k - 1 clear bases in a row.
  [[gnu::always_inline]] void prime() {
    for (int run = 1; run < k_ && next_ != end_;) {
      const uint32_t digit = digits.of[static_cast<uint8_t>(*next_++)];
      code_ = (code_ << 2) | (digit & 3);
      run = digit < 4 ? run + 1 : 1;
    }
  }

  const char* next_;
  const char* end_;
  uint32_t mask_;
  int k_;
  uint32_t code_ = 0;
};

/// The paper's vector of an 8-mer: A = 0, T = -1, C = 2, G = -2.
inline void paper_vector(uint32_t code, float* vector) {
  static constexpr float values[] = {0, 2, -1, -2};
  for (int base = 0; base < vector_k; ++base) vector[base] = values[(code >> (14 - 2 * base)) & 3];
}

}  // namespace skerry::genome
