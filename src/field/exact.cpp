#include <fmt/format.h>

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
  DrawSource(Problem& problem, Team& team)
      : system(problem, team), simulator(problem.prior.value(), system.plan, problem.units.unit) {
    problem.prior.reset();
  }

  WienerSystem<T> system;
  Simulator<T> simulator;
};

}  // namespace

template <class T>
Filtered conjugate_gradient_filter(Problem& problem, const FilterOptions& options,
                                   const Execution& execution, Team& team) {
  require_memory(WienerSystem<T>::bytes_of(problem.power, problem.prior.value().grid(), 1),
                 fmt::format("filtering {} pixels", to_string(problem.units.shape)));
  WienerSystem<T> system(problem, team);
  problem.prior.reset();
  const SolveLimits limits = {options.tolerance, options.max_iterations,
                              [&](double share) { execution.progress("filtering", share); }};
  prepare_mean_fit(problem, system, limits, team);
  WienerSolver<T> solver(system, limits, team);
  const Index iterations = solver.filter();
  system.observed.data = {};
  return {problem.units.image(solver.signal(), team), iterations, solver.error()};
}

template <class T>
Posterior exact_sample(Problem& problem, const SampleOptions& options, const Execution& execution,
                       Team& team) {
  const Extents image = problem.power.window();
  const int solvers = drawer_count(image, options.samples, team);
  require_memory(WienerSystem<T>::bytes_of(problem.power, problem.prior.value().grid(), solvers) +
                     Moments::bytes_of(
                         static_cast<double>(image.size() * tally_count(image, options.samples))),
                 fmt::format("sampling {} pixels", to_string(problem.units.shape)));
  auto source = std::make_shared<DrawSource<T>>(problem, team);
  const SolveLimits limits = {options.tolerance, options.max_iterations,
                              [&](double share) { execution.progress("fitting the mean", share); }};
  prepare_mean_fit(problem, source->system, limits, team);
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
