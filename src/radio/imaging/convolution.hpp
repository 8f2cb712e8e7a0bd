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
template <class T>
class Convolution {
 public:
  Convolution(const Extents& image, const Extents& kernel, Team& team);

  /// The gains of a kernel's symmetric part.
  ModeTable<T> gains(const Array& kernel) const;
  /// For `synthesise`: the noise whose covariance is `variance` times a kernel.
  ModeTable<T> noise_of_kernel(const ModeTable<T>& gains, double variance) const;
  /// Likewise, the noise that has an image's power spectrum.
  ModeTable<T> noise_like(const Array& image) const;

  /// They may be one image.
  void apply(const Grid<T>& in, const ModeTable<T>& gains, const Grid<T>& out) {
    work_.convolve(in, gains, out);
  }
  void synthesise(const ModeTable<T>& noise, const StreamKey& key, const Grid<T>& out) {
    work_.synthesise(noise, key, out);
  }

 private:
  ModeTable<T> empty_table() const;
  /// The amplitude that gives a mode of that lane a variance.
  T amplitude(double variance, Index group, Index lane) const;

  Team& team_;
  FourierPlan<T> plan_;
  FourierWork<T> work_;
};

}  // namespace skerry::radio
