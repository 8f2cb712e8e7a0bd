#pragma once

#include <functional>

#include "core/fourier.hpp"

namespace skerry::radio {

inline Extents extents_of(const Array& image) { return {1, image.shape()[0], image.shape()[1]}; }

/// Copies between the two layouts of an image. The array must be of type T.
template <class T>
void copy(const Array& from, const Grid<T>& to, Team& team);
template <class T>
Array to_array(const Grid<T>& from, Team& team);

/// Calls visit(group, line) with the doubled modes of an image whose pixel N/2 is the origin.
/// What does not fit the plan's grid is left out.
template <class T>
void transform_centred(const Array& image, const FourierPlan<T>& plan, Team& team,
                       const std::function<void(Index, const Pack<T>*)>& visit);

/// Convolutions of an image that is zero beyond its edges, with kernels of one size.
/// With a `gpu` they run there, and the tables are kept there; images on the host are copied.
template <class T>
class Convolution {
 public:
  Convolution(const Extents& image, const Extents& kernel, Team& team, Gpu* gpu = nullptr);

  /// The gains of a kernel's symmetric part.
  ModeTable<T> gains(const Array& kernel) const;
  /// For `synthesise`: the noise whose covariance is `variance` times a kernel.
  ModeTable<T> noise_of_kernel(const Array& kernel, double variance) const;
  /// Likewise, the noise that has an image's power spectrum.
  ModeTable<T> noise_like(const Array& image) const;

  /// They may be one image.
  void apply(const Grid<T>& in, const ModeTable<T>& gains, const Grid<T>& out);
  void synthesise(const ModeTable<T>& noise, const StreamKey& key, const Grid<T>& out);

 private:
  ModeTable<T> empty_table() const;
  ModeTable<T> gains_on_host(const Array& kernel) const;
  ModeTable<T> placed(ModeTable<T> table) const;
  /// The image itself if it is where the work is done, and else room for it there.
  const Grid<T>& stand_in(const Grid<T>& image);
  /// The amplitude that gives a mode of that lane a variance.
  T amplitude(double variance, Index group, Index lane) const;

  Team& team_;
  Team on_gpu_;
  FourierPlan<T> plan_;
  FourierWork<T> work_;
  Grid<T> staged_;
};

}  // namespace skerry::radio
