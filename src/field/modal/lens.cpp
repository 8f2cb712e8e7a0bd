#include "skerry/lens.hpp"

#include <fmt/format.h>

#include <numbers>

#include "core/kernels/choice.hpp"
#include "field/independent_draws.hpp"
#include "field/modal/coarse.hpp"
#include "field/prior.hpp"

namespace skerry::lens {
namespace {

using field::ModalSolver;
using field::Precision;

/// The variances of kappa's modes on the padded grid.
ModeValues kappa_power(const field::SignalPower& power, const Extents& grid) {
  ModeValues modes = power.on_grid(grid);
  if (power.boundary() == field::Boundary::periodic) return modes;
  // The zero mode stands for all longer waves, so it takes their mean power, over its cell's area.
  const double radius = 2 * std::sqrt(std::numbers::pi / static_cast<double>(grid.size()));
  constexpr int rings = 200;
  constexpr double ratio = 0.9;
  std::vector<double> wavenumbers(rings);
  std::vector<double> values(rings);
  for (int ring = 0; ring < rings; ++ring) wavenumbers[ring] = radius * std::pow(ratio, ring + 0.5);
  power.evaluate({{{0}, {0}, wavenumbers}}, values);
  modes.values()[0] = 0;
  for (int ring = 0; ring < rings; ++ring) {
    modes.values()[0] += values[ring] * std::pow(ratio, 2 * ring) * (1 - ratio * ratio);
  }
  return modes;
}

/// Checked inputs, and the precision that they need.
struct Problem {
  Problem(const Shear& shear, const field::Model& model, Precision asked, double tolerance,
          Index solvers, Gpu* device, Team& team)
      : gpu(device),
        power(model, shear.g1.shape()),
        channels({{shear.g1}, {shear.g2, shear.noise_var2}}, model, power, true, team),
        grid(field::embedding_grid(power)) {
    const auto cells = static_cast<double>(grid.size());
    const auto job = fmt::format("a lensing map of {} pixels", to_string(shear.g1.shape()));
    require_memory(cells * (32 + (gpu ? 0 : 24 * static_cast<double>(solvers))), job);
    if (gpu) gpu->require_memory(cells * 64, job);
    modes.emplace(kappa_power(power, grid));
    const field::Survey& survey = channels.surveys[0];
    const double contrast = std::ranges::max(modes->values()) / survey.low_noise();
    precision = field::choose_precision(asked, tolerance, contrast,
                                        field::rounding_amplification(contrast, 0));
    dtype = field::result_dtype(asked, precision, survey.data_dtype());
  }

  Gpu* gpu;
  field::SignalPower power;
  field::Channels channels;
  Extents grid;
  std::optional<ModeValues> modes;
  Precision precision;
  DType dtype;
};

template <class T>
struct Lens {
  Lens(Problem& problem, bool messenger, Team& team)
      : gpu(problem.gpu),
        system(problem.channels, problem.grid, problem.dtype, team),
        factors(system) {
    factor(problem.modes.value(), messenger, team);
    system.move_to(gpu);
    factors.move_to(gpu);
  }

  void factor(const ModeValues& modes, bool messenger, Team& team) {
    const double scale = 1 / std::pow(system.maps[0].units.unit, 2);
    const double weight = messenger ? 1 : system.maps[0].mean_weight;
    T* mixing = factors.mixing[0].data();
    T* prior = factors.prior[0].data();
    T* variances = factors.scale[0].data();
    system.for_modes(team, [&](Index entry, Index, Index ky, Index kx) {
      const double variance = modes.at(0, ky, kx) * scale;
      variances[entry] = static_cast<T>(variance < 1e-30 ? 0 : variance);
      prior[entry] = 1;
    });
    const T* first = system.images[0].response.data();
    const T* second = system.images[1].response.data();
    for (Index i = 0; i < system.entries(); ++i) {
      prior[i] /=
          1 + variances[i] * static_cast<T>(weight) * (first[i] * first[i] + second[i] * second[i]);
      variances[i] *= prior[i];
      mixing[i] = std::sqrt(variances[i]);
    }
    // Shear says nothing of the zero mode, so its width must not loosen the tolerance.
    variances[0] = 0;
    // On a GPU, the many small steps of the coarse solves would cost more than they save.
    if (!messenger && !gpu) coarse = field::CoarseProblem<T>::create(system, factors);
  }

  /// (g1, g2) becomes (g2, -g1), or the reverse.
  void turn_data(bool back) {
    std::swap(system.images[0].data, system.images[1].data);
    const Buffer<Pack<T>>& negated = system.images[back ? 0 : 1].data;
    kernels_on<field::ModalKernels, T>(gpu).multiply(negated.data(), nullptr, -1, false,
                                                     negated.size(), negated.data());
  }

