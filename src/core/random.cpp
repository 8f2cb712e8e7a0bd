#include "core/random.hpp"

#include <Random123/threefry.h>

#include "core/kernels/maths.hpp"

namespace skerry {
namespace {

/// A bijection in which each input bit flips half of the output bits.
std::uint64_t avalanche(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

constexpr std::uint64_t golden_step = 0x9e3779b97f4a7c15;

std::uint64_t unsign(Index index) { return static_cast<std::uint64_t>(index); }

auto hash_of(const StreamKey& key, Index block) {
  return r123::Threefry4x64()({{unsign(key.chain), unsign(key.step), unsign(block), 0}},
                              {{key.seed, key.purpose, 0, 0}});
}

}  // namespace

UniformStream::UniformStream(const StreamKey& key) : counter_(hash_of(key, 0)[0]) {}

double UniformStream::operator()() {
  return (static_cast<double>(avalanche(counter_ += golden_step) >> 12) + 0.5) * 0x1p-52;
}

NormalStream::NormalStream(const StreamKey& key, Index block) : state_() {
  const auto hash = hash_of(key, block);
  for (int word = 0; word < 4; ++word) {
    for (Index lane = 0; lane < lanes; lane += 2) {
      const std::uint64_t bits = avalanche(hash[word] + unsign(lane) * golden_step);
      state_.words[word][lane] = static_cast<std::uint32_t>(bits);
      state_.words[word][lane + 1] = static_cast<std::uint32_t>(bits >> 32);
    }
  }
}

template <class T>
void NormalStream::fill(T* values, Index count) {
  MathsKernels<T>::get().normals(state_, values, count);
}

template void NormalStream::fill(float*, Index);
template void NormalStream::fill(double*, Index);

}  // namespace skerry
