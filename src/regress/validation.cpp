#include "regress/validation.hpp"

#include <fmt/format.h>

#include <numeric>
#include <random>

#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

void require(bool holds, std::string_view option, std::string_view rule, double value) {
  if (!holds) throw InputError(fmt::format("{} must be {}, not {}", option, rule, value));
}

void require_size(std::size_t size, Index count, std::string_view what, std::string_view unit) {
  if (static_cast<Index>(size) == count) return;
  throw InputError(
      fmt::format("{}: there are {} values, but the data has {} {}", what, size, count, unit));
}

bool is_size(double value) { return std::isfinite(value) && value >= 0; }

}  // namespace

void check_stopping(double tolerance, Index max_iterations, std::optional<double> omega) {
  require(tolerance >= 1e-14 && tolerance < 1, "--tolerance", "from 1e-14 to below 1", tolerance);
  require(max_iterations > 0, "--max-iterations", "at least 1", max_iterations);
  if (omega) require(*omega > 0 && *omega < 2, "--omega", "between 0 and 2", *omega);
}

void check_options(const Options& options, Index columns) {
  const Model model = options.model;
  check_stopping(options.tolerance, options.max_iterations, options.omega);
  for (const double ratio : options.l1_ratios)
    require(ratio >= 0 && ratio <= 1, "--l1-ratio", "from 0 to 1", ratio);
  for (const double lambda : options.lambdas)
    require(is_size(lambda), "--lambda", "finite and at least 0", lambda);
  require(options.lambda_count >= 1 && options.lambda_count <= 100000, "--lambda-count",
          "from 1 to 100000", options.lambda_count);
  const double ratio = options.lambda_min_ratio.value_or(0.5);
  require(ratio > 0 && ratio < 1, "--lambda-min-ratio", "between 0 and 1", ratio);
  require(options.gamma >= 0 && options.gamma <= 10, "--gamma", "from 0 to 10", options.gamma);
  const double pilot = options.pilot_lambda.value_or(0);
  require(is_size(pilot), "--pilot-lambda", "finite and at least 0", pilot);
  require(is_size(options.lambda2), "--lambda2", "finite and at least 0", options.lambda2);
  require(is_size(options.theta) && options.theta >= 1e-30, "--theta", "finite and at least 1e-30",
          options.theta);
  if (!options.penalty_factors.empty()) {
    require_size(options.penalty_factors.size(), columns, "--penalty-factors", "feature columns");
  }
  for (std::size_t j = 0; j < options.penalty_factors.size(); ++j) {
    if (options.penalty_factors[j] >= 0) continue;
    require(false, fmt::format("the penalty factor of column {}", j + 1), "at least 0",
            options.penalty_factors[j]);
  }
  if (options.lower.size() > 1)
    require_size(options.lower.size(), columns, "--lower", "feature columns");
  if (options.upper.size() > 1)
    require_size(options.upper.size(), columns, "--upper", "feature columns");
  for (const double bound : options.lower) require(bound <= 0, "--lower", "at most 0", bound);
  for (const double bound : options.upper) require(bound >= 0, "--upper", "at least 0", bound);

  const auto only_for = [](bool given, bool applies, std::string_view option,
                           std::string_view use) {
    if (given && !applies) throw InputError(fmt::format("{} applies only to {}", option, use));
  };
  only_for(!options.l1_ratios.empty(),
           model == Model::elastic_net || model == Model::adaptive_elastic_net, "--l1-ratio",
           "--model elastic-net and adaptive-elastic-net");
  only_for(!options.lambdas.empty(), model != Model::ols, "--lambda", "penalised models");
  only_for(options.pilot_lambda.has_value(), is_adaptive(model), "--pilot-lambda",
           "the adaptive models and gaenet");
  only_for(options.lambda2 != 0, model == Model::gaenet, "--lambda2", "--model gaenet");
  only_for(options.omega.has_value(), model == Model::gaenet || options.solver == Solver::jacobi,
           "--omega", "--solver jacobi and --model gaenet");
  if (options.folds && !options.fold_ids.empty())
    throw InputError("give --folds or --fold-ids, not both");
}

void check_finite(std::span<const double> values, Index count, std::string_view what) {
  require_size(values.size(), count, what, "rows");
  const auto bad =
      std::ranges::find_if_not(values, [](double value) { return std::isfinite(value); });
  if (bad == values.end()) return;
  throw InputError(fmt::format("row {} of {} is {}; every value must be finite",
                               bad - values.begin() + 1, what,
                               std::isnan(*bad) ? "NaN (missing)" : "infinite"));
}

Vector checked_weights(const Options& options, Index rows) {
  Vector weights = options.weights.empty() ? Vector(rows, 1) : options.weights;
  check_finite(weights, rows, "the weights");
  const auto [least, most] = std::ranges::minmax(weights);
  if (least < 0) {
    throw InputError(fmt::format("row {} of the weights is negative: {}",
                                 std::ranges::find(weights, least) - weights.begin() + 1, least));
  }
  if (most == 0) throw InputError("the weights are all zero; at least one must be above zero");
  long double sum = 0;
  for (const double weight : weights) sum += weight;
  const auto inverse = static_cast<double>(1 / sum);
  for (double& weight : weights) weight *= inverse;
  return weights;
}

std::vector<int> assign_folds(const Options& options, const Vector& weights) {
  const Index rows = std::ssize(weights);
  std::vector<int> folds(rows);
  Shape weighted;
  for (Index i = 0; i < rows; ++i) {
    if (weights[i] > 0) weighted.push_back(i);
  }
  const Index usable = std::ssize(weighted);
  if (usable < 2) throw InputError("cross-validation needs at least 2 rows, but there is 1 sample");
  if (options.fold_ids.empty()) {
    const Index count = options.folds.value_or(std::min<Index>(10, usable));
    require(count >= 2 && count <= usable, "--folds",
            fmt::format("from 2 to the number of rows, {}", usable), count);
    // The standard fixes this generator's output, but not that of std::shuffle.
    std::mt19937_64 generator(options.seed);
    for (Index i = usable - 1; i >= 0; --i) {
      std::swap(weighted[i], weighted[generator() % (i + 1)]);
      folds[weighted[i]] = static_cast<int>(i % count);
    }
    return folds;
  }
  check_finite(options.fold_ids, rows, "the fold ids");
  Vector labels;
  for (const Index i : weighted) labels.push_back(options.fold_ids[i]);
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  if (labels.size() < 2) throw InputError("--fold-ids must name at least 2 folds");
  for (const Index i : weighted) {
    folds[i] =
        static_cast<int>(std::ranges::lower_bound(labels, options.fold_ids[i]) - labels.begin());
  }
  return folds;
}

}  // namespace skerry::regress
