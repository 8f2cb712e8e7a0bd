#include <fmt/format.h>

#include "core/gpu.hpp"
#include "field/purposes.hpp"
#include "field/wiener_solver.hpp"
#include "skerry/error.hpp"

namespace skerry::field {
namespace {

double pixel_or(const Array& image, Index pixel, double absent) {
  return image ? image[image.is_number() ? 0 : pixel] : absent;
}

/// Turns beam(signal) into data, in place.
void observe(const Array& image, const Model& model, const StreamKey& key, Team& team) {
  constexpr Index block = 16384;
  team.for_each(ceil_div(image.size(), block), [&](Index index, int) {
    const Index first = index * block;
    const Index count = std::min(block, image.size() - first);
    const Buffer<double> values(round_up(count, 2 * lanes));
    NormalStream(key, index).fill(values.data(), count);
    for (Index pixel = first; pixel < first + count; ++pixel) {
      const double noise = pixel_or(model.noise_var, pixel, 0);
      const double mask = pixel_or(model.mask, pixel, 1);
      double& value = values[pixel - first];
      if (mask == 0 || is_blank(mask) || is_blank(noise) || noise == HUGE_VAL) {
        value = NAN;
      } else if (noise < 0) {
        throw InputError(fmt::format("the noise variance is negative ({}) at pixel {}", noise,
                                     pixel_name(pixel, image.shape())));
      } else {
        value = pixel_or(model.response, pixel, 1) * image[pixel] + std::sqrt(noise) * value;
      }
    }
    image.write(first, {values.data(), values.data() + count});
  });
}

template <class T>
Simulation simulate_in(const Shape& shape, const Model& model, const Prior& prior, double unit,
                       const StreamKey& key, Team& team) {
  const SignalPower& power = prior.power();
  const FourierPlan<T> plan(prior.grid());
  const Simulator<T> simulator(prior, plan, unit);
  const Grid<T> field(power.window());
  const auto draw = [&](const PriorDraws<T>& draws) {
    FourierWork<T> work(plan, power.window(), team);
    draws.draw(key, work, field, team);
  };
  OutputUnits units = {shape, dtype_of<T>, unit, model.mean ? model.mean : Array(0.0)};
  draw(simulator.signal);
  const Array signal = units.image(field, team);
  if (simulator.seen) draw(*simulator.seen);
  units.mean = blurred_mean(units.mean, power, team);
  const Array data = units.image(field, team);
  observe(data, model, key.with_purpose(purpose::pixel_noise), team);
  return {signal, data};
}

double least_positive(const Array& image) {
  double least = HUGE_VAL;
  for (Index i = 0; i < image.size(); ++i) least = image[i] > 0 ? std::min(least, image[i]) : least;
  return least;
}

}  // namespace

Simulation simulate(const Shape& shape, const Model& model, const SimulateOptions& options,
                    const Execution& execution) {
  require_cpu(execution, "simulating a field");
  const SignalPower power(model, shape);
  check_images(model, shape);
  if (model.fit_mean) throw InputError("a simulation has no data to fit --mean to; give a value");
  const std::string task = fmt::format("simulating {} pixels", to_string(shape));
  const double bytes = options.precision == Precision::float64 ? 8 : 4;
  require_memory(4 * bytes * static_cast<double>(power.window().size()), task);
  const Extents grid = embedding_grid(power);
  require_memory(bytes * (3 * static_cast<double>(power.window().size()) +
                          2 * static_cast<double>(grid.size())),
                 task);
  Team team(execution.threads);
  const Prior prior(power, grid);
  const double deviation = std::sqrt(prior.eigenvalues(0).mean(std::identity()));
  const double unit = deviation > 0 ? deviation : 1;
  // float32 must hold the values, and resolve the signal and the noise beside them.
  const double size = unit + largest_magnitude(model.mean);
  const bool fits = unit > 1e-30 && size < 1e30 && size < 1e3 * unit &&
                    size * size < 1e8 * least_positive(model.noise_var);
  const bool narrow =
      options.precision == Precision::automatic ? fits : options.precision == Precision::float32;
  const StreamKey key = {.seed = options.seed, .chain = purpose::simulation_chain};
  return narrow ? simulate_in<float>(shape, model, prior, unit, key, team)
                : simulate_in<double>(shape, model, prior, unit, key, team);
}

}  // namespace skerry::field
