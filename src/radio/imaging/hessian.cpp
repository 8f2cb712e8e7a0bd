#include <fmt/format.h>

#include "core/gpu.hpp"
#include "radio/imaging/convolution.hpp"
#include "radio/imaging/kaiser_bessel.hpp"
#include "skerry/error.hpp"
#include "skerry/imaging.hpp"

// What stands in for the visibilities: the PSF as an operator, and the data on the uv grid.
namespace skerry::radio {
namespace {

/// Writes the transform of an image to `real` and any `imaginary`, with k = 0 in the middle.
template <class T>
void transform(const Array& image, const FourierPlan<T>& plan, Team& team, T* real, T* imaginary) {
  const Extents& grid = plan.grid();
  const auto index = [&](Index ky, Index kx) {
    const auto shifted = [](Index k, Index length) { return 2 * k == length ? 0 : k + length / 2; };
    return shifted(ky, grid.y) * grid.x + shifted(kx, grid.x);
  };
  transform_centred<T>(image, plan, team, [&](Index group, const Pack<T>* line) {
    plan.for_modes(group, [&](Index entry, Index, Index ky, Index kx) {
      const Pack<T>& mode = line[entry / lanes - group * grid.x];
      real[index(-ky, -kx)] = real[index(ky, kx)] = mode.re[entry % lanes] / 2;
      if (!imaginary) return;
      imaginary[index(-ky, -kx)] = -mode.im[entry % lanes] / 2;
      imaginary[index(ky, kx)] = mode.im[entry % lanes] / 2;
    });
  });
}

template <class T>
GriddedData grid_data(const SubBand& band, Team& team) {
  const Extents size = extents_of(band.dirty);
  const FourierPlan<T> plan({1, 2 * size.y, 2 * size.x});
  const KaiserBessel kernel(7, 2);
  const auto corrections = [&](Index pixels) {
    std::vector<double> factors;
    for (Index offset = -(pixels / 2); std::ssize(factors) < pixels; ++offset) {
      factors.push_back(1 / kernel.transform(0.5 * offset / pixels));
    }
    return factors;
  };
  const std::vector<double> along_x = corrections(size.x);
  const std::vector<double> along_y = corrections(size.y);
  GriddedData data = {Array(band.dirty.shape(), dtype_of<T>),
                      Array({2, 2 * size.y, 2 * size.x}, dtype_of<T>),
                      Array({2 * size.y, 2 * size.x}, dtype_of<T>)};
  const Array uncorrected(band.dirty.shape(), dtype_of<T>);
  team.for_each(size.y, [&](Index y, int) {
    for (Index x = 0, i = y * size.x; x < size.x; ++x, ++i) {
      data.correction.data<T>()[i] = static_cast<T>(along_y[y] * along_x[x]);
      uncorrected.data<T>()[i] = band.dirty.data<T>()[i] / data.correction.data<T>()[i];
    }
  });
  T* const parts = data.visibilities.data<T>();
  transform<T>(uncorrected, plan, team, parts, parts + plan.grid().size());
  transform<T>(band.psf, plan, team, data.weights.data<T>(), nullptr);
  return data;
}

Extents checked_extents(const Shape& shape, std::string_view name) {
  if (shape.size() != 2 || element_count(shape) == 0) {
    throw InputError(fmt::format("{} must have two axes, but is {}", name, to_string(shape)));
  }
  require_memory(64.0 * element_count(shape), name);
  return {1, shape[0], shape[1]};
}

}  // namespace

GriddedData to_uv_grid(const SubBand& band, const Execution& execution) {
  checked_extents(band.dirty.shape(), "the dirty image");
  Team team(execution.threads);
  return band.dirty.dtype() == DType::float32 ? grid_data<float>(band, team)
                                              : grid_data<double>(band, team);
}

template <class T>
struct Hessian<T>::State {
  State(const Extents& size, const Extents& kernel, const Execution& execution)
      : team(execution.threads), convolution(size, kernel, team, Gpu::of(execution)), image(size) {}

  Team team;
  Convolution<T> convolution;
  Grid<T> image;
  ModeTable<T> gains;
};

template <class T>
Hessian<T>::Hessian(const Array& psf, const Shape& image, const Execution& execution) {
  if (psf.shape().size() != 2) checked_extents(psf.shape(), "the PSF");
  state_ = std::make_unique<State>(checked_extents(image, "the image"), extents_of(psf), execution);
  const Shift shift = {state_->team};
  state_->gains = state_->convolution.gains(psf);
}

template <class T>
Hessian<T>::~Hessian() = default;

template <class T>
Array Hessian<T>::apply(const Array& image) {
  const Shape shape = {state_->image.extents().y, state_->image.extents().x};
  if (image.shape() != shape) {
    throw InputError(fmt::format("the image is {}, but the Hessian was made for {}",
                                 to_string(image.shape()), to_string(shape)));
  }
  const Shift shift = {state_->team};
  copy(image.as(dtype_of<T>), state_->image, state_->team);
  state_->convolution.apply(state_->image, state_->gains, state_->image);
  return to_array(state_->image, state_->team);
}

template class Hessian<float>;
template class Hessian<double>;

}  // namespace skerry::radio
