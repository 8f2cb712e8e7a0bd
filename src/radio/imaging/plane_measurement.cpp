#include "radio/imaging/plane_measurement.hpp"

namespace skerry::radio {

template <class T>
PlaneMeasurement<T>::PlaneMeasurement(std::span<const Segment> segments,
                                      const GriddingPlan<T>& plan, const ImageGrid& image, Gpu& gpu)
    : gpu_(gpu),
      kernels_(gpu.kernels<PlaneKernels<T>>(sizeof(T) == 8)),
      planes_(plan.plane_pairs()),
      along_u_(plan.geometry().columns),
      along_v_(plan.geometry().rows) {
  const auto first_lane = [&](const TapPolynomials<T>& taps) {
    return keep<T>(std::span(taps.coefficients.data(), taps.terms * lanes));
  };
  stencil_.geometry = plan.geometry();
  stencil_.uv_coefficients = first_lane(plan.stencil().uv);
  stencil_.uv_terms = plan.stencil().uv.terms;
  stencil_.w_coefficients = first_lane(plan.stencil().w);
  stencil_.w_terms = plan.stencil().w.terms;
  place_segments(segments);
  place_screen(plan, image);
}

template <class T>
template <class Element>
const Element* PlaneMeasurement<T>::keep(std::span<const Element> values) {
  if (values.empty()) return nullptr;
  return reinterpret_cast<const Element*>(kept_.emplace_back(std::as_bytes(values), &gpu_).data());
}

template <class T>
template <class Element>
Buffer<Element> PlaneMeasurement<T>::send(const Element* values, Index count) const {
  return values ? Buffer<Element>(std::span(values, count), &gpu_) : Buffer<Element>();
}

template <class T>
void PlaneMeasurement<T>::place_segments(std::span<const Segment> segments) {
  std::vector<SegmentStart> starts;
  std::vector<double> frequencies;
  Index rows = 0;
  for (const Segment& segment : segments) {
    const Index channels = std::ssize(segment.frequencies);
    starts.push_back({stencil_.size, rows, std::ssize(frequencies), channels});
    frequencies.insert(frequencies.end(), segment.frequencies.begin(), segment.frequencies.end());
    rows += std::ssize(segment.uvw);
    stencil_.size += std::ssize(segment.uvw) * channels;
  }
  if (stencil_.size == 0) return;
  uvw_ = Buffer<Uvw>(rows, &gpu_);
  for (std::size_t i = 0; i < starts.size(); ++i) uvw_.write(segments[i].uvw, starts[i].row);
  stencil_.starts = keep<SegmentStart>(starts);
  stencil_.segments = std::ssize(starts);
  stencil_.uvw = uvw_.data();
  stencil_.frequencies = keep<double>(frequencies);
}

template <class T>
void PlaneMeasurement<T>::place_screen(const GriddingPlan<T>& plan, const ImageGrid& image) {
  const auto lines = [&](std::span<const double> cosines, std::span<const double> corrections,
                         const FftPlan<T>& along) {
    const std::vector<Index> positions = plan.pixel_positions(along, std::ssize(cosines));
    std::vector<PixelLine> result(cosines.size());
    for (std::size_t i = 0; i < result.size(); ++i)
      result[i] = {cosines[i], corrections[i], positions[i]};
    return this->template keep<PixelLine>(result);
  };
  const ScreenGeometry whole = plan.screen(0, image.width);
  screen_ = {.geometry = plan.geometry(),
             .width = image.width,
             .height = image.height,
             .columns = lines(whole.l, whole.column_corrections, along_u_),
             .rows = lines(whole.m, whole.row_corrections, along_v_),
             .centre = whole.centre,
             .spacing = whole.spacing,
             .w_transform = keep<double>(whole.w_transform),
             .w_terms = std::ssize(whole.w_transform),
             .edge = whole.edge};
}

// Each round locates every visibility again, but fresh memory takes time to map.
template <class T>
Index PlaneMeasurement<T>::planes_at_once(double cell_bytes) const {
  const double each = cell_bytes * static_cast<double>(plane_size());
  gpu_.require_memory(each, "gridding an image of that size");
  const double bytes = std::min(std::max(0x1p31, 4 * each), gpu_.free_bytes() / 2);
  const Index most = std::max<Index>(1, static_cast<Index>(bytes / each));
  return ceil_div(planes_, ceil_div(planes_, most));
}

template <class T>
void PlaneMeasurement<T>::add_image(const std::complex<T>* values, const T* weights, T* image,
                                    const Execution& execution) {
  if (stencil_.size == 0) return;
  const auto sent_values = send(values, stencil_.size);
  const auto sent_weights = send(weights, stencil_.size);
  const auto pixels = send(image, screen_.width * screen_.height);
  const Index step = planes_at_once(sizeof(std::complex<double>) + sizeof(std::complex<T>));
  const Buffer<std::complex<double>> sums(step * plane_size(), &gpu_);
  const Buffer<std::complex<T>> cells(sums.size(), &gpu_);
  for (Index first = 0; first < planes_; first += step) {
    execution.progress("gridding", static_cast<double>(first) / planes_);
    const Range planes = {first, std::min(planes_, first + step)};
    kernels_.spread(stencil_, sent_values.data(), sent_weights.data(), planes, sums.data());
    kernels_.take_sums(sums.data(), (planes.end - first) * plane_size(), cells.data());
    kernels_.transform(along_u_, along_v_, false, planes.end - first, cells.data());
    kernels_.project(screen_, cells.data(), planes, pixels.data());
  }
  pixels.read(std::span(image, pixels.size()));
}

template <class T>
void PlaneMeasurement<T>::add_visibilities(const T* image, std::complex<T>* values,
                                           const Execution& execution) {
  if (stencil_.size == 0) return;
  const auto totals = send(values, stencil_.size);
  const auto pixels = send(image, screen_.width * screen_.height);
  const Index step = planes_at_once(sizeof(std::complex<T>));
  const Buffer<std::complex<T>> cells(step * plane_size(), &gpu_);
  for (Index first = 0; first < planes_; first += step) {
    execution.progress("predicting", static_cast<double>(first) / planes_);
    const Range planes = {first, std::min(planes_, first + step)};
    if (first > 0) gpu_.clear(cells.data(), cells.bytes().size());
    kernels_.lift(screen_, pixels.data(), planes, cells.data());
    kernels_.transform(along_u_, along_v_, true, planes.end - first, cells.data());
    kernels_.interpolate(stencil_, cells.data(), planes, totals.data());
  }
  totals.read(std::span(values, totals.size()));
}

template class PlaneMeasurement<float>;
template class PlaneMeasurement<double>;

}  // namespace skerry::radio
