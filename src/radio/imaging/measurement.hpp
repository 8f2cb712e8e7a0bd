#pragma once

#include "radio/imaging/gridding_plan.hpp"

namespace skerry::radio {

/// Memory that operators share, one at a time, since touching fresh pages costs as much as a
/// transform.
template <class T>
struct GriddingSpace {
  Buffer<Pack<T>> squares;
  std::vector<Buffer<Pack<T>>> lines;
};

/// R and its adjoint, by w-stacking. All the arrays that it is given are on the host.
template <class T>
class Measurement {
 public:
  /// `reach` covers the segments, whose rows must outlive the result. `gpu` may be null.
  static std::unique_ptr<Measurement> create(std::span<const Segment> segments, const Reach& reach,
                                             const ImageGrid& image, const GriddingOptions& options,
                                             GriddingSpace<T>& space, Team& team, Gpu* gpu);
  virtual ~Measurement() = default;

  /// image += Rᴴ weights values. Either may be null, for ones.
  virtual void add_image(const std::complex<T>* values, const T* weights, T* image,
                         const Execution& execution) = 0;
  /// values += R image
  virtual void add_visibilities(const T* image, std::complex<T>* values,
                                const Execution& execution) = 0;
};

}  // namespace skerry::radio
