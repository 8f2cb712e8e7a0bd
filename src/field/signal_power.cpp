#include "field/signal_power.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "skerry/error.hpp"

namespace skerry::field {
namespace {

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Boundary boundary_of(const Model& model) {
  if (model.spectrum.has_value() == static_cast<bool>(model.power_map)) {
    throw InputError("give the prior as exactly one of --spectrum and --power-map");
  }
  if (!model.power_map) return model.boundary.value_or(Boundary::open);
  if (model.boundary == Boundary::open) {
    throw InputError("a power map describes a periodic grid; --boundary open needs --spectrum");
  }
  return Boundary::periodic;
}

/// The map must be even, as a real field's spectrum is; small differences are averaged away.
ModeValues read_power_map(const Array& map, const Extents& grid) {
  ModeValues modes(grid, map.is_number());
  const std::span<double> values = modes.values();
  map.read(0, values);
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (!(values[i] >= 0 && std::isfinite(values[i]))) {
      throw InputError(fmt::format("the power map is {} at {}; it must be finite and not negative",
                                   values[i], pixel_name(i, map.shape())));
    }
  }
  if (map.is_number()) return modes;
  const double negligible = 1e-12 * std::ranges::max(values);
  for (Index row = 0; row < grid.rows(); ++row) {
    const auto line = modes.row(row);
    const auto mirror =
        modes.row((grid.z - row / grid.y) % grid.z * grid.y + (grid.y - row % grid.y) % grid.y);
    for (Index x = 0; x < grid.x; ++x) {
      double& other = mirror[x == 0 ? 0 : grid.x - x];
      if (std::abs(line[x] - other) > 0.01 * (line[x] + other) + negligible) {
        throw InputError(fmt::format(
            "the power map is {} at {} but {} at the opposite frequency; it must be symmetric, "
            "with the zero frequency first (numpy.fft.ifftshift undoes a centred map)",
            line[x], pixel_name(row * grid.x + x, map.shape()), other));
      }
      line[x] = other = (line[x] + other) / 2;
    }
  }
  return modes;
}

}  // namespace

Extents extents_of(const Shape& shape) {
  Shape axes = squeezed(shape);
  if (shape.empty() || element_count(shape) == 0) {
    throw InputError("the image must be an array with at least one pixel");
  }
  if (axes.size() > 3) {
    throw InputError(
        fmt::format("the image is {}, but at most 3 axes may be longer than 1", to_string(shape)));
  }
  axes.insert(axes.begin(), 3 - axes.size(), 1);
  return {axes[0], axes[1], axes[2]};
}

void require_shape(const Array& image, const Shape& shape, std::string_view what) {
  if (image && !image.is_number() && squeezed(image.shape()) != squeezed(shape)) {
    throw InputError(fmt::format("the shapes differ: the {} is {} but the image is {}", what,
                                 to_string(image.shape()), to_string(shape)));
  }
}

std::string pixel_name(Index index, const Shape& shape) {
  Shape position(shape.size());
  for (Index axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return fmt::format("[{}]", fmt::join(position, ", "));
}

void multiply_separable(const AxisValues& factors, std::span<double> values) {
  auto value = values.begin();
  for (const double z : factors[0]) {
    for (const double y : factors[1]) {
      for (const double x : factors[2]) *value++ *= z * y * x;
    }
  }
}

AxisValues wavenumbers_of(const Extents& grid, bool folded) {
  AxisValues wavenumbers;
  for (int axis = 0; axis < 3; ++axis) {
    const Index length = grid.axes()[axis];
    const double spacing = 2 * std::numbers::pi / static_cast<double>(length);
    for (Index i = 0; i < (folded ? length / 2 + 1 : length); ++i) {
      wavenumbers[axis].push_back(spacing * static_cast<double>(ModeValues::magnitude(i, length)));
    }
  }
  return wavenumbers;
}

SignalPower::SignalPower(const Model& model, const Shape& shape)
    : window_(extents_of(shape)),
      boundary_(boundary_of(model)),
      spectrum_(model.spectrum),
      power_map_(model.power_map),
      pixel_size_(model.pixel_size),
      beam_sigma_(model.beam / model.pixel_size / std::sqrt(8 * std::numbers::ln2)) {
  require_shape(power_map_, shape, "power map");
  if (!(pixel_size_ > 1e-50 && pixel_size_ < 1e50)) {
    throw InputError(fmt::format("--pixel-size must be positive and finite, not {}", pixel_size_));
  }
  if (!(model.beam >= 0)) {
    throw InputError(fmt::format("--beam must not be negative, but is {}", model.beam));
  }
  if (beam_sigma_ > static_cast<double>(std::ranges::max(window_.axes()))) {
    throw InputError(fmt::format(
        "--beam is {:.4g} pixels, far wider than the image; check its unit and the pixel size",
        model.beam / pixel_size_));
  }
  if (window_.size() == 1 && boundary_ == Boundary::open) {
    throw InputError("an image of one pixel has no axes to be open; use --boundary periodic");
  }
}

ModeValues SignalPower::on_grid(const Extents& grid) const {
  if (power_map_) return read_power_map(power_map_, grid);
  ModeValues modes(grid, true);
  evaluate(wavenumbers_of(modes), modes.values());
  return modes;
}

void SignalPower::evaluate(const AxisValues& wavenumbers, std::span<double> values) const {
  const double per_area = 1 / (pixel_size_ * pixel_size_);
  auto value = values.begin();
  for (const double z : wavenumbers[0]) {
    for (const double y : wavenumbers[1]) {
      for (const double x : wavenumbers[2]) *value++ = (z * z + y * y + x * x) * per_area;
    }
  }
  spectrum_.value().evaluate_at_squares(values);
  const double per_volume = std::pow(pixel_size_, -window_.dimensions());
  for (double& power : values) power *= per_volume;
}

std::vector<double> SignalPower::knots() const {
  std::vector<double> knots = spectrum_.value().k();
  for (double& k : knots) k *= pixel_size_;
  return knots;
}

AxisValues SignalPower::beam(AxisValues wavenumbers, int exponent) const {
  for (auto& axis : wavenumbers) {
    for (double& k : axis) k = std::exp(-0.5 * exponent * k * k * beam_sigma_ * beam_sigma_);
  }
  return wavenumbers;
}

ModeValues SignalPower::blurred(const ModeValues& modes, int exponent) const {
  ModeValues result(modes.grid(), modes.folded());
  std::ranges::copy(modes.values(), result.values().begin());
  if (has_beam()) multiply_separable(beam(wavenumbers_of(modes), exponent), result.values());
  return result;
}

ModeValues SignalPower::beam_like(const ModeValues& modes) const {
  ModeValues ones(modes.grid(), modes.folded());
  std::ranges::fill(ones.values(), 1.0);
  return blurred(ones, 1);
}

}  // namespace skerry::field
