#include "solve/moments.hpp"

#include "solve/kernels/moments.hpp"

namespace skerry {

template <class T>
void Moments::add(const T* values, Index first, Index count, Index ordinal) const {
  MomentKernels<T>::get().welford(values, count, 1 / static_cast<double>(ordinal),
                                  values_.data() + 2 * first);
}

void Moments::pool(Index count, const Moments& other, Index more) const {
  if (more == 0) return;
  for (Index first = 0; first < values_.size(); first += 2 * block) {
    for (Index i = first; i < first + block; ++i) {
      PooledMoments pooled = {static_cast<double>(count), values_[i], values_[i + block]};
      pooled.add(static_cast<double>(more), other.values_[i], other.values_[i + block]);
      values_[i] = pooled.mean;
      values_[i + block] = pooled.squares;
    }
  }
}

template void Moments::add(const float*, Index, Index, Index) const;
template void Moments::add(const double*, Index, Index, Index) const;

}  // namespace skerry
