#include "core/kernels/maths.hpp"

#include <algorithm>
#include <numbers>

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/maths.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::HWY_NAMESPACE {
namespace {

using Bits = Vec<std::uint32_t>;
using Real = Vec<float>;

/// Coefficients ascend.
template <class... Rest>
HWY_INLINE Real polynomial(Real x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat<float>(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat<float>(first));
  }
}

HWY_INLINE Bits next_bits(Bits (&state)[4]) {
  const Bits result = hn::RotateRight<25>(state[0] + state[3]) + state[0];
  const Bits shifted = hn::ShiftLeft<9>(state[1]);
  state[2] = state[2] ^ state[0];
  state[3] = state[3] ^ state[1];
  state[1] = state[1] ^ state[2];
  state[0] = state[0] ^ state[3];
  state[2] = state[2] ^ shifted;
  state[3] = hn::RotateRight<21>(state[3]);
  return result;
}

HWY_INLINE Real signed_value(Bits bits) {
  return hn::ConvertTo(Tag<float>(), hn::BitCast(Tag<std::int32_t>(), bits));
}

/// sqrt(-2 log u), for u uniform in (0, 1] with 31 bits.
HWY_INLINE Real radius(Bits bits) {
  const Tag<std::int32_t> integer;
  const Real u = hn::MulAdd(signed_value(hn::ShiftRight<1>(bits)), splat<float>(0x1p-31),
                            splat<float>(0x1p-32));
  // u = 2^exponent (1 + x), with 1 + x between sqrt(1/2) and sqrt(2).
  const auto u_bits = hn::BitCast(integer, u);
  const auto exponent = hn::ShiftRight<23>(u_bits - hn::Set(integer, 0x3f3504f3));
  const Real x = hn::BitCast(Tag<float>(), u_bits - hn::ShiftLeft<23>(exponent)) - splat<float>(1);
  const Real mantissa_part =
      x * polynomial(x, -1.99999995, 0.999999928, -0.666683866, 0.500027044, -0.399118667,
                     0.331559858, -0.299548026, 0.285385164, -0.170666261);
  return hn::Sqrt(hn::MulAdd(hn::ConvertTo(Tag<float>(), exponent),
                             splat<float>(-2 * std::numbers::ln2), mantissa_part));
}

/// Box-Muller. The angle covers half a turn, and its lowest bit picks the half.
HWY_INLINE void normal_pair(Bits (&state)[4], float* first, float* second) {
  const Real length = radius(next_bits(state));
  const Bits angle = next_bits(state);
  const Real x = signed_value(angle) * splat<float>(0x1p-31);
  const Real square = x * x;
  const Real sine =
      x * polynomial(square, 1.57079632, -0.64596376, 0.0796899183, -0.00467414384, 0.000151671704);
  const Real cosine =
      polynomial(square, 0.999999953, -1.2336982, 0.253650674, -0.0208105152, 0.000858134467);
  store(length * sine, first);
  store(hn::Xor(length * cosine, hn::BitCast(Tag<float>(), hn::ShiftLeft<31>(angle))), second);
}

void fill_normals(GeneratorState& generator, float* values, Index count) {
  for (Index lane = 0; lane < lanes; lane += width<float>) {
    Bits state[4];
    for (int word = 0; word < 4; ++word) state[word] = load(generator.words[word] + lane);
    for (Index i = 0; i < count; i += 2 * lanes) {
      normal_pair(state, values + i + lane, values + i + lanes + lane);
    }
    for (int word = 0; word < 4; ++word) store(state[word], generator.words[word] + lane);
  }
}

void fill_normals(GeneratorState& generator, double* values, Index count) {
  constexpr Index chunk = 1024;
  alignas(64) float narrow[chunk];
  for (Index first = 0; first < count; first += chunk) {
    const Index length = std::min(chunk, round_up(count - first, 2 * lanes));
    fill_normals(generator, narrow, length);
    for (Index i = 0; i < length; i += width<double>) {
      store(load_wide(narrow + i), values + first + i);
    }
  }
}

template <class T, class Function>
HWY_INLINE void map_in_place(std::span<T> values, const Function& function) {
  const Index whole = std::ssize(values) / width<T> * width<T>;
  for (Index i = 0; i < whole; i += width<T>) store(function(load(&values[i])), &values[i]);
  T rest[width<T>];
  std::fill_n(rest, width<T>, T{1});
  std::copy(values.begin() + whole, values.end(), rest);
  store(function(load(rest)), rest);
  std::copy_n(rest, std::ssize(values) - whole, values.begin() + whole);
}

/// One tile of c += a b, held in registers.
template <Index Rows, Index Vectors, class T>
HWY_INLINE void multiply_tile(MatrixView<const T> a, MatrixView<const T> b, MatrixView<T> c,
                              Index row, Index column) {
  Vec<T> sums[Rows][Vectors];
  T* corner = c.values + row * c.pitch + column;
  for (Index i = 0; i < Rows; ++i) {
    for (Index j = 0; j < Vectors; ++j) sums[i][j] = load(corner + i * c.pitch + j * width<T>);
  }
  for (Index inner = 0; inner < a.columns; ++inner) {
    for (Index i = 0; i < Rows; ++i) {
      const auto factor = hn::Set(Tag<T>(), a.values[(row + i) * a.pitch + inner]);
      for (Index j = 0; j < Vectors; ++j) {
        const auto term = load(b.values + inner * b.pitch + column + j * width<T>);
        sums[i][j] = hn::MulAdd(factor, term, sums[i][j]);
      }
    }
  }
  for (Index i = 0; i < Rows; ++i) {
    for (Index j = 0; j < Vectors; ++j) store(sums[i][j], corner + i * c.pitch + j * width<T>);
  }
}

template <class T>
class CpuMathsKernels final : public MathsKernels<T> {
 public:
  void normals(GeneratorState& state, T* values, Index count) const override {
    fill_normals(state, values, count);
  }

  void log(std::span<T> values) const override {
    map_in_place(values, [](Vec<T> x) HWY_ATTR { return hn::Log(Tag<T>(), x); });
  }

  void exp(std::span<T> values) const override {
    map_in_place(values, [](Vec<T> x) HWY_ATTR { return hn::Exp(Tag<T>(), x); });
  }

  void sin(std::span<T> values) const override {
    map_in_place(values, [](Vec<T> x) HWY_ATTR { return hn::Sin(Tag<T>(), x); });
  }

  void cos(std::span<T> values) const override {
    map_in_place(values, [](Vec<T> x) HWY_ATTR { return hn::Cos(Tag<T>(), x); });
  }

  void multiply_add(MatrixView<const T> a, MatrixView<const T> b, MatrixView<T> c) const override {
    constexpr Index vectors = width<T> == lanes ? 1 : 2;
    constexpr Index rows = 8 / vectors;
    for (Index column = 0; column < c.columns; column += vectors * width<T>) {
      Index row = 0;
      for (; row + rows <= c.rows; row += rows) multiply_tile<rows, vectors>(a, b, c, row, column);
      for (; row < c.rows; ++row) multiply_tile<1, vectors>(a, b, c, row, column);
    }
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(MathsKernels)

}  // namespace skerry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry {
SKERRY_DISPATCH_KERNELS(MathsKernels)
}  // namespace skerry
#endif