  Gpu* gpu;
  field::ModalSystem<T> system;
  field::ModalFactors<T> factors;
  std::unique_ptr<field::CoarseProblem<T>> coarse;
};

template <class T>
field::Posterior sample_in(Problem& problem, std::shared_ptr<Lens<T>> lens,
                           const field::SampleOptions& options, const Execution& execution,
                           Team& team) {
  if (!lens) lens = std::make_shared<Lens<T>>(problem, false, team);
  problem.modes.reset();
  const field::OutputUnits units = lens->system.maps[0].units;
  auto factory = [&options, lens = std::move(lens)](Team& own, std::function<void(double)> poll) {
    const auto solver = std::make_shared<ModalSolver<T>>(
        lens->system, lens->factors, false,
        field::SolveLimits{options.tolerance, options.max_iterations, std::move(poll)}, own,
        lens->coarse.get());
    const auto image = std::make_shared<Grid<T>>(lens->system.window, own.gpu());
    const auto draw = [solver, image](const StreamKey& key) {
      const Index iterations = solver->solve(&key);
      solver->signal(0, *image);
      return iterations;
    };
    return field::Drawer<T>{draw, image.get()};
  };
  field::Posterior posterior = field::sample_independently<T>(
      std::move(factory), problem.power.window(), units, options, execution, team);
  posterior.precision = problem.precision;
  posterior.boundary = problem.power.boundary();
  return posterior;
}

template <class T>
Maps map_in(Problem& problem, const MapOptions& options, const Execution& execution, Team& team) {
  const bool messenger = options.messenger_steps.has_value();
  auto lens = std::make_shared<Lens<T>>(problem, messenger, team);
  const field::OutputUnits& units = lens->system.maps[0].units;
  const field::SolveLimits limits = {options.tolerance, options.max_iterations,
                                     [&](double share) { execution.progress("filtering", share); }};
  Team device(problem.gpu);
  const Grid<T> image(lens->system.window, problem.gpu);
  Maps maps = {.kappa_e = {}, .precision = problem.precision};
  const auto filter = [&](Array& kappa, Array& kaiser_squires) {
    ModalSolver<T> solver(lens->system, lens->factors, messenger, limits,
                          problem.gpu ? device : team, lens->coarse.get());
    const Index steps = messenger ? *options.messenger_steps : solver.solve(nullptr);
    for (Index step = 0; messenger && step < steps; ++step) {
      limits.progress(static_cast<double>(step) / static_cast<double>(steps));
      solver.send_messenger(nullptr);
      solver.receive_messenger(nullptr);
    }
    solver.signal(0, image);
    kappa = units.image(image, team);
    if (options.null_tests) {
      solver.adjoint_of_data(image);
      kaiser_squires = units.image(image, team);
    }
    return steps;
  };
  const bool leads = Ranks::of(execution).leads();
  if (leads) maps.iterations = filter(maps.kappa_e, maps.ks_e);
  if (leads && options.null_tests) {
    lens->turn_data(false);
    filter(maps.kappa_b, maps.ks_b);
    lens->turn_data(true);
  }
  if (options.sampling) {
    if (messenger) lens->factor(problem.modes.value(), false, team);
    maps.posterior = sample_in<T>(problem, std::move(lens), *options.sampling, execution, team);
  }
  return maps;
}

/// Checks the options, and returns the solvers that they need.
int solvers_for(const Shear& shear, const field::SampleOptions& options, const Execution& execution,
                const Team& team) {
  if (options.method != field::SampleMethod::exact)
    throw InputError("lensing has exact draws only");
  field::check_sampling(options, false, execution);
  return field::drawer_count(field::extents_of(shear.g1.shape()), options.samples, team);
}

}  // namespace

Maps map(const Shear& shear, const field::Model& model, const MapOptions& options,
         const Execution& execution) {
  field::check_solver(options.tolerance, options.max_iterations);
  field::require_range("--messenger-steps", options.messenger_steps, 1, field::most_steps);
  if (options.messenger_steps) require_cpu(execution, "--messenger-steps");
  const auto& sampling = options.sampling;
  Team team(sampling ? execution.threads
                     : field::useful_threads(execution, static_cast<double>(shear.g1.size())));
  Problem problem(shear, model, options.precision,
                  std::min(options.tolerance, sampling ? sampling->tolerance : 1),
                  sampling ? solvers_for(shear, *sampling, execution, team) : 1, Gpu::of(execution),
                  team);
  return (problem.precision == Precision::float32
              ? map_in<float>
              : map_in<double>)(problem, options, execution, team);
}

field::Posterior sample(const Shear& shear, const field::Model& model,
                        const field::SampleOptions& options, const Execution& execution) {
  Team team(execution.threads);
  Problem problem(shear, model, options.precision, options.tolerance,
                  solvers_for(shear, options, execution, team), Gpu::of(execution), team);
  return problem.precision == Precision::float32
             ? sample_in<float>(problem, nullptr, options, execution, team)
             : sample_in<double>(problem, nullptr, options, execution, team);
}

}  // namespace skerry::lens
