#pragma once

#include <optional>

#include "field/kernels/messenger.hpp"
#include "solve/moments.hpp"

namespace skerry::field {

/// A chain's running moments of `packs` packs of pixels. If `narrow`, they have the chain's own
/// type, which halves the memory but loses digits over many samples.
template <class T>
class StripMoments {
 public:
  /// Up to here, rounding in float32 stays far below the sampling error.
  static constexpr Index most_narrow_samples = 10000;

  StripMoments(Index packs, bool narrow) {
    if (narrow) {
      narrow_ = Buffer<Pack<T>>(2 * packs);
    } else {
      wide_.emplace(packs * per_pack);
    }
  }

  /// Adds the `ordinal`-th sample, from 1, of the packs from `first` on.
  void add(const Pack<T>* values, Index first, Index count, Index ordinal) const {
    if (wide_) {
      wide_->add(reinterpret_cast<const T*>(values), first * per_pack, count * per_pack, ordinal);
    } else {
      MessengerKernels<T>::get().welford(values, count, 1 / static_cast<double>(ordinal),
                                         &narrow_[2 * first]);
    }
  }

  /// Writes the mean and the summed squared deviation of each pixel of a pack.
  void read(Index pack, double* means, double* squares) const {
    if (!wide_) {
      std::copy_n(reinterpret_cast<const T*>(&narrow_[2 * pack]), per_pack, means);
      std::copy_n(reinterpret_cast<const T*>(&narrow_[2 * pack + 1]), per_pack, squares);
      return;
    }
    for (Index i = 0; i < per_pack; ++i) {
      means[i] = wide_->mean(pack * per_pack + i);
      squares[i] = wide_->squares(pack * per_pack + i);
    }
  }

  std::span<std::byte> bytes() const { return wide_ ? wide_->bytes() : narrow_.bytes(); }

 private:
  static constexpr Index per_pack = 2 * lanes;

  std::optional<Moments> wide_;
  Buffer<Pack<T>> narrow_;
};

}  // namespace skerry::field
