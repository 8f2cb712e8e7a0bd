#pragma once

// The host's random streams, one generator to a thread.

#include "core/seeding.hpp"
#include "cuda/complex.hpp"

namespace skerry::cuda {

/// A square root to 2 ulp.
template <class T>
SKERRY_DEVICE T root_of(T value) {
#ifdef __CUDACC__
  if constexpr (sizeof(T) == 4) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
  } else
#endif
    return std::sqrt(value);
}

/// One lane of a NormalStream. Its n-th pair is that lane of the stream's n-th Pack.
struct alignas(16) Generator {
  std::uint32_t state[4];

  static SKERRY_DEVICE Generator of(const StreamKey& key, Index block, int lane) {
    const auto hash = hash_of(key, block);
    Generator generator{};
    for (int word = 0; word < 4; ++word) {
      const std::uint64_t bits = pair_of_seeds(hash.v[word], lane - lane % 2);
      generator.state[word] = static_cast<std::uint32_t>(bits >> (lane % 2 * 32));
    }
    return generator;
  }

  SKERRY_DEVICE std::uint32_t bits() {
    const auto rotated = [](std::uint32_t word, int by) { return word << by | word >> (32 - by); };
    const std::uint32_t result = rotated(state[0] + state[3], 7) + state[0];
    const std::uint32_t shifted = state[1] << 9;
    state[2] ^= state[0];
    state[3] ^= state[1];
    state[1] ^= state[2];
    state[0] ^= state[3];
    state[2] ^= shifted;
    state[3] = rotated(state[3], 11);
    return result;
  }

  /// Box-Muller, on the same bits as the host's.
  template <class T>
  SKERRY_DEVICE Complex<T> pair() {
    const float uniform = static_cast<float>(bits() >> 1) * 0x1p-31F + 0x1p-32F;
    const std::uint32_t turn = bits();
    const float angle = static_cast<float>(static_cast<std::int32_t>(turn)) *
                        (0x1p-32F * std::numbers::pi_v<float>);
#ifdef __CUDACC__
    // The hardware's logarithm has an absolute error, which would show in short radii.
    const float gap = 1 - uniform;
    const float square = gap < 0x1p-6F ? gap * (2 + gap * (1 + gap * (2.0F / 3 + gap / 2)))
                                       : -2 * std::numbers::ln2_v<float> * __log2f(uniform);
    const Complex<float> direction = {__sinf(angle), __cosf(angle)};
#else
    const float square = -2 * std::log(uniform);
    const Complex<float> direction = {std::sin(angle), std::cos(angle)};
#endif
    const float length = root_of(square);
    return {length * direction.re, (turn % 2 != 0 ? -length : length) * direction.im};
  }
};

/// Calls visit(stream, n, lane, pair) on the first `pairs` pairs of each lane of some streams,
/// whose blocks are `first`, `first + stride` and so on.
template <class T, class Visit>
void for_normals(StreamKey key, Index streams, Index first, Index stride, Index pairs,
                 const Visit& visit) {
  for_each(streams * lanes, [=] SKERRY_KERNEL(Index i) {
    const int lane = static_cast<int>(i % lanes);
    Generator generator = Generator::of(key, first + i / lanes * stride, lane);
    for (Index n = 0; n < pairs; ++n) visit(i / lanes, n, lane, generator.template pair<T>());
  });
}

/// The pairs that one thread of a fused pass takes from a generator.
constexpr int run_length = 16;

/// Where generators stand at the start of each run, so that many threads can share each of them.
class Seeds {
 public:
  /// For `steps` steps of each of `chains` chains, with `generators` of `pairs` pairs each.
  Seeds(Index steps, Index chains, Index generators, Index pairs)
      : chains_(chains),
        generators_(generators),
        runs_(ceil_div(pairs, run_length)),
        states_(steps * chains * runs_ * generators, gpu()) {}

  /// The steps from `key.step` on, of the first `count` chains in `numbers`, or else `key.chain`.
  void prepare(StreamKey key, Index steps, const Index* numbers = nullptr, Index count = 1) const {
    const Index chains = chains_;
    const Index generators = generators_;
    const Index runs = runs_;
    Generator* const states = states_.data();
    for_each(steps * count * generators, [=] SKERRY_KERNEL(Index i) {
      const Index own = i % generators;
      const Index chain = i / generators % count;
      const Index step = i / generators / count;
      Generator generator = Generator::of(
          {key.seed, key.purpose, numbers ? numbers[chain] : key.chain, key.step + step},
          own / lanes, static_cast<int>(own % lanes));
      Generator* out = states + (step * chains + chain) * runs * generators + own;
      for (Index run = 0; run < runs; ++run, out += generators) {
        *out = generator;
#pragma unroll
        for (int draw = 0; draw < 2 * run_length; ++draw) generator.bits();
      }
    });
  }

  /// By chain, run and generator.
  const Generator* of_step(Index step) const {
    return states_.data() + step * chains_ * runs_ * generators_;
  }

 private:
  Index chains_;
  Index generators_;
  Index runs_;
  Buffer<Generator> states_;
};

}  // namespace skerry::cuda
