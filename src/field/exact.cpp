#include <fmt/format.h>

#include "field/methods.hpp"
#include "field/sampling_run.hpp"
#include "field/wiener_solver.hpp"

namespace skerry::field {
namespace {

constexpr Index default_iterations = 10000;

template <class T>
void prepare_mean_fit(const Problem& problem, WienerSystem<T>& system, SolveLimits limits,
                      Team& team) {
  if (!problem.survey.fit_mean()) return;
  limits.tolerance /= 10;
  system.mean_weights = WienerSolver<T>(system, limits, team).mean_weights();
}

/// Draws in batches. Each thread solves whole draws, unless the image is so large or the draws so
/// few that all threads share each solve. Draws enter the moments in order either way.
template <class T>
class ExactSampler {
 public:
  ExactSampler(Problem& problem, const SampleOptions& options, SamplingRun& run, Team& team)
      : options_(options),
        run_(run),
        team_(team),
        image_(problem.power.window()),
        system_(problem, team),
        simulator_(problem.prior.value(), system_.plan, problem.units.unit),
        own_teams_(solver_count(image_, options.samples, team)) {
    problem.prior.reset();
    SolveLimits limits = {options.tolerance, options.max_iterations.value_or(default_iterations),
                          [](double) {}};
    prepare_mean_fit(problem, system_, limits, team);
    for (std::size_t worker = 0; worker < own_teams_.size(); ++worker) {
      limits.progress = [this, worker](double) {
        if (team_.cancelled()) throw Interrupted();
        if (worker == 0) run_.report_progress();
      };
      solvers_.emplace_back(system_, limits, own_teams_.size() == 1 ? team : own_teams_[worker]);
    }
    const Index each = std::clamp<Index>((Index{1} << 20) / image_.size(), 4, 16);
    for (Index i = 0; solvers_.size() > 1 && i < std::min(options.samples, each * team.size());
         ++i) {
      batch_.emplace_back(image_);
    }
  }

  static int solver_count(const Extents& image, Index samples, const Team& team) {
    return image.size() >= (1 << 21) || samples < team.size() ? 1 : team.size();
  }

  /// Adds the next batch of draws to the moments. Returns the iterations that they took.
  Index advance(Index& done, const Moments& moments) {
    const Index count = std::clamp<Index>(std::ssize(batch_), 1, options_.samples - done);
    std::atomic<Index> iterations = 0;
    team_.for_each(count, [&](Index index, int worker) {
      WienerSolver<T>& solver = solvers_[worker];
      const Index draw = done + index;
      iterations += solver.draw(simulator_, {.seed = options_.seed, .step = draw});
      if (run_.saved_count() > 0 && draw % options_.save_every == 0) {
        run_.save_sample(draw / options_.save_every, solver.signal(), own_teams_[worker]);
      }
      if (!batch_.empty())
        std::ranges::copy(solver.signal().bytes(), batch_[index].bytes().begin());
    });
    team_.for_rows(image_.rows(), image_.x * count, [&](Range rows, int) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        for (Index index = 0; index < count; ++index) {
          const Grid<T>& signal = batch_.empty() ? solvers_[0].signal() : batch_[index];
          moments.add(signal.row(row), row * round_up(image_.x, lanes), image_.x, done + index + 1);
        }
      }
    });
    done += count;
    return iterations;
  }

 private:
  const SampleOptions& options_;
  SamplingRun& run_;
  Team& team_;
  Extents image_;
  WienerSystem<T> system_;
  Simulator<T> simulator_;
  std::vector<Team> own_teams_;
  std::deque<WienerSolver<T>> solvers_;
  std::vector<Grid<T>> batch_;
};

}  // namespace

template <class T>
Filtered conjugate_gradient_filter(Problem& problem, const FilterOptions& options,
                                   const Execution& execution, Team& team) {
  require_memory(WienerSystem<T>::bytes_of(problem.power, problem.prior.value().grid(), 1),
                 fmt::format("filtering {} pixels", to_string(problem.units.shape)));
  WienerSystem<T> system(problem, team);
  problem.prior.reset();
  const SolveLimits limits = {options.tolerance,
                              options.max_iterations.value_or(default_iterations),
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
  const Index pitch = round_up(image.x, lanes);
  const int solvers = ExactSampler<T>::solver_count(image, options.samples, team);
  require_memory(WienerSystem<T>::bytes_of(problem.power, problem.prior.value().grid(), solvers) +
                     Moments::bytes_of(static_cast<double>(image.rows() * pitch)),
                 fmt::format("sampling {} pixels", to_string(problem.units.shape)));
  SamplingRun run(options, problem.units, execution);
  auto sampler = std::make_unique<ExactSampler<T>>(problem, options, run, team);
  const Moments moments(image.rows() * pitch);
  Index done = 0;
  Index iterations = 0;
  const Index resumed = run.run(done, 0, {moments.bytes(), bytes_of(iterations)},
                                [&] { iterations += sampler->advance(done, moments); });
  sampler.reset();

  Posterior posterior = run.blank_posterior();
  posterior.iterations = iterations;
  posterior.resumed = resumed;
  team.for_rows(image.rows(), image.x, [&](Range rows, int) {
    std::vector<double> means(image.x);
    std::vector<double> squares(image.x);
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index x = 0; x < image.x; ++x) {
        means[x] = moments.mean(row * pitch + x);
        squares[x] = moments.squares(row * pitch + x);
      }
      run.write_maps(posterior, row * image.x, means, squares);
    }
  });
  return posterior;
}

template Filtered conjugate_gradient_filter<float>(Problem&, const FilterOptions&, const Execution&,
                                                   Team&);
template Filtered conjugate_gradient_filter<double>(Problem&, const FilterOptions&,
                                                    const Execution&, Team&);
template Posterior exact_sample<float>(Problem&, const SampleOptions&, const Execution&, Team&);
template Posterior exact_sample<double>(Problem&, const SampleOptions&, const Execution&, Team&);

}  // namespace skerry::field
