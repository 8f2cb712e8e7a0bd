#include "core/random.hpp"

#include "core/kernels/maths.hpp"
#include "core/seeding.hpp"

namespace skerry {

UniformStream::UniformStream(const StreamKey& key) : counter_(hash_of(key, 0)[0]) {}

double UniformStream::operator()() {
  return (static_cast<double>(avalanche(counter_ += golden_step) >> 12) + 0.5) * 0x1p-52;
}

NormalStream::NormalStream(const StreamKey& key, Index block) : state_() {
  const auto hash = hash_of(key, block);
  for (int word = 0; word < 4; ++word) {
    for (Index lane = 0; lane < lanes; lane += 2) {
      const std::uint64_t bits = pair_of_seeds(hash[word], lane);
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
