#pragma once

#include <stddef.h>
#include <stdint.h>

/// Marks a function that a GPU runs too.
#ifdef __CUDACC__
#define SKERRY_PORTABLE __host__ __device__
#else
#define SKERRY_PORTABLE
#endif

namespace skerry::genome {

/// The length of a k-mer in a composition, and of a vector of the paper.
constexpr int composition_k = 6;
constexpr int vector_k = 8;

/// A base's digit is bits 1 and 2 of its letter: A 0, C 1, T and U 2, G 3. Anything else is 4.
constexpr uint32_t work_out_digit(uint8_t letter) {
  constexpr uint32_t clear = 1 << ('A' % 32) | 1 << ('C' % 32) | 1 << ('G' % 32) | 3 << ('T' % 32);
  return letter / 64 == 1 && (clear >> (letter % 32) & 1) ? (letter >> 1) & 3 : 4;
}
struct DigitTable {
  uint8_t of[256];
};
inline constexpr DigitTable digits = [] {
  DigitTable table{};
  for (int letter = 0; letter < 256; ++letter) table.of[letter] = work_out_digit(letter);
  return table;
}();

SKERRY_PORTABLE inline uint32_t digit_of(char letter) {
#ifdef __CUDA_ARCH__
  return work_out_digit(letter);
#else
  return digits.of[static_cast<uint8_t>(letter)];
#endif
}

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
  SKERRY_PORTABLE KmerCursor(const char* bases, size_t length, int k)
      : next_(bases), end_(bases + length), mask_((1U << (2 * k)) - 1), k_(k) {
    prime();
  }

  /// False at the end.
  [[gnu::always_inline]] SKERRY_PORTABLE bool advance() {
    while (next_ != end_) {
      const uint32_t digit = digit_of(*next_++);
      if (digit < 4) [[likely]] {
        code_ = ((code_ << 2) | digit) & mask_;
        return true;
      }
      prime();
    }
    return false;
  }
  SKERRY_PORTABLE uint32_t code() const { return code_; }
  /// The bases that have not been taken in.
  const char* rest() const { return next_; }
  size_t rest_size() const { return end_ - next_; }

 private:
  /// Takes in the next k - 1 clear bases in a row.
  [[gnu::always_inline]] SKERRY_PORTABLE void prime() {
    for (int run = 1; run < k_ && next_ != end_;) {
      const uint32_t digit = digit_of(*next_++);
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
