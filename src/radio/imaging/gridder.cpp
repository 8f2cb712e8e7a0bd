#include "skerry/gridder.hpp"

#include <fmt/format.h>

#include "core/gpu.hpp"
#include "radio/imaging/measurement.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {

template <class T>
struct Gridder<T>::State {
  std::vector<Uvw> uvw;
  ImageGrid grid;
  Execution execution;
  Team team;
  Index count;
  GriddingSpace<T> space = {};
  std::unique_ptr<Measurement<T>> measurement = {};

  void check_size(std::size_t size, std::string_view name) const {
    if (static_cast<Index>(size) == count) return;
    throw InputError(
        fmt::format("there are {} {}, but the rows and channels make {}", size, name, count));
  }
};

template <class T>
Gridder<T>::Gridder(std::span<const Uvw> uvw, std::span<const double> frequencies,
                    const ImageGrid& grid, const GriddingOptions& options,
                    const Execution& execution)
    : state_(new State{{uvw.begin(), uvw.end()},
                       grid,
                       execution,
                       Team(execution.threads),
                       std::ssize(uvw) * std::ssize(frequencies)}) {
  const Shift shift = {state_->team};
  const Segment segments[] = {{state_->uvw, frequencies}};
  state_->measurement = Measurement<T>::create(segments, reach_of(segments), grid, options,
                                               state_->space, state_->team, Gpu::of(execution));
}

template <class T>
Gridder<T>::~Gridder() = default;

template <class T>
Array Gridder<T>::grid(std::span<const std::complex<T>> values, std::span<const T> weights) {
  state_->check_size(values.size(), "values");
  if (!weights.empty()) state_->check_size(weights.size(), "weights");
  const Shift shift = {state_->team};
  Array image({state_->grid.height, state_->grid.width}, dtype_of<T>);
  state_->measurement->add_image(values.data(), weights.empty() ? nullptr : weights.data(),
                                 image.data<T>(), state_->execution);
  return image;
}

template <class T>
void Gridder<T>::degrid(const Array& image, std::span<std::complex<T>> values) {
  state_->check_size(values.size(), "values");
  const Shape shape = {state_->grid.height, state_->grid.width};
  if (image.shape() != shape) {
    throw InputError(fmt::format("the image is {}, but the gridder was made for {}",
                                 to_string(image.shape()), to_string(shape)));
  }
  const Shift shift = {state_->team};
  state_->team.for_rows(std::ssize(values), 1, [&](Range range, int) {
    std::fill(values.begin() + range.begin, values.begin() + range.end, T{0});
  });
  state_->measurement->add_visibilities(image.as(dtype_of<T>).template data<T>(), values.data(),
                                        state_->execution);
}

template class Gridder<float>;
template class Gridder<double>;

}  // namespace skerry::radio
