#include "solve/moments.hpp"

#include "solve/kernels/moments.hpp"

namespace skerry {

template <class T>
void Moments::add(const T* values, Index first, Index count, Index ordinal) const {
  MomentKernels<T>::get().welford(values, count, 1 / static_cast<double>(ordinal),
                                  values_.data() + 2 * first);
}

template void Moments::add(const float*, Index, Index, Index) const;
template void Moments::add(const double*, Index, Index, Index) const;

}  // namespace skerry
