#include "skerry/field.hpp"

#include <fmt/format.h>

#include "field/methods.hpp"
#include "skerry/error.hpp"

namespace skerry::field {
namespace {

void require_range(std::string_view option, std::optional<Index> value, Index least, Index most) {
  if (value && (*value < least || *value > most)) {
    throw InputError(fmt::format("{} must be from {} to {}, not {}", option, least, most, *value));
  }
}

constexpr Index most_steps = 1000000000000;

void check_solver(double tolerance, std::optional<Index> max_iterations) {
  if (!(tolerance > 0 && tolerance < 1)) {
    throw InputError(fmt::format("--tolerance must lie between 0 and 1, not {}", tolerance));
  }
  require_range("--max-iterations", max_iterations, 1, most_steps);
}

void check(const SampleOptions& options, const Execution& execution) {
  check_solver(options.tolerance, options.max_iterations);
  require_range("--samples", options.samples, 1, most_steps);
  require_range("--save-every", options.save_every, 0, most_steps);
  require_range("--burn-in", options.burn_in, 0, most_steps);
  const bool messenger = options.method == SampleMethod::messenger;
  require_range("--chains", options.chains, 1, 100000);
  if (messenger && options.chains > options.samples) {
    throw InputError("--samples counts all chains together, so it must be at least --chains");
  }
  if (!messenger && (options.chains || options.burn_in)) {
    execution.note("exact draws are independent, so --chains and --burn-in have no effect");
  }
}

/// Threads cost more than they save on a job of fewer pixel-solves than this.
int useful_threads(const Execution& execution, double pixel_solves) {
  return pixel_solves < 0x1p16 && execution.threads >= 0 ? 1 : execution.threads;
}

Problem prepare(Array data, Model model, const SignalPower& power, Team& team) {
  const std::string task = fmt::format("an image of {} pixels", to_string(data.shape()));
  require_memory(16 * static_cast<double>(data.size()), task);
  Survey survey(std::move(data), std::move(model), power, team);
  const Extents grid = embedding_grid(power);
  require_memory(8 * static_cast<double>(grid.size()), task + ", with its padding,");
  Problem problem = {power, std::move(survey), Prior(power, grid), std::nullopt};
  const ModeValues& seen = problem.seen_power.emplace(problem.prior->eigenvalues(2));
  problem.survey.check_mean(seen.mean(std::identity()), std::ranges::max(seen.values()));
  return problem;
}

/// The signal-to-noise variance ratio of the strongest mode.
double contrast_of(const Problem& problem) {
  return std::ranges::max(problem.seen_power.value().values()) / problem.survey.low_noise();
}

/// Sets the precision and the output's type. Rounding leaves a relative error of about
/// `amplification` times the machine epsilon.
void choose_precision(Problem& problem, Precision asked, double tolerance, double amplification) {
  const double contrast = contrast_of(problem);
  const bool in_range = contrast < 1e12 && (contrast == 0 || contrast > 1e-10);
  const bool enough = in_range && amplification * 0x1p-23 <= tolerance;
  if (asked == Precision::float32 && !enough) {
    throw ConvergenceError(fmt::format(
        "float32 cannot converge to a tolerance of {:g} when the strongest mode has {:.2g} times "
        "the noise variance. Use --precision float64",
        tolerance, contrast));
  }
  if (amplification * 0x1p-52 > tolerance) {
    throw ConvergenceError(fmt::format(
        "float64 cannot converge to a tolerance of {:g} when the strongest mode has {:.2g} times "
        "the noise variance. Raise --tolerance, or check the units of the spectrum and the noise",
        tolerance, contrast));
  }
  problem.precision =
      asked != Precision::float64 && enough ? Precision::float32 : Precision::float64;
  const bool narrow =
      problem.precision == Precision::float32 &&
      (asked == Precision::float32 || problem.survey.data_dtype() == DType::float32);
  problem.units = problem.survey.output_units(narrow ? DType::float32 : DType::float64);
}

/// Found by comparing float32 with float64 over a range of spectra and masks.
double solver_amplification(const Problem& problem) {
  return 8 + 30 * problem.survey.offset_ratio() + std::sqrt(contrast_of(problem)) / 8;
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

Filtered filter(Array data, Model model, const FilterOptions& options, const Execution& execution) {
  check_solver(options.tolerance, options.max_iterations);
  const SignalPower power(model, data.shape());
  Team team(useful_threads(execution, static_cast<double>(data.size())));
  Problem problem = prepare(std::move(data), std::move(model), power, team);
  if (options.method == FilterMethod::cg) {
    choose_precision(problem, options.precision, options.tolerance, solver_amplification(problem));
    return solve(conjugate_gradient_filter<float>, conjugate_gradient_filter<double>, problem,
                 options, execution, team);
  }
  // Each step's rounding lingers for as long as the slowest mode takes to settle.
  choose_precision(problem, options.precision, options.tolerance,
                   solver_amplification(problem) + contrast_of(problem));
  return solve(messenger_filter<float>, messenger_filter<double>, problem, options, execution,
               team);
}

Posterior sample(Array data, Model model, const SampleOptions& options,
                 const Execution& execution) {
  check(options, execution);
  const SignalPower power(model, data.shape());
  Team team(useful_threads(
      execution, static_cast<double>(data.size()) * static_cast<double>(options.samples)));
  Problem problem = prepare(std::move(data), std::move(model), power, team);
  choose_precision(problem, options.precision, options.tolerance, solver_amplification(problem));
  if (options.method == SampleMethod::exact) {
    return solve(exact_sample<float>, exact_sample<double>, problem, options, execution, team);
  }
  return solve(messenger_sample<float>, messenger_sample<double>, problem, options, execution,
               team);
}

}  // namespace skerry::field
