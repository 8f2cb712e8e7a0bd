#pragma once

#include "radio/imaging/kernels/gridding.hpp"

namespace skerry::radio {

/// Where a segment starts among the values, the rows and the frequencies.
struct SegmentStart {
  Index value;
  Index row;
  Index frequency;
  Index channels;
};

/// The visibilities' coordinates, and the kernels that spread them.
template <class T>
struct PlaneStencil {
  GridGeometry geometry;
  Index size;
  const SegmentStart* starts;
  Index segments;
  const Uvw* uvw;
  const double* frequencies;
  /// As in TapPolynomials.
  const T* uv_coefficients;
  Index uv_terms;
  const T* w_coefficients;
  Index w_terms;
};

/// A column or a row of the image.
struct PixelLine {
  double cosine;
  double correction;
  /// Its place along a transformed plane.
  Index position;
};

/// As ScreenGeometry, for the whole image.
struct PlaneScreen {
  GridGeometry geometry;
  Index width;
  Index height;
  const PixelLine* columns;
  const PixelLine* rows;
  double centre;
  double spacing;
  const double* w_transform;
  Index w_terms;
  double edge;
};

/// Gridding on whole planes of w, each of rows × columns complex cells. Only those from 0 up exist:
/// the image is real, so plane -1 - p is plane p mirrored and conjugated.
/// Every pointer, in the structures above too, is to the GPU's memory.
template <class T>
class PlaneKernels {
 public:
  static constexpr char symbol[] = "gridding";

  /// Adds weight times value to `sums`, which holds `planes`. Either may be null, for ones.
  /// The sums are wide because the cells of short baselines take millions of terms, in any order.
  virtual void spread(const PlaneStencil<T>& stencil, const std::complex<T>* values,
                      const T* weights, Range planes, std::complex<double>* sums) const = 0;
  /// Copies the sums to the cells, and leaves them 0.
  virtual void take_sums(std::complex<double>* sums, Index count, std::complex<T>* cells) const = 0;
  /// The adjoint of both: adds what the cells hold to the values.
  virtual void interpolate(const PlaneStencil<T>& stencil, const std::complex<T>* cells,
                           Range planes, std::complex<T>* values) const = 0;

  virtual void transform(const FftPlan<T>& along_u, const FftPlan<T>& along_v, bool inverse,
                         Index planes, std::complex<T>* cells) const = 0;

  /// image += correction Σ Re(cell exp(-2 pi i (plane + 1/2) turn))
  virtual void project(const PlaneScreen& screen, const std::complex<T>* cells, Range planes,
                       T* image) const = 0;
  /// The adjoint, which sets only the cells of the image's pixels.
  virtual void lift(const PlaneScreen& screen, const T* image, Range planes,
                    std::complex<T>* cells) const = 0;

 protected:
  ~PlaneKernels() = default;
};

}  // namespace skerry::radio
