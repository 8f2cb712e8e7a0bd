#pragma once

// Freestanding: the firmware has the C headers only.
#include <stdint.h>

namespace skerry {

/// A binary floating-point format for storage; arithmetic is done in float. Narrowing rounds to
/// nearest, ties to even, with subnormals. Overflow gives infinity, or NaN where there is none.
/// Both conversions are free of branches, so plain loops over them are vectorised.
template <class Bits, int ExponentBits, int FractionBits, bool HasInfinity>
struct SmallFloat {
  Bits bits;

  SmallFloat() = default;
  constexpr explicit SmallFloat(float value) : bits(narrow(value)) {}

  static constexpr SmallFloat from_bits(Bits code) {
    SmallFloat value{};
    value.bits = code;
    return value;
  }
  /// The largest finite value.
  static constexpr SmallFloat max() { return from_bits(first_special - 1); }

  constexpr explicit operator float() const {
    if constexpr (ExponentBits == 8) {
      return as_float(uint32_t{bits} << dropped_bits);
    } else {
      const uint32_t code = bits & (sign_bit - 1);
      const uint32_t normal = (code << dropped_bits) + rebias;
      const uint32_t subnormal = as_bits(as_float(normal + (1U << 23)) - as_float(least_normal));
      const uint32_t finite = code < (1U << FractionBits) ? subnormal : normal;
      const uint32_t special = HasInfinity && code == first_special ? 0x7f800000U : 0x7fc00000U;
      const uint32_t sign = (bits & sign_bit) << sign_shift;
      return as_float(sign | (code < first_special ? finite : special));
    }
  }

 private:
  static constexpr int dropped_bits = 23 - FractionBits;
  static constexpr int sign_shift = 31 - ExponentBits - FractionBits;
  static constexpr uint32_t sign_bit = 1U << (ExponentBits + FractionBits);
  static constexpr uint32_t first_special = sign_bit - (HasInfinity ? 1U << FractionBits : 1U);
  static constexpr uint32_t quiet_nan = first_special | (1U << (FractionBits - 1));
  /// The difference of float's exponent bias and this format's, in float's exponent field.
  static constexpr uint32_t rebias = (128U - (1U << (ExponentBits - 1))) << 23;
  static constexpr uint32_t least_normal = rebias + (1U << 23);

  static constexpr float as_float(uint32_t word) { return __builtin_bit_cast(float, word); }
  static constexpr uint32_t as_bits(float value) { return __builtin_bit_cast(uint32_t, value); }

  static constexpr Bits narrow(float value) {
    const uint32_t magnitude = as_bits(value) & 0x7fffffffU;
    const uint32_t half = (1U << (dropped_bits - 1)) - 1 + ((magnitude >> dropped_bits) & 1);
    uint32_t code = (magnitude - rebias + half) >> dropped_bits;
    if constexpr (ExponentBits < 8) {
      // The last place of this number is the subnormals' spacing, so adding it rounds to them.
      constexpr uint32_t aligner = least_normal + (uint32_t{dropped_bits} << 23);
      const uint32_t subnormal = as_bits(as_float(magnitude) + as_float(aligner)) - aligner;
      code = magnitude < least_normal ? subnormal : code;
      code = code < first_special ? code : first_special;
    }
    code = magnitude > 0x7f800000U ? quiet_nan : code;
    return static_cast<Bits>(code | ((as_bits(value) >> sign_shift) & sign_bit));
  }
};

using BFloat16 = SmallFloat<uint16_t, 8, 7, true>;
using Float16 = SmallFloat<uint16_t, 5, 10, true>;
using Float8E5M2 = SmallFloat<uint8_t, 5, 2, true>;
/// The `fn` variant: it reaches 448, and has no infinity.
using Float8E4M3 = SmallFloat<uint8_t, 4, 3, false>;

}  // namespace skerry
