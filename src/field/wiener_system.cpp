#include "field/wiener_system.hpp"

namespace skerry::field {
namespace {

Extents preconditioner_grid(const SignalPower& power) {
  if (power.boundary() == Boundary::periodic) return power.window();
  return power.window().map([](Index n) { return fast_length(n + std::max<Index>(n / 4 - 2, 6)); });
}

/// The value at a frequency in cycles a pixel, along the longest axis.
double value_at(const ModeValues& modes, double frequency) {
  const auto lengths = modes.grid().axes();
  const auto longest = std::ranges::max_element(lengths);
  const Extents& stored = modes.stored();
  const std::array<Index, 3> strides = {stored.y * stored.x, stored.x, 1};
  const Index index = std::lround(frequency * static_cast<double>(*longest));
  return modes.values()[index * strides[longest - lengths.begin()]];
}

}  // namespace

template <class T>
WienerSystem<T>::WienerSystem(Problem& problem, Team& team)
    : observed(problem.survey.take<T>(team)), plan(problem.prior.value().grid()) {
  const SignalPower& power = problem.power;
  const double scale = 1 / problem.survey.low_noise();
  const auto in_units = [scale](double variance) { return variance * scale; };
  seen_covariance = plan.gain_table(problem.seen_power.value(), in_units);
  if (power.has_beam()) cross_covariance = plan.gain_table(problem.prior->eigenvalues(1), in_units);

  const Extents grid = preconditioner_grid(power);
  if (power.boundary() == Boundary::open) {
    small_plan.emplace(grid);
    problem.seen_power = power.blurred(power.on_grid(grid), 2);
  }
  const ModeValues seen = *std::exchange(problem.seen_power, std::nullopt);
  const auto invert = [scale](double variance) { return 1 / (variance * scale + 1); };
  inverse = inverse_plan().gain_table(seen, invert);
  local_variance = 1 / seen.mean(invert);
  const double least = problem.survey.least_noise();
  const double strongest = std::ranges::max(seen.values());
  largest_gain = strongest / (strongest + least);
  if (power.has_beam()) {
    const ModeValues gains = seen.combine(power.beam_like(seen), [&](double variance, double beam) {
      return variance > 0 ? variance / (variance + least) / beam : 0;
    });
    largest_gain = std::ranges::max(gains.values());
  }

  const Grid<T> weights(grid);
  team.for_rows(power.window().rows(), power.window().x, [&](Range rows, int) {
    const auto v = static_cast<T>(local_variance);
    const Index length = power.window().x;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* noise = observed.noise.row(row);
      T* out = weights.row(grid.row_from(power.window(), row));
      for (Index x = 0; x < length; ++x) {
        const T excess = noise[x] > 1 ? noise[x] - 1 : 0;
        out[x] = (noise[x] > 0 ? T{1} : T{0}) / (v + excess);
      }
    }
  });
  pyramid.emplace(
      weights, [&](double frequency) { return value_at(seen, frequency) * scale; }, team);
}

template <class T>
void WienerSystem<T>::move_to(Gpu* gpu) {
  for (Grid<T>* image : {&observed.data, &observed.noise}) image->move_to(gpu);
  for (ModeTable<T>* table : {&seen_covariance, &cross_covariance, &inverse}) table->move_to(gpu);
  for (auto& level : pyramid.value().levels) {
    level.step.move_to(gpu);
    for (Grid<T>& mass : level.mass) mass.move_to(gpu);
  }
}

template <class T>
double WienerSystem<T>::bytes_of(const SignalPower& power, const Extents& grid, int solvers) {
  const double image = Grid<T>::bytes_of(power.window());
  const Extents small = preconditioner_grid(power);
  const double padded = power.boundary() == Boundary::open ? 3 : 2;
  const double solver = (power.has_beam() ? 4 : 3) * image + padded * Grid<T>::bytes_of(small) +
                        FourierWork<T>::bytes_of(grid, power.window());
  const double tables = static_cast<double>(grid.size()) * sizeof(T);
  return 2 * image + tables + Pyramid<T>::bytes_of(small) + solvers * solver;
}

template struct WienerSystem<float>;
template struct WienerSystem<double>;

}  // namespace skerry::field
