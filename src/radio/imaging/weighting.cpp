#include "radio/imaging/weighting.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <numbers>

#include "skerry/error.hpp"

namespace skerry::radio {

void WeightSums::add(const WeightSums& other, double factor) {
  weight += factor * other.weight;
  weighted_frequency += factor * other.weighted_frequency;
  count += other.count;
  unresolved += factor * other.unresolved;
  for (std::size_t ring = 0; ring < NoiseProfile::rings; ++ring) {
    profile.weight[ring] += factor * other.profile.weight[ring];
    profile.noise[ring] += factor * other.profile.noise[ring];
  }
}

template <class T>
ImagingWeights<T>::ImagingWeights(const Weighting& weighting, const ImageGrid& grid, Team& team)
    : weighting_(weighting), grid_(grid), team_(team) {
  if (!(std::abs(weighting.robustness) <= 10)) {
    throw InputError(
        fmt::format("Briggs's R must be from -10 to 10, not {}", weighting.robustness));
  }
  if (!(weighting.taper >= 0 && weighting.taper < 1)) {
    throw InputError("the taper must be an angle from 0 to 1 radian");
  }
  if (weighting.scheme != Weighting::Scheme::natural) {
    density_ = Buffer<double>((grid.height / 2 + 2) * (grid.width + 2));
  }
}

template <class T>
template <class Visit>
void ImagingWeights<T>::for_visibilities(const Block<T>& block, Index segment,
                                         const Visit& visit) const {
  Index index = block.starts[segment];
  const double scale = grid_.cell / speed_of_light;
  for (const Uvw& row : block.segments[segment].uvw) {
    const double u = row[0] * scale;
    const double v = row[1] * scale;
    for (const double frequency : block.segments[segment].frequencies) {
      visit(index++, frequency, u * frequency, v * frequency);
    }
  }
}

// Cells are those of the image's own transform, and baselines beyond it wrap, as their fringes do.
template <class T>
Index ImagingWeights<T>::cell_of(double u, double v) const {
  const auto nearest = [](double x) { return x + 0x1.8p52 - 0x1.8p52; };
  const auto wrapped = [&](double x) { return std::abs(x) < 1e9 ? x - nearest(x) : 0; };
  auto x = static_cast<Index>(nearest(wrapped(u) * grid_.width));
  const auto y = static_cast<Index>(nearest(wrapped(v) * grid_.height));
  if (y < 0 || (y == 0 && x < 0)) x = -x;
  return std::abs(y) * (grid_.width + 2) + x + (grid_.width + 1) / 2;
}

template <class T>
void ImagingWeights<T>::count(const Block<T>& block) {
  for (Index segment = 0; segment < std::ssize(block.segments); ++segment) {
    for_visibilities(block, segment, [&](Index i, double, double u, double v) {
      density_[cell_of(u, v)] += block.weights[i];
    });
  }
}

template <class T>
void ImagingWeights<T>::finish_density(Ranks& ranks) {
  ranks.sum(std::span(density_.data(), density_.size()));
  const Sums sums = team_.sum_rows(density_.size(), 1, [&](Range cells, int) {
    Sums part = {};
    for (Index i = cells.begin; i < cells.end; ++i)
      add_to(part, {density_[i], density_[i] * density_[i]});
    return part;
  });
  const double mean = sums[1] / sums[0];
  const bool uniform = weighting_.scheme == Weighting::Scheme::uniform;
  const double knee = uniform ? 0 : mean * std::pow(100, weighting_.robustness) / 25;
  team_.for_rows(density_.size(), 1, [&](Range cells, int) {
    for (Index i = cells.begin; i < cells.end; ++i) {
      density_[i] = density_[i] > 0 ? (knee + mean) / (knee + density_[i]) : 0;
    }
  });
}

template <class T>
void ImagingWeights<T>::apply(const Block<T>& block, WeightSums& sums) {
  for (Index segment = 0; scale_ == 0 && segment < std::ssize(block.segments); ++segment) {
    const double most = *std::max_element(block.weights.data() + block.starts[segment],
                                          block.weights.data() + block.starts[segment + 1]);
    if (most > 0) scale_ = 1 / most;
  }
  const double taper =
      std::pow(std::numbers::pi * weighting_.taper / grid_.cell, 2) / (4 * std::numbers::ln2);
  std::vector<WeightSums> parts(block.segments.size());
  team_.for_each(std::ssize(parts), [&](Index segment, int) {
    WeightSums part;
    for_visibilities(block, segment, [&](Index i, double frequency, double u, double v) {
      const double radius_squared = u * u + v * v;
      double factor = density_ ? density_[cell_of(u, v)] : 1;
      if (taper > 0) factor *= std::exp(-taper * radius_squared);
      const double weight = block.weights[i] * scale_ * factor;
      // Smaller weights would make slow subnormal numbers.
      block.weights[i] = weight < 1e-20 ? 0 : static_cast<T>(weight);
      if (block.weights[i] == 0) return;
      part.weight += weight;
      part.weighted_frequency += weight * frequency;
      ++part.count;
      if (std::max(std::abs(u), std::abs(v)) > 0.5) part.unresolved += weight;
      const Index exponent = (std::bit_cast<Index>(radius_squared) >> 52) - 1023;
      const Index ring = std::clamp<Index>(-2 - exponent, 0, NoiseProfile::rings - 1);
      part.profile.weight[ring] += weight;
      part.profile.noise[ring] += weight * factor;
    });
    parts[segment] = part;
  });
  for (const WeightSums& part : parts) sums.add(part);
}

template <class T>
std::vector<double> ImagingWeights<T>::rank_factors(Ranks& ranks) const {
  std::vector<double> factors;
  double common = 0;
  for (const auto& scale : ranks.gather<double>({&scale_, 1}, true)) {
    if (common == 0) common = scale[0];
    factors.push_back(scale[0] > 0 ? common / scale[0] : 0);
  }
  return factors;
}

template class ImagingWeights<float>;
template class ImagingWeights<double>;

}  // namespace skerry::radio
