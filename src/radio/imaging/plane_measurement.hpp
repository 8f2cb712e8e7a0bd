#pragma once

#include "core/gpu.hpp"
#include "radio/imaging/kernels/planes.hpp"
#include "radio/imaging/measurement.hpp"

namespace skerry::radio {

/// The order of work that suits a GPU: whole planes, as many at once as fit, and visibilities in
/// the order in which they come. Their coordinates stay on the GPU.
template <class T>
class PlaneMeasurement final : public Measurement<T> {
 public:
  PlaneMeasurement(std::span<const Segment> segments, const GriddingPlan<T>& plan,
                   const ImageGrid& image, Gpu& gpu);

  void add_image(const std::complex<T>* values, const T* weights, T* image,
                 const Execution& execution) override;
  void add_visibilities(const T* image, std::complex<T>* values,
                        const Execution& execution) override;

 private:
  /// A copy on the GPU that lasts as long as this does.
  template <class Element>
  const Element* keep(std::span<const Element> values);
  /// A copy on the GPU, which is empty if `values` is null.
  template <class Element>
  Buffer<Element> send(const Element* values, Index count) const;
  void place_segments(std::span<const Segment> segments);
  void place_screen(const GriddingPlan<T>& plan, const ImageGrid& image);
  Index plane_size() const { return along_u_.length * along_v_.length; }
  Index planes_at_once(double cell_bytes) const;

  Gpu& gpu_;
  const PlaneKernels<T>& kernels_;
  Index planes_;
  FftPlan<T> along_u_;
  FftPlan<T> along_v_;
  std::vector<Buffer<std::byte>> kept_;
  Buffer<Uvw> uvw_;
  PlaneStencil<T> stencil_ = {};
  PlaneScreen screen_ = {};
};

}  // namespace skerry::radio
