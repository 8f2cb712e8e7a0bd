#pragma once

// This folder is freestanding: the library and the firmware compile the same source.
#include "core/small_float.hpp"

namespace skerry::genome {

/// Rounds to the values of a format, nearest and ties to even, without leaving float.
/// It does not look for overflow; weights stay below 4.
struct Rounding {
  /// Added to a value's exponent field, it gives the power of two whose last place is the spacing.
  int32_t exponent_gap;
  /// The least such power: that of the subnormals, or of the fixed point.
  int32_t least_aligner;

  [[gnu::always_inline]] float operator()(float value) const {
    const auto bits = __builtin_bit_cast(int32_t, value);
    const int32_t scaled = (bits & 0x7f800000) + exponent_gap;
    const auto aligner = __builtin_bit_cast(float, scaled > least_aligner ? scaled : least_aligner);
    const float size = __builtin_fabsf(value);
    return __builtin_copysignf(size < aligner ? (size + aligner) - aligner : size, value);
  }
};

/// The same in half the steps, for a format of at most 20 places. It gives no negative zero.
struct NarrowRounding {
  /// Both have the leading fraction bit set, so a value of either sign keeps the sum's exponent.
  int32_t exponent_gap;
  int32_t least_aligner;

  static constexpr int most_precision = 20;
  explicit constexpr NarrowRounding(Rounding wide)
      : exponent_gap(wide.exponent_gap | 1 << 22), least_aligner(wide.least_aligner | 1 << 22) {}

  [[gnu::always_inline]] float operator()(float value) const {
    const int32_t scaled = (__builtin_bit_cast(int32_t, value) & 0x7f800000) + exponent_gap;
    const auto aligner = __builtin_bit_cast(float, scaled > least_aligner ? scaled : least_aligner);
    return (value + aligner) - aligner;
  }
};

constexpr float power_of_two(int exponent) {
  return __builtin_bit_cast(float, (127 + exponent) << 23);
}

/// How a weight is stored. Fixed point has a sign and two whole bits, so it spans [-4, 4).
struct Format {
  enum Kind : int32_t { float32, float16, bfloat16, e5m2, e4m3, fixed };
  Kind kind;
  int32_t bits;

  constexpr int bytes() const { return (bits + 7) / 8; }

  /// The binary places of a value between 1 and 2.
  constexpr int precision() const { return bits - 1 - (kind == fixed ? 2 : exponent_bits()); }

  constexpr Rounding rounding() const {
    const int gap = 23 - precision();
    if (kind == fixed) return {0, (127 + gap) << 23};
    const int least_exponent = 2 - (1 << (exponent_bits() - 1));
    return {gap << 23, (127 + least_exponent + gap) << 23};
  }

  /// Writes `bytes()` bytes, the least significant first. Fixed point saturates.
  void store(float value, uint8_t* to) const {
    const uint32_t code = encode(value);
    for (int byte = 0; byte < bytes(); ++byte) to[byte] = static_cast<uint8_t>(code >> (8 * byte));
  }

  float load(const uint8_t* from) const {
    uint32_t code = 0;
    for (int byte = 0; byte < bytes(); ++byte) code |= uint32_t{from[byte]} << (8 * byte);
    if (kind == float32) return __builtin_bit_cast(float, code);
    if (kind == float16) return static_cast<float>(Float16::from_bits(code));
    if (kind == bfloat16) return static_cast<float>(BFloat16::from_bits(code));
    if (kind == e5m2) return static_cast<float>(Float8E5M2::from_bits(code));
    if (kind == e4m3) return static_cast<float>(Float8E4M3::from_bits(code));
    return static_cast<float>(static_cast<int32_t>(code << (32 - bits))) * power_of_two(-29);
  }

 private:
  constexpr int exponent_bits() const {
    return kind == e4m3 ? 4 : (kind == float16 || kind == e5m2 ? 5 : 8);
  }

  uint32_t encode(float value) const {
    if (kind == float32) return __builtin_bit_cast(uint32_t, value);
    if (kind == float16) return Float16(value).bits;
    if (kind == bfloat16) return BFloat16(value).bits;
    if (kind == e5m2) return Float8E5M2(value).bits;
    if (kind == e4m3) return Float8E4M3(value).bits;
    const float rounded = rounding()(value);
    const uint32_t sign = 1U << (bits - 1);
    if (rounded >= 4) return sign - 1;
    if (!(rounded > -4)) return 0U - sign;
    return static_cast<int32_t>(rounded * power_of_two(precision()));
  }
};

}  // namespace skerry::genome
