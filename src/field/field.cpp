#include "skerry/field.hpp"

#include <fmt/format.h>

#include "field/methods.hpp"
#include "field/options.hpp"
#include "solve/moments.hpp"

namespace skerry::field {
namespace {

Problem prepare(Array data, Model model, const SignalPower& power, bool messenger, Team& team) {
  const std::string task = fmt::format("an image of {} pixels", to_string(data.shape()));
  require_memory(16 * static_cast<double>(data.size()), task);
  Survey survey(std::move(data), std::move(model), power, team);
  const Extents grid = embedding_grid(power, 1, messenger ? Padding::ample : Padding::lean);
  require_memory(8 * static_cast<double>(grid.size()), task + ", with its padding,");
  Problem problem = {power, std::move(survey), Prior(power, grid), std::nullopt};
  const ModeValues& seen = problem.seen_power.emplace(problem.prior->eigenvalues(2));
  problem.pixel_variance = seen.mean(std::identity());
  const double strongest = std::ranges::max(seen.values());
  problem.contrast = strongest / problem.survey.least_noise();
  problem.survey.check_mean(problem.pixel_variance, strongest);
  problem.survey.weigh_against(problem.pixel_variance);
  return problem;
}

/// Sets the precision and the output's type. `lingering` adds to the growth of rounding errors.
void set_precision(Problem& problem, Precision asked, double tolerance, double lingering) {
  const Survey& survey = problem.survey;
  problem.precision =
      choose_precision(asked, tolerance, problem.contrast,
                       rounding_amplification(problem.contrast, survey.offset_ratio()) + lingering);
  problem.units = survey.output_units(result_dtype(asked, problem.precision, survey.data_dtype()));
  // float32 must also resolve the signal beside the prior mean.
  const double resolution = largest_magnitude(problem.units.mean) * 0x1p-23;
  if (asked == Precision::automatic && resolution > tolerance * std::sqrt(problem.pixel_variance)) {
    problem.units.dtype = DType::float64;
  }
}

/// Whether float32 resolves an image's variation about its mean, judged from some of its pixels.
bool resolves_variation(const Array& image, double tolerance) {
  PooledMoments moments;
  for (Index i = 0; i < image.size(); i += image.size() / 1000 | 1) moments.add(1, image[i], 0);
  return 8 * std::abs(moments.mean) * 0x1p-23 <=
         tolerance * std::sqrt(moments.squares / moments.count);
}

template <class Result, class Options>
using Method = Result (*)(Problem&, const Options&, const Execution&, Team&);

template <class Result, class Options>
Result solve(Method<Result, Options> narrow, Method<Result, Options> wide, Problem& problem,
             const Options& options, const Execution& execution, Team& team) {
  Result result =
      (problem.precision == Precision::float32 ? narrow : wide)(problem, options, execution, team);
  result.precision = problem.precision;
  result.boundary = problem.power.boundary();
  return result;
}

}  // namespace

Filtered filter(const Array& data, const Model& model, const FilterOptions& options,
                const Execution& execution) {
  check_solver(options.tolerance, options.max_iterations);
  const SignalPower power(model, data.shape());
  Team team(useful_threads(execution, static_cast<double>(data.size())));
  const auto filter_in = [&](Precision precision) {
    const bool cg = options.method == FilterMethod::cg;
    Problem problem = prepare(data, model, power, !cg, team);
    // A messenger step's rounding lingers for as long as the slowest mode takes to settle.
    set_precision(problem, precision, options.tolerance, cg ? 0 : problem.contrast);
    return solve(cg ? conjugate_gradient_filter<float> : messenger_filter<float>,
                 cg ? conjugate_gradient_filter<double> : messenger_filter<double>, problem,
                 options, execution, team);
  };
  const Filtered result = filter_in(options.precision);
  // Only the result can show that it is nearly constant.
  const bool again = options.precision == Precision::automatic &&
                     result.precision == Precision::float32 &&
                     !resolves_variation(result.image, options.tolerance);
  return again ? filter_in(Precision::float64) : result;
}

Posterior sample(Array data, Model model, const SampleOptions& options,
                 const Execution& execution) {
  const bool messenger = options.method == SampleMethod::messenger;
  check_sampling(options, messenger, execution);
  const SignalPower power(model, data.shape());
  Team team(useful_threads(
      execution, static_cast<double>(data.size()) * static_cast<double>(options.samples)));
  Problem problem = prepare(std::move(data), std::move(model), power, messenger, team);
  set_precision(problem, options.precision, options.tolerance, 0);
  if (!messenger) {
    return solve(exact_sample<float>, exact_sample<double>, problem, options, execution, team);
  }
  return solve(messenger_sample<float>, messenger_sample<double>, problem, options, execution,
               team);
}

}  // namespace skerry::field
