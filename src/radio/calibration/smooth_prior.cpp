#include "radio/calibration/smooth_prior.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "radio/jones.hpp"
#include "skerry/error.hpp"
#include "skerry/gains.hpp"

namespace skerry::radio {
namespace {

/// One draw of unit variance, by time and frequency.
std::vector<double> draw(const Root& in_time, const Root& in_frequency, NormalStream& stream) {
  const std::size_t columns = in_frequency[0].size();
  std::vector<double> field(in_time[0].size() * columns), spectrum(columns);
  const Buffer<double> normals(round_up(std::ssize(in_frequency), 2 * lanes));
  for (const std::vector<double>& course : in_time) {
    stream.fill(normals.data(), std::ssize(in_frequency));
    std::ranges::fill(spectrum, 0);
    for (Index j = 0; j < std::ssize(in_frequency); ++j) {
      for (std::size_t i = 0; i < columns; ++i) spectrum[i] += normals[j] * in_frequency[j][i];
    }
    for (std::size_t t = 0; t < course.size(); ++t) {
      for (std::size_t i = 0; i < columns; ++i) field[t * columns + i] += course[t] * spectrum[i];
    }
  }
  return field;
}

void keep_distinct(std::vector<double>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

double Covariance::operator()(double distance) const {
  const double x = std::abs(distance) / scale;
  if (form == Form::gaussian) return constant + std::exp(-x * x / 2);
  const double y = std::sqrt(form == Form::matern_5_2 ? 5 : 3) * x;
  return constant + (1 + y + (form == Form::matern_5_2 ? y * y / 3 : 0)) * std::exp(-y);
}

Root covariance_root(std::span<const double> points, const Covariance& covariance,
                     double tolerance) {
  constexpr std::size_t most_columns = 1024;
  Root root;
  std::vector<double> left(points.size(), covariance(0));
  while (true) {
    const auto pivot = std::ranges::max_element(left) - left.begin();
    if (!root.empty() && left[pivot] <= tolerance) return root;
    if (root.size() == most_columns) {
      throw InputError(fmt::format(
          "gains that vary so fast need over {} modes along one axis; use longer scales or "
          "intervals, or fewer times or channels",
          most_columns));
    }
    std::vector<double> column(points.size());
    for (std::size_t i = 0; i < points.size(); ++i)
      column[i] = covariance(points[i] - points[pivot]);
    for (const std::vector<double>& earlier : root) {
      const double share = earlier[pivot];
      for (std::size_t i = 0; i < points.size(); ++i) column[i] -= share * earlier[i];
    }
    const double size = std::sqrt(left[pivot]);
    for (std::size_t i = 0; i < points.size(); ++i) {
      column[i] /= size;
      left[i] -= column[i] * column[i];
    }
    root.push_back(std::move(column));
  }
}

void orthogonalise(Root& root, std::span<const double> weights) {
  const std::size_t count = weights.size();
  std::vector<double> weighted(count), norms(root.size());
  const auto weigh = [&](const std::vector<double>& column) {
    for (std::size_t k = 0; k < count; ++k) weighted[k] = weights[k] * column[k];
  };
  const auto dot = [&](const std::vector<double>& column) {
    return std::transform_reduce(weighted.begin(), weighted.end(), column.begin(), 0.0);
  };
  for (int sweep = 0, rotations = 1; sweep < 12 && rotations > 0; ++sweep) {
    rotations = 0;
    for (std::size_t i = 0; i < root.size(); ++i) {
      weigh(root[i]);
      norms[i] = dot(root[i]);
      for (std::size_t j = 0; j < i; ++j) {
        const double overlap = dot(root[j]);
        if (overlap * overlap <= 1e-14 * norms[i] * norms[j] + 1e-40) continue;
        const double ratio = (norms[j] - norms[i]) / (2 * overlap);
        const double tangent = std::copysign(1.0, ratio) / (std::abs(ratio) + std::hypot(1, ratio));
        const double cosine = 1 / std::hypot(1, tangent), sine = cosine * tangent;
        double *a = root[i].data(), *b = root[j].data();
        for (std::size_t k = 0; k < count; ++k)
          std::tie(a[k], b[k]) =
              std::pair(cosine * a[k] - sine * b[k], sine * a[k] + cosine * b[k]);
        norms[i] -= tangent * overlap;
        norms[j] += tangent * overlap;
        weigh(root[i]);
        ++rotations;
      }
    }
  }
}

Gains random_gains(const Observation& observation, std::vector<Patch> directions, GainKind kind,
                   const GainScales& scales, std::uint64_t seed) {
  scales.check();
  Gains gains = {.antennas = observation.antennas, .directions = std::move(directions)};
  for (const Window& window : observation.windows) {
    gains.times.insert(gains.times.end(), window.times.begin(), window.times.end());
    gains.frequencies.insert(gains.frequencies.end(), window.frequencies.begin(),
                             window.frequencies.end());
  }
  keep_distinct(gains.times);
  keep_distinct(gains.frequencies);
  gains.polarisations = polarisations_for(observation, kind);
  const Shape shape = gains.shape();
  require_memory(8.0 * static_cast<double>(element_count(shape)), "the gains");
  gains.values.resize(element_count(shape));
  const auto root = [](const std::vector<double>& points, std::optional<double> scale,
                       double share) {
    return covariance_root(points, {scale.value_or(share * (points.back() - points[0] + 1))},
                           1e-10);
  };
  const Root in_time = root(gains.times, scales.time, 0.25);
  const Root in_frequency = root(gains.frequencies, scales.frequency, 0.5);
  const double amplitude = kind == GainKind::phase ? 0 : scales.amplitude.value_or(0.1);
  const Index count = shape[2] * shape[3] * shape[4];
  for (Index i = 0; i < count; ++i) {
    NormalStream stream({seed, 0x6761696e73}, i);
    const std::vector<double> a = draw(in_time, in_frequency, stream);
    const std::vector<double> b = draw(in_time, in_frequency, stream);
    const bool leakage = kind == GainKind::full && (i % 4 == 1 || i % 4 == 2);
    for (std::size_t cell = 0; cell < a.size(); ++cell) {
      gains.values[cell * count + i] =
          leakage ? amplitude * std::sqrt(0.5) * std::complex(a[cell], b[cell])
                  : std::polar(std::exp(amplitude * a[cell]), scales.phase.value_or(0.5) * b[cell]);
    }
  }
  return gains;
}

}  // namespace skerry::radio
