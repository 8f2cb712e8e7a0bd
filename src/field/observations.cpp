#include "field/observations.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <map>

#include "core/fourier.hpp"
#include "skerry/error.hpp"

namespace skerry::field {
namespace {

bool is_finite(double value) { return std::abs(value) < HUGE_VAL; }

}  // namespace

void OutputUnits::restore(Index first, std::span<double> values) const {
  if (mean.is_number()) {
    const double offset = mean[0];
    for (double& value : values) value = value * unit + offset;
  } else {
    for (double& value : values) value = value * unit + mean[first++];
  }
}

template <class T>
Array OutputUnits::image(const Grid<T>& values, Team& team) const {
  if (values.gpu()) {
    const Grid<T> copy(values.extents());
    copy.assign(values);
    return image(copy, team);
  }
  Array result(shape, dtype);
  const Index length = values.extents().x;
  team.for_rows(values.extents().rows(), length, [&](Range rows, int) {
    std::vector<double> line(length);
    for (Index row = rows.begin; row < rows.end; ++row) {
      std::copy_n(values.row(row), length, line.begin());
      restore(row * length, line);
      result.write(row * length, line);
    }
  });
  return result;
}

void check_images(const Model& model, const Shape& shape) {
  if (!model.noise_var) throw InputError("the noise variance is needed: give --noise-var");
  require_shape(model.noise_var, shape, "noise variance");
  require_shape(model.mask, shape, "mask");
  require_shape(model.response, shape, "response");
  require_shape(model.mean, shape, "mean");
  if (model.mean && model.fit_mean) throw InputError("--mean is either given or fitted, not both");
  for (Index i = 0; i < model.mean.size(); ++i) {
    if (!is_finite(model.mean[i]) || is_blank(model.mean[i])) {
      throw InputError(fmt::format("the mean is {} at pixel {}; the prior needs one everywhere",
                                   model.mean[i], pixel_name(i, shape)));
    }
  }
}

double largest_magnitude(const Array& image) {
  double largest = 0;
  for (Index i = 0; i < image.size(); ++i) largest = std::max(largest, std::abs(image[i]));
  return largest;
}

Array blurred_mean(const Array& mean, const SignalPower& power, Team& team) {
  if (!mean || mean.is_number() || !power.has_beam()) return mean;
  const Extents& window = power.window();
  const auto margin = static_cast<Index>(6 * power.beam_sigma()) + 1;
  const Extents grid = power.boundary() == Boundary::periodic
                           ? window
                           : window.map([&](Index n) { return fast_length(n + 2 * margin); });
  // Beyond an open edge, the mean is taken to go on as it is at the edge.
  const auto nearest = [](Index i, Index length, Index period) {
    return i < length ? i : i - length < period - i ? length - 1 : 0;
  };
  const Grid<double> values(grid);
  for (Index row = 0; row < grid.rows(); ++row) {
    const Index source = nearest(row / grid.y, window.z, grid.z) * window.y +
                         nearest(row % grid.y, window.y, grid.y);
    for (Index x = 0; x < grid.x; ++x) {
      values.row(row)[x] = mean[source * window.x + nearest(x, window.x, grid.x)];
    }
  }
  const FourierPlan<double> plan(grid);
  const auto beam = plan.gain_table(power.beam_like(ModeValues(grid, true)), std::identity());
  FourierWork<double>(plan, grid, team).convolve(values, beam, values);
  Array result(mean.shape(), DType::float64);
  for (Index row = 0; row < window.rows(); ++row) {
    std::copy_n(values.row(grid.row_from(window, row)), window.x,
                result.data<double>() + row * window.x);
  }
  return result;
}

Survey::Survey(Array data, Model model, const SignalPower& power, Team& team)
    : data_(std::move(data)), fit_mean_(model.fit_mean), window_(power.window()) {
  check_images(model, data_.shape());
  noise_ = std::move(model.noise_var);
  mask_ = std::move(model.mask);
  response_ = std::move(model.response);
  mean_ = std::move(model.mean);
  seen_mean_ = blurred_mean(mean_, power, team);

  scan(team);
  if (levels_.empty())
    throw InputError("no pixel is observed: a mask must be non-zero where there are data");
  low_noise_ = least_noise();
  // Any offset gives the same fit. One close to it saves the digits of float32.
  if (fit_mean_) seen_mean_ = mean_ = typical_data().mean;
}

void Survey::scan(Team& team) {
  struct Tally {
    double least_noise;
    double origin;
    double count;
    double sum;
    double squares;
  };
  constexpr Index block = 1 << 18;
  constexpr std::size_t exponents = 2048;
  std::vector<std::vector<std::pair<std::size_t, Tally>>> found(ceil_div(window_.size(), block));
  team.for_each(std::ssize(found), [&](Index index, int) {
    // Missing pixels have exponent 0.
    Tally tallies[exponents];
    std::array<bool, exponents> used{};
    Pixels pixels;
    const Index end = std::min(window_.size(), (index + 1) * block);
    for (Index first = index * block; first < end; first += chunk) {
      const Index count = std::min(chunk, end - first);
      read(first, count, pixels);
      const auto exponent_at = [&](Index i) {
        return std::bit_cast<std::uint64_t>(pixels.noise[i]) >> 52;
      };
      for (Index i = 0; i < count;) {
        const std::size_t exponent = exponent_at(i);
        Tally tally = std::exchange(used[exponent], true)
                          ? tallies[exponent]
                          : Tally{HUGE_VAL, pixels.data[i], 0, 0, 0};
        for (; i < count && exponent_at(i) == exponent; ++i) {
          const double value = pixels.data[i] - tally.origin;
          tally = {std::min(tally.least_noise, pixels.noise[i]), tally.origin, tally.count + 1,
                   tally.sum + value, tally.squares + value * value};
        }
        tallies[exponent] = tally;
      }
    }
    for (std::size_t exponent = 1; exponent < exponents; ++exponent) {
      if (used[exponent]) found[index].emplace_back(exponent, tallies[exponent]);
    }
  });
  std::map<std::size_t, Level> levels;
  for (const auto& part : found) {
    for (const auto& [exponent, tally] : part) {
      Level& level = levels[exponent];
      const double shift = tally.sum / tally.count;
      level.least_noise = std::min(level.least_noise, tally.least_noise);
      level.data.add(tally.count, tally.origin + shift,
                     std::max(0.0, tally.squares - shift * tally.sum));
    }
  }
  for (const auto& entry : levels) levels_.push_back(entry.second);
}

PooledMoments Survey::weighted_data(double variance) const {
  PooledMoments pooled;
  for (const auto& [noise, data] : levels_) {
    pooled.add(data.count / (noise + variance), data.mean, data.squares / (noise + variance));
  }
  return pooled;
}

// Further passes keep a few very precise pixels from speaking for all.
PooledMoments Survey::typical_data() const {
  PooledMoments pooled = weighted_data(0);
  for (int pass = 0; pass < 2; ++pass) pooled = weighted_data(pooled.squares / pooled.count);
  return pooled;
}

double Survey::variance() const {
  const PooledMoments typical = typical_data();
  return std::max(typical.squares / typical.count, least_noise());
}

void Survey::weigh_against(double pixel_variance) {
  double remaining = 0.01 * weighted_data(pixel_variance).count;
  for (const auto& [noise, data] : levels_) {
    low_noise_ = noise;
    remaining -= data.count / (noise + pixel_variance);
    if (remaining < 0) return;
  }
}

void Survey::read(Index first, Index count, Pixels& pixels) const {
  const auto length = static_cast<std::size_t>(count);
  double* data = pixels.data;
  double* noise = pixels.noise;
  double other[chunk];
  data_.read(first, {data, length});
  noise_.read(first, {noise, length});
  if (mask_) {
    mask_.read(first, {other, length});
    for (Index i = 0; i < count; ++i)
      noise[i] = other[i] == 0 || is_blank(other[i]) ? HUGE_VAL : noise[i];
  }
  // From here on, infinite noise marks a missing pixel.
  for (Index i = 0; i < count; ++i) noise[i] = is_blank(data[i]) ? HUGE_VAL : noise[i];
  for (Index i = 0; i < count; ++i) noise[i] = is_blank(noise[i]) ? HUGE_VAL : noise[i];
  if (response_) {
    response_.read(first, {other, length});
    for (Index i = 0; i < count; ++i) {
      const bool missing = other[i] == 0 || is_blank(other[i]) || noise[i] == HUGE_VAL;
      data[i] /= other[i];
      noise[i] = missing ? HUGE_VAL : noise[i] / (other[i] * other[i]);
    }
  }
  if (seen_mean_) {
    seen_mean_.read(first, {other, length});
    for (Index i = 0; i < count; ++i) data[i] -= other[i];
  }
  for (Index i = 0; i < count; ++i) {
    data[i] = noise[i] == HUGE_VAL ? 0 : data[i];
    other[i] = noise[i] > 0 ? data[i] : HUGE_VAL;
    noise[i] = noise[i] == HUGE_VAL ? 0 : noise[i];
  }
  // Adding one to the exponent carries into the sign only for infinity and NaN. This vectorises.
  std::uint64_t carries = 0;
  for (Index i = 0; i < count; ++i)
    carries |= std::bit_cast<std::uint64_t>(std::abs(other[i])) + (std::uint64_t{1} << 52);
  if (carries >> 63 != 0)
    reject(first + (std::find_if_not(other, other + count, is_finite) - other));
}

void Survey::reject(Index pixel) const {
  const std::string name = pixel_name(pixel, data_.shape());
  const double noise = noise_[noise_.is_number() ? 0 : pixel];
  if (noise == 0) {
    throw InputError(fmt::format(
        "the noise variance is 0 at pixel {}, which is not masked. If 0 means no data, mask such "
        "pixels with --mask; if it means no noise, give a small positive variance",
        name));
  }
  if (noise < 0) {
    throw InputError(fmt::format("the noise variance is negative ({}) at pixel {}", noise, name));
  }
  throw InputError(fmt::format("the {} is infinite at pixel {}, which is not masked",
                               is_finite(data_[pixel]) ? "response" : "image", name));
}

double Survey::offset_ratio() const {
  return fit_mean_ ? 0 : std::abs(typical_data().mean) / std::sqrt(variance());
}

OutputUnits Survey::output_units(DType dtype) const {
  return {data_.shape(), dtype, std::sqrt(low_noise_), mean_ ? mean_ : Array(0.0)};
}

void Survey::check_mean(double pixel_variance, double largest_mode) const {
  if (mean_) return;
  const PooledMoments pooled = weighted_data(pixel_variance);
  const double mean = pooled.mean;
  double concentration = 0;
  double noise_of_mean = 0;
  for (const auto& [noise, data] : levels_) {
    const double weight = 1 / (noise + pixel_variance) / pooled.count;
    concentration += data.count * weight * weight;
    noise_of_mean += data.count * weight * weight * 2 * noise;
  }
  // Both terms bound the prior variance of the mean. An offset within the scatter is let pass.
  const double allowed = std::min(pixel_variance, largest_mode * concentration) + noise_of_mean;
  if (mean * mean > 64 * allowed && mean * mean > pooled.squares / pooled.count) {
    throw InputError(fmt::format(
        "the data's mean is about {:.4g}, but the prior expects 0 +- {:.2g}. Give --mean with a "
        "number or a file, or --mean fit; --mean 0 insists on 0",
        mean, std::sqrt(allowed)));
  }
}

template <class T>
void Survey::convert(Index first, Index count, T* data, T* noise) const {
  const double per_variance = 1 / low_noise_;
  const double per_unit = std::sqrt(per_variance);
  Pixels pixels;
  read(first, count, pixels);
  for (Index i = 0; i < count; ++i) {
    const double variance = pixels.noise[i] * per_variance;
    const bool missing = variance == 0 || variance > 1 / exact_variance;
    data[i] = static_cast<T>(missing ? 0 : pixels.data[i] * per_unit);
    noise[i] = static_cast<T>(missing ? 0 : std::max(variance, exact_variance));
  }
}

template <class T>
Observations<T> Survey::take(Team& team) {
  Observations<T> result{Grid<T>(window_), Grid<T>(window_)};
  team.for_rows(window_.rows(), window_.x, [&](Range rows, int) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index first = 0; first < window_.x; first += chunk) {
        convert(row * window_.x + first, std::min(chunk, window_.x - first),
                result.data.row(row) + first, result.noise.row(row) + first);
      }
    }
  });
  release();
  return result;
}

template void Survey::convert(Index, Index, float*, float*) const;
template void Survey::convert(Index, Index, double*, double*) const;
template Array OutputUnits::image(const Grid<float>&, Team&) const;
template Array OutputUnits::image(const Grid<double>&, Team&) const;
template Observations<float> Survey::take(Team&);
template Observations<double> Survey::take(Team&);

}  // namespace skerry::field
