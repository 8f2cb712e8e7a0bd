#include "field/prior.hpp"

#include <cmath>
#include <numbers>

#include "field/purposes.hpp"
#include "skerry/error.hpp"

namespace skerry::field {
namespace {

Index least_gap(const Extents& grid, const Extents& window) {
  Index gap = grid.x - window.x;
  if (window.y > 1) gap = std::min(gap, grid.y - window.y);
  if (window.z > 1) gap = std::min(gap, grid.z - window.z);
  return gap;
}

Extents padded(const SignalPower& power, double widening, Padding padding) {
  const Extents& window = power.window();
  // Small images get more than their length, for accuracy. So do the short axes of thin images,
  // because the least padding sets how many waves the long axis needs. In a cube, that
  // padding is paid for twice over, so less of it is best.
  constexpr std::array<double, 3> smallest = {256, 64, 24};
  const auto longest = static_cast<double>(std::ranges::max(window.axes()));
  const bool lean = window.dimensions() == 3 && padding == Padding::lean;
  const double floor = std::max(smallest[window.dimensions() - 1],
                                lean ? 4 * std::cbrt(longest) : std::sqrt(16 * longest));
  return window.map([&](Index length) {
    const double gap = std::max({static_cast<double>(length), floor, 12 * power.beam_sigma()});
    return fast_length(length + static_cast<Index>(gap * widening));
  });
}

/// The share of the gridded power that lies in features too narrow for the grid's frequencies.
double unresolved_share(const SignalPower& power, const Extents& grid) {
  const Index gap = least_gap(grid, power.window());
  const double spacing = std::numbers::pi / static_cast<double>(gap);
  std::vector<double> nodes(gap + 3);
  std::vector<double> points = power.knots();
  for (Index i = 0; i < gap + 3; ++i) nodes[i] = spacing * static_cast<double>(i);
  for (Index i = 0; i < gap; ++i) points.push_back(nodes[i] + spacing / 2);
  std::erase_if(points, [](double k) { return k > std::numbers::pi; });
  std::ranges::sort(points);
  std::vector<double> at_nodes(nodes.size());
  std::vector<double> at_points(points.size());
  power.evaluate({{{0}, {0}, nodes}}, at_nodes);
  power.evaluate({{{0}, {0}, points}}, at_points);

  double missed = 0;
  double total = 0;
  for (std::size_t i = 1; i + 1 < points.size(); ++i) {
    const double k = points[i];
    const double volume = (points[i + 1] - points[i - 1]) * std::pow(k, grid.dimensions() - 1);
    total += volume * at_points[i];
    if (k < LargeScales::reach(gap)) continue;
    const double t = k / spacing - std::floor(k / spacing);
    const double* p = &at_nodes[static_cast<Index>(k / spacing)];
    const double cubic = t * (t - 1) * (p[2] * (t + 1) - p[-1] * (t - 2)) / 6 +
                         (t + 1) * (t - 2) * (p[0] * (t - 1) - p[1] * t) / 2;
    missed += volume * std::abs(at_points[i] - cubic);
  }
  return total > 0 ? missed / total : 0;
}

}  // namespace

Extents embedding_grid(const SignalPower& power, double widening, Padding padding) {
  if (power.boundary() == Boundary::periodic) return power.window();
  // A narrow feature in the spectrum is a long-range correlation, which needs more padding.
  const Extents least = padded(power, widening, padding);
  const double largest = std::clamp(9 * static_cast<double>(least.size()), 0x1p22, 0x1p28);
  Extents grid = least;
  double share = 0;
  while (grid.size() < (Index{1} << 32) && (share = unresolved_share(power, grid)) > 5e-3) {
    const Extents wider = padded(power, widening *= 2, padding);
    if (static_cast<double>(wider.size()) > largest) break;
    grid = wider;
  }
  if (share > 0.2) {
    throw InputError(
        "much of the spectrum's power is in features far narrower than the image can resolve, "
        "which "
        "an open boundary cannot represent. Smooth or bin the spectrum, or use --boundary "
        "periodic");
  }
  return grid;
}

Prior::Prior(const SignalPower& power, const Extents& grid)
    : power_(power), gridded_(power.on_grid(grid)) {
  if (power.boundary() == Boundary::open) {
    large_scales_.emplace(power, least_gap(grid, power.window())).remove_from(gridded_);
  }
}

ModeValues Prior::eigenvalues(int beam_exponent) const {
  ModeValues values = power_.blurred(gridded_, beam_exponent);
  if (large_scales_) large_scales_->add_covariance(values, beam_exponent);
  return values;
}

template <class T>
PriorDraws<T>::PriorDraws(const Prior& prior, const FourierPlan<T>& plan, bool blurred,
                          double unit) {
  const auto in_units = [scale = 1 / (unit * unit)](double variance) { return variance * scale; };
  const int exponent = blurred ? 2 : 0;
  if (prior.large_scales_ && !prior.power_.has_beam()) {
    // With no negative gain, the grid alone carries the whole covariance, and needs no waves.
    const ModeValues whole = prior.eigenvalues(0);
    if (std::ranges::min(whole.values()) >= 0) {
      amplitudes_ = plan.noise_table(whole, in_units);
      return;
    }
  }
  amplitudes_ = plan.noise_table(prior.power_.blurred(prior.gridded_, exponent), in_units);
  if (prior.large_scales_)
    waves_.emplace(*prior.large_scales_, prior.power_.window(), exponent, unit);
}

template <class T>
void PriorDraws<T>::draw(const StreamKey& key, FourierWork<T>& work, const Grid<T>& field,
                         Team& team) const {
  work.synthesise(amplitudes_, key.with_purpose(purpose::prior_modes), field);
  if (waves_) waves_->add_draw(key.with_purpose(purpose::prior_waves), field, team);
}

template class PriorDraws<float>;
template class PriorDraws<double>;

}  // namespace skerry::field
