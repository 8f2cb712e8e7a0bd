#include <fmt/format.h>

#include "core/gpu.hpp"
#include "core/ranks.hpp"
#include "core/scratch.hpp"
#include "field/compact_solver.hpp"
#include "field/independent_draws.hpp"
#include "field/methods.hpp"
#include "field/wiener_solver.hpp"

namespace skerry::field {
namespace {

template <class T>
void prepare_mean_fit(const Problem& problem, WienerSystem<T>& system, SolveLimits limits,
                      Team& team) {
  if (!problem.survey.fit_mean()) return;
  limits.tolerance /= 10;
  system.mean_weights = WienerSolver<T>(system, limits, team).mean_weights();
}

/// What the solvers of all threads share.
template <class T>
struct DrawSource {
  DrawSource(Problem& problem, Gpu* gpu, Team& team)
      : system(problem, team), simulator(problem.prior.value(), system.plan, problem.units.unit) {
    problem.prior.reset();
    system.move_to(gpu);
    simulator.move_to(gpu);
  }

  WienerSystem<T> system;
  Simulator<T> simulator;
};

/// Whether a job that would take `bytes` must use the CompactSolver. Throws if neither fits.
template <class T>
bool is_large(const Problem& problem, double bytes, std::optional<double> limit,
              std::string_view verb, const Execution& execution) {
  if (Gpu* gpu = Gpu::of(execution)) {
    const std::string job = fmt::format("{} {} pixels", verb, to_string(problem.units.shape));
    gpu->require_memory(bytes, job);
    require_budget(bytes / 2, limit, job);
    return false;
  }
  const bool periodic = problem.power.boundary() == Boundary::periodic;
  // Where there is a choice, some of the machine is left to the inputs and to other programs.
  if (fits_budget(bytes, limit, periodic ? 0.8 / Ranks::of(execution).local_size() : 1))
    return false;
  require_budget(periodic ? CompactSolver<T>::bytes_of(problem) : bytes, limit,
                 fmt::format("{} {} pixels", verb, to_string(problem.units.shape)),
                 periodic ? "" : ". With --boundary periodic it needs far less");
  execution.note("to fit in memory, this job uses scratch files and a slower solver");
  return true;
}

template <class T>
Posterior sample_compactly(Problem& problem, const SampleOptions& options,
                           const Execution& execution, Team& team) {
  auto solver = std::make_shared<CompactSolver<T>>(problem, true, team);
  const OutputUnits units = solver->units();
  auto factory = [&options, solver = std::move(solver)](Team&, std::function<void(double)> poll) {
    const SolveLimits limits = {options.tolerance, options.max_iterations, std::move(poll)};
    return Drawer<T>{[solver, limits](const StreamKey& key) { return solver->solve(&key, limits); },
                     &solver->signal()};
  };
  // The moments and the maps are passed through once for each draw, so files serve.
  const ScratchScope on_disk(0);
  return sample_independently<T>(std::move(factory), problem.power.window(), units, options,
                                 execution, team, true);
}

}  // namespace

template <class T>
Filtered conjugate_gradient_filter(Problem& problem, const FilterOptions& options,
                                   const Execution& execution, Team& team) {
  const SolveLimits limits = {options.tolerance, options.max_iterations,
                              [&](double share) { execution.progress("filtering", share); }};
  const double bytes = WienerSystem<T>::bytes_of(problem.power, problem.prior.value().grid(), 1);
  if (is_large<T>(problem, bytes, options.memory_limit, "filtering", execution)) {
    CompactSolver<T> solver(problem, false, team);
    const Index iterations = solver.solve(nullptr, limits);
    return {solver.units().image(solver.signal(), team), iterations, solver.error()};
  }
  WienerSystem<T> system(problem, team);
  problem.prior.reset();
  Team device(Gpu::of(execution));
  Team& solving = device.gpu() ? device : team;
  system.move_to(device.gpu());
  prepare_mean_fit(problem, system, limits, solving);
  WienerSolver<T> solver(system, limits, solving);
  const Index iterations = solver.filter();
  system.observed.data = {};
  return {problem.units.image(solver.signal(), team), iterations, solver.error()};
}

template <class T>
Posterior exact_sample(Problem& problem, const SampleOptions& options, const Execution& execution,
                       Team& team) {
  const Extents image = problem.power.window();
  Team device(Gpu::of(execution));
  Team& solving = device.gpu() ? device : team;
  const int solvers = drawer_count(image, options.samples, solving);
  const double bytes =
      WienerSystem<T>::bytes_of(problem.power, problem.prior.value().grid(), solvers) +
      Moments::bytes_of(static_cast<double>(image.size() * tally_count(image, options.samples)));
  if (is_large<T>(problem, bytes, options.memory_limit, "sampling", execution))
    return sample_compactly<T>(problem, options, execution, team);
  auto source = std::make_shared<DrawSource<T>>(problem, device.gpu(), team);
  const SolveLimits limits = {options.tolerance, options.max_iterations,
                              [&](double share) { execution.progress("fitting the mean", share); }};
  prepare_mean_fit(problem, source->system, limits, solving);
  auto factory = [&limits, source = std::move(source)](Team& own,
                                                       std::function<void(double)> poll) {
    const auto solver = std::make_shared<WienerSolver<T>>(
        source->system, SolveLimits{limits.tolerance, limits.max_iterations, std::move(poll)}, own);
    return Drawer<T>{
        [solver, source](const StreamKey& key) { return solver->draw(source->simulator, key); },
        &solver->signal()};
  };
  return sample_independently<T>(std::move(factory), image, problem.units, options, execution,
                                 team);
}

template Filtered conjugate_gradient_filter<float>(Problem&, const FilterOptions&, const Execution&,
                                                   Team&);
template Filtered conjugate_gradient_filter<double>(Problem&, const FilterOptions&,
                                                    const Execution&, Team&);
template Posterior exact_sample<float>(Problem&, const SampleOptions&, const Execution&, Team&);
template Posterior exact_sample<double>(Problem&, const SampleOptions&, const Execution&, Team&);

}  // namespace skerry::field
