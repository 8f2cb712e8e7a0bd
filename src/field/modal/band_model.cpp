#include "field/modal/band_model.hpp"

#include <fmt/format.h>

#include <map>
#include <numbers>

#include "skerry/error.hpp"
#include "solve/slice_sampler.hpp"

namespace skerry::field {
namespace {

constexpr Index idle = -1;
constexpr Index unconstrained = -2;

double wavenumber(const Extents& grid, Index kz, Index ky, Index kx) {
  const auto share = [](Index k, Index length) {
    return static_cast<double>(k) / static_cast<double>(length);
  };
  return 2 * std::numbers::pi * std::hypot(share(kz, grid.z), share(ky, grid.y), share(kx, grid.x));
}

/// The distinct non-zero wavenumbers of a grid, ascending.
std::vector<double> distinct_wavenumbers(const Extents& grid) {
  std::vector<double> values;
  for (Index kz = 0; 2 * kz <= grid.z; ++kz) {
    for (Index ky = 0; 2 * ky <= grid.y; ++ky) {
      for (Index kx = 0; 2 * kx <= grid.x; ++kx) values.push_back(wavenumber(grid, kz, ky, kx));
    }
  }
  std::ranges::sort(values);
  const auto same = [](double a, double b) { return b - a < 1e-9 * b; };
  return {values.begin() + 1, std::unique(values.begin(), values.end(), same)};
}

}  // namespace

std::vector<double> band_edges(const BandOptions& options, const Extents& image,
                               double pixel_size) {
  const std::vector<double> k = distinct_wavenumbers(image);
  if (k.empty()) throw InputError("an image of one pixel has no spectrum");
  std::vector<double> edges = options.edges;
  if (!edges.empty()) {
    for (double& edge : edges) edge *= pixel_size;
    const auto unordered = [](double a, double b) { return !(a < b); };
    if (edges.size() < 2 || edges[0] < 0 ||
        std::ranges::adjacent_find(edges, unordered) != edges.end()) {
      throw InputError("--edges must be at least two wavenumbers that rise from 0 or more");
    }
    // The modes beyond the user's bands need a prior too.
    if (edges.front() > k.front()) edges.insert(edges.begin(), k.front());
    if (edges.back() < k.back()) edges.push_back(k.back() * (1 + 1e-9));
    for (std::size_t i = 1; i < edges.size(); ++i) {
      if (std::ranges::lower_bound(k, edges[i - 1]) ==
          std::ranges::lower_bound(k, i + 1 == edges.size() ? HUGE_VAL : edges[i])) {
        throw InputError(fmt::format(
            "the band from {:g} to {:g} has no mode; the image's k are from {:g} to {:g}",
            edges[i - 1] / pixel_size, edges[i] / pixel_size, k.front() / pixel_size,
            k.back() / pixel_size));
      }
    }
    return edges;
  }
  require_range("--bands", options.bands, 1, std::min<Index>(1000, std::ssize(k)));
  edges = {k.front() * (1 - 1e-9)};
  Index next = 0;
  for (Index band = 1; band < options.bands; ++band) {
    // Logarithmic, but between two modes, and with at least one in every band.
    const double ideal =
        k.front() * std::pow(k.back() / k.front(),
                             static_cast<double>(band) / static_cast<double>(options.bands));
    next = std::clamp<Index>(std::ranges::upper_bound(k, ideal) - k.begin(), next + 1,
                             std::ssize(k) - options.bands + band);
    const bool between = ideal > k[next - 1] * (1 + 1e-6) && ideal < k[next] * (1 - 1e-6);
    edges.push_back(between ? ideal : std::sqrt(k[next - 1] * k[next]));
  }
  edges.push_back(k.back() * (1 + 1e-9));
  return edges;
}

template <class T>
BandModel<T>::BandModel(const ModalSystem<T>& system, const std::vector<double>& edges,
                        const std::vector<double>& variances, bool free_mean)
    : system_(system),
      maps_(std::ssize(system.maps)),
      variances_(variances),
      rings_{{idle, 0, 0}, {unconstrained, 1, 0}},
      bands_(edges.size() - 1),
      ring_of_(system.entries()) {
  for (const auto& map : system.maps) {
    typical_noise_ += map.mean_weight / map.mean_squared_weight / static_cast<double>(maps_);
  }
  std::map<std::pair<Index, Index>, std::int32_t> known;
  Team alone;
  system.for_modes(alone, [&](Index entry, Index kz, Index ky, Index kx) {
    const double k = wavenumber(system.plan.grid(), kz, ky, kx);
    if (k == 0 && free_mean) {
      ring_of_[entry] = 1;
      return;
    }
    const Index band = std::upper_bound(edges.begin() + 1, edges.end() - 1, k) - edges.begin() - 1;
    const double gain = system.gain(entry) < 1e-20 ? 0 : system.gain(entry);
    // Gains that differ only by rounding, or by far less than the powers' errors, share a ring.
    const Index level = gain > 0 ? std::llround(std::log(gain) * 2048) : 1;
    const auto [place, fresh] = known.try_emplace({band, level}, rings_.size());
    if (fresh && gain > 0) bands_[band].rings.push_back(place->second);
    if (fresh) rings_.push_back({band, gain, 0});
    const double copies =
        1 + system.plan.group(entry / lanes / system.line_length()).distinct[entry % lanes];
    ring_of_[entry] = place->second;
    rings_[place->second].modes += copies;
    bands_[band].modes += copies;
    bands_[band].mean_gain += copies * gain;
  });
  for (Band& band : bands_) {
    if (band.modes == 0) throw InputError("a band is too narrow to hold a mode; use fewer --bands");
    band.mean_gain = std::max(band.mean_gain / band.modes, 1e-20);
  }
}

template <class T>
void BandModel<T>::measure(const Modes<T>& messenger, Scatter& scatter) const {
  const Index square = maps_ * maps_;
  const Index length = system_.line_length();
  scatter.assign(rings_.size() * square, 0);
  for (Index a = 0; a < maps_; ++a) {
    for (Index b = 0; b <= a; ++b) {
      double* sums = &scatter[a * maps_ + b];
      for (Index group = 0; group < system_.plan.groups(); ++group) {
        const T* distinct = system_.plan.group(group).distinct;
        for (Index i = group * length; i < (group + 1) * length; ++i) {
          const Pack<T>& u = messenger[a][i];
          const Pack<T>& v = messenger[b][i];
          const std::int32_t* rings = &ring_of_[i * lanes];
          T products[lanes];
          for (Index lane = 0; lane < lanes; ++lane) {
            products[lane] =
                (u.re[lane] * v.re[lane] + u.im[lane] * v.im[lane]) * (1 + distinct[lane]);
          }
          for (Index lane = 0; lane < lanes; ++lane) sums[rings[lane] * square] += products[lane];
        }
      }
      for (std::size_t ring = 0; ring < rings_.size(); ++ring) {
        double& sum = sums[ring * square];
        scatter[ring * square + b * maps_ + a] = sum =
            rings_[ring].gain > 0 ? sum / rings_[ring].gain : 0;
      }
    }
  }
}

template <class T>
double BandModel<T>::mean_scatter(Index band, const Scatter& scatter, Index map) const {
  double sum = 0;
  for (const Index ring : bands_[band].rings) sum += scatter[(ring * maps_ + map) * maps_ + map];
  return sum / bands_[band].modes;
}

// The power at which one band alone would give a hundred times the variance of the data.
template <class T>
double BandModel<T>::ceiling(Index band, Index map) const {
  return 100 * variances_[map] * static_cast<double>(system_.plan.grid().size()) /
         bands_[band].modes;
}

template <class T>
SmallMatrix BandModel<T>::start(Index band, const Scatter& scatter, UniformStream& uniform) const {
  SmallMatrix factor(maps_);
  for (Index map = 0; map < maps_; ++map) {
    const double squared_weight = system_.maps[map].mean_squared_weight;
    const double excess =
        std::max(mean_scatter(band, scatter, map) - 1, 1 / std::sqrt(bands_[band].modes));
    const double guess =
        std::min(excess / squared_weight / bands_[band].mean_gain, ceiling(band, map));
    const double spread = std::min(1.0, 30 / std::sqrt(bands_[band].modes));
    factor(map, map) = std::sqrt(guess) * std::exp(spread * (uniform() - 0.5));
  }
  return factor;
}

template <class T>
double BandModel<T>::log_posterior(Index band, const Scatter& scatter,
                                   const SmallMatrix& factor) const {
  const SmallMatrix power = gram(factor);
  const double noise = typical_noise_ / bands_[band].mean_gain;
  double sum = -0.5 * static_cast<double>(maps_ + 1) *
               std::log(shifted_inverse(power, 1 / noise, 1, power.entries.data()).determinant);
  for (Index map = 0; map < maps_; ++map) {
    // The second term is the Jacobian from the factor to the power.
    sum += -power(map, map) / ceiling(band, map) +
           static_cast<double>(maps_ - map) * std::log(std::abs(factor(map, map)));
  }
  for (const Index index : bands_[band].rings) {
    const Ring& ring = rings_[index];
    const ShiftedInverse total =
        shifted_inverse(power, ring.gain, 1, &scatter[index * maps_ * maps_]);
    sum -= (ring.modes * std::log(total.determinant) + total.trace) / 2;
  }
  return sum;
}

template <class T>
void BandModel<T>::update(Index band, const Scatter& scatter, SmallMatrix& factor,
                          UniformStream& uniform) const {
  const double error = 1 / std::sqrt(bands_[band].modes);
  double level = log_posterior(band, scatter, factor);
  for (Index row = 0; row < maps_; ++row) {
    const double total = std::max(1.0, mean_scatter(band, scatter, row));
    const double width =
        std::min(4 * error * total / std::sqrt((total - 1 + error) * bands_[band].mean_gain),
                 2 * std::sqrt(ceiling(band, row)));
    for (Index column = 0; column <= row; ++column) {
      double& entry = factor(row, column);
      const auto density = [&](double value) {
        entry = value;
        return log_posterior(band, scatter, factor);
      };
      entry = slice_sample(entry, level, width, density, uniform);
    }
  }
}

template <class T>
void BandModel<T>::factorise(std::span<const SmallMatrix> roots, bool messenger,
                             const ModalFactors<T>& factors) const {
  const auto root_weight = [&](Index map) {
    return messenger ? 1 : std::sqrt(system_.maps[map].mean_weight);
  };
  std::vector<SmallMatrix> values;
  std::vector<SmallMatrix> vectors;
  for (Index band = 0; band <= bands(); ++band) {
    SmallMatrix weighted = band < bands() ? gram(roots[band]) : SmallMatrix(maps_);
    for (Index a = 0; a < maps_; ++a) {
      if (band == bands()) weighted(a, a) = 1e20;
      for (Index b = 0; b < maps_; ++b) weighted(a, b) *= root_weight(a) * root_weight(b);
    }
    vectors.push_back(diagonalise(weighted));
    values.push_back(weighted);
  }
  std::vector<T> by_ring(rings_.size());
  const auto fill = [&](const Buffer<T>& table, Index column, const auto& entry) {
    for (std::size_t index = 1; index < rings_.size(); ++index) {
      const Index band = rings_[index].band == unconstrained ? bands() : rings_[index].band;
      const double power = std::max(0.0, values[band](column, column));
      by_ring[index] = static_cast<T>(entry(band, power, 1 / (1 + power * rings_[index].gain)));
    }
    for (Index i = 0; i < table.size(); ++i) table[i] = by_ring[ring_of_[i]];
  };
  for (Index column = 0; column < maps_; ++column) {
    for (Index map = 0; map < maps_; ++map) {
      fill(factors.mixing[map * maps_ + column], column,
           [&](Index band, double power, double prior) {
             return vectors[band](map, column) * std::sqrt(power * prior) / root_weight(map);
           });
    }
    if (messenger) continue;
    fill(factors.prior[column], column, [](Index, double, double prior) { return prior; });
    fill(factors.scale[column], column,
         [](Index, double power, double prior) { return power * prior; });
  }
}

template class BandModel<float>;
template class BandModel<double>;

}  // namespace skerry::field
