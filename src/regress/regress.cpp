#include "skerry/regress.hpp"

#include <fmt/format.h>

#include <numeric>

#include "regress/certificate.hpp"
#include "regress/cross_products.hpp"
#include "regress/least_squares.hpp"
#include "regress/validation.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

/// Stands for no fold left out.
constexpr int all_rows = -1;

/// The predictions of every point of `path`, with ⌈points / 8⌉ entries for each of `rows`.
Panel predict_rows(const Matrix& x, const Path& path, std::span<const Index> rows) {
  Shape slots(x.columns, -1);
  for (const PathPoint& point : path) {
    for (const Index j : point.columns) slots[j] = 0;
  }
  Shape used;
  for (Index j = 0; j < x.columns; ++j) {
    if (slots[j] < 0) continue;
    slots[j] = std::ssize(used);
    used.push_back(j);
  }
  const Index panels = ceil_div(std::ssize(path), batch);
  Panel b(panels * used.size());
  Panel result(panels * rows.size());
  for (std::size_t l = 0; l < path.size(); ++l) {
    for (std::size_t k = 0; k < path[l].columns.size(); ++k) {
      b[l / batch * used.size() + slots[path[l].columns[k]]][l % batch] = path[l].coefficients[k];
    }
    for (std::size_t i = 0; i < rows.size(); ++i)
      flat(result)[i * panels * batch + l] = path[l].intercept;
  }
  x.add_products(rows, used, b, panels, result);
  return result;
}

/// The relative error with which the data's values were stored, if it exceeds float64's.
double storage_error(const Data& data) {
  const auto dtype = [](const auto& x) {
    if constexpr (requires { x.dtype; }) {
      return x.dtype;
    } else {
      return x.values.dtype();
    }
  };
  return std::visit(dtype, data) == DType::float32 ? std::numeric_limits<float>::epsilon() : 0;
}

/// Runs a task that makes no exchange. If it fails to converge on any rank, all throw the same
/// error, so that they try the same remedy.
void together(Ranks& ranks, const std::function<void()>& task) {
  if (ranks.size() == 1) return task();
  std::string failure;
  try {
    task();
  } catch (const ConvergenceError& error) {
    failure = error.what();
  }
  for (const std::vector<char>& text : ranks.gather<char>(failure, true)) {
    const std::string message(text.begin(), text.end());
    if (message == RoundingError().what()) throw RoundingError();
    if (!message.empty()) throw ConvergenceError(message);
  }
}

/// One α: its path on all rows and, if it is cross-validated, each fold's.
struct Candidate {
  double l1_ratio = 1;
  Vector lambdas = {};
  Path path = {};
  std::vector<Path> fold_paths = {};
  Vector errors = {};
  Vector standard_errors = {};
  std::optional<double> pilot_lambda = {};
  Vector adaptive_weights = {};
  std::optional<LeastSquaresStatistics> statistics = {};

  Index best() const { return std::ranges::min_element(errors) - errors.begin(); }
};

/// The fits of one call. They share the checked data, the folds and any Gram matrices.
class Study {
 public:
  Study(const Data& data, std::span<const double> target, const Options& options, bool validating,
        bool avoids_gram, const Execution& execution)
      : options_(options),
        execution_(execution),
        validating_(validating),
        storage_error_(storage_error(data)),
        ranks_(Ranks::of(execution)),
        team_(execution.threads),
        matrix_(Matrix::create(data, execution)),
        sample_{*matrix_,
                target,
                checked_weights(options, matrix_->rows),
                options.intercept,
                options.column_names,
                avoids_gram} {
    const Matrix& x = *matrix_;
    check_options(options, x.columns);
    check_finite(target, x.rows, "the target");
    if (!validating && options.l1_ratios.size() > 1) {
      throw InputError("a fit takes one --l1-ratio; cross-validation chooses among several");
    }
    if (x.is_sparse) require_cpu(execution, "regression on sparse data");
    if (uses_qr()) require_cpu(execution, "least squares without --solver jacobi");
    if (!uses_jacobi() && !screens() && !prefers_gram())
      require_cpu(execution, "a fit with no L1 penalty and no whole Gram matrix, as on wide data,");
    gpu_ = Gpu::of(execution);
    require_memory(8.0 * lambda_count() * static_cast<double>(x.columns), "the path");
    if (validating || (is_adaptive(options.model) && !options.pilot_lambda)) {
      folds_ = assign_folds(options, sample_.weights);
      fold_count_ = std::ranges::max(folds_) + 1;
    }
    // Whole-number weights count as repeated rows.
    repeats_ = std::ranges::all_of(options.weights, [](double w) { return w == std::floor(w); });
    if (uses_qr() || avoids_gram || !prefers_gram()) return;
    const bool by_fold = fold_count_ > 0 && fold_count_ <= 64 &&
                         CrossProducts::bytes(x.columns, fold_count_ + 2) <= x.gram_bytes;
    products_.emplace(sample_, by_fold ? std::span(folds_) : std::span<int>(),
                      by_fold ? fold_count_ : 1, team_, execution);
    if (!options.intercept && products_->problem(all_rows, team_)->scaling.has_parallel_columns())
      products_.reset();
    products_by_fold_ = by_fold && products_;
  }

  Fit run() {
    const Model model = options_.model;
    const bool mixes = model == Model::elastic_net || model == Model::adaptive_elastic_net;
    Vector ratios = options_.l1_ratios;
    if (ratios.empty())
      ratios = {mixes ? 0.5 : model == Model::ridge || model == Model::ols ? 0 : 1};
    if (ranks_.size() > 1 && !products_ && fold_count_ == 0)
      execution_.note("this fit has no Gram matrix or folds to divide, so more ranks do not help");
    std::vector<Candidate> candidates;
    for (const double ratio : ratios) {
      std::optional<Candidate> pilot;
      if (is_adaptive(model)) pilot = fit_pilot(ratio);
      const Vector lambdas = model == Model::ols ? Vector{0} : options_.lambdas;
      candidates.push_back(fit_candidate({ratio, lambdas}, pilot ? &*pilot : nullptr, validating_));
      candidates.back().fold_paths.clear();
    }
    const auto least_error = [](const Candidate& c) {
      return c.errors.empty() ? 0 : c.errors[c.best()];
    };
    const Candidate& chosen = *std::ranges::min_element(candidates, {}, least_error);
    Fit fit = result_of(chosen);
    if (validating_) fit.validation = validation_of(candidates, chosen);
    return fit;
  }

 private:
  bool uses_qr() const {
    return options_.model == Model::ols && options_.solver == Solver::automatic &&
           options_.lower.empty() && options_.upper.empty();
  }

  bool uses_jacobi() const {
    return options_.solver == Solver::jacobi || options_.model == Model::gaenet;
  }

  /// Whether some column has an L1 penalty, and so stays out of the working set until it is needed.
  bool screens() const {
    const auto all_zero = [](const Vector& values) {
      return !values.empty() && std::ranges::count(values, 0.0) == std::ssize(values);
    };
    return options_.model != Model::ols && options_.model != Model::ridge &&
           !all_zero(options_.l1_ratios) && !all_zero(options_.penalty_factors);
  }

  Index lambda_count() const {
    if (options_.model == Model::ols) return 1;
    return options_.lambdas.empty() ? options_.lambda_count : std::ssize(options_.lambdas);
  }

  /// The whole Gram matrix pays where most columns will be needed, and rows far outnumber them.
  bool prefers_gram() const {
    const Matrix& x = *matrix_;
    const auto p = static_cast<double>(x.columns);
    if (CrossProducts::bytes(x.columns, 2) > x.gram_bytes) return false;
    if (x.is_sparse) return x.rows >= x.columns && x.rows * p * p < 2e4 * x.entries + 1e8;
    if (x.is_streamed || options_.model == Model::ridge) return x.rows >= x.columns;
    return x.rows >= 2 * x.columns && (p <= 1000 || lambda_count() >= 20 || fold_count_ > 0);
  }

  bool is_kept(Index row, int left_out) const {
    return left_out == all_rows || folds_[row] != left_out;
  }

  Vector weights_without(int left_out) const {
    Options kept = {.weights = sample_.weights};
    for (Index i = 0; i < matrix_->rows; ++i) {
      if (!is_kept(i, left_out)) kept.weights[i] = 0;
    }
    return checked_weights(kept, matrix_->rows);
  }

  /// The n of the adaptive weights and of the grid's default.
  double rows_without(int left_out) const {
    double count = 0;
    for (Index i = 0; i < matrix_->rows; ++i) {
      if (!is_kept(i, left_out) || sample_.weights[i] == 0) continue;
      count += repeats_ && !options_.weights.empty() ? options_.weights[i] : 1;
    }
    return count;
  }

  std::unique_ptr<Problem> problem_without(int left_out, Team& team) const {
    if (products_ && (left_out == all_rows || products_by_fold_))
      return products_->problem(left_out, team);
    const Vector weights = weights_without(left_out);
    if (!products_) return working_set_problem(sample_, weights, matrix_->spare_bytes, team);
    const Sample kept = {*matrix_, sample_.y, weights, sample_.intercept, sample_.names};
    return CrossProducts(kept, {}, 1, team, {.device = execution_.device}).problem(all_rows, team);
  }

  Penalty penalty_for(const Problem& problem, double l1_ratio, const Candidate* pilot,
                      int left_out) const {
    Penalty penalty = {.options = options_, .l1_ratio = l1_ratio, .gpu = gpu_};
    if (!pilot) return penalty;
    const Path& path = left_out == all_rows ? pilot->path : pilot->fold_paths[left_out];
    const double rows = rows_without(left_out);
    penalty.adaptive_weights = adaptive_weights(problem.scaling, path[0], options_, rows);
    penalty.is_gaenet = options_.model == Model::gaenet;
    if (penalty.is_gaenet && matrix_->columns > matrix_->rows && options_.gamma > 0) {
      penalty.weight_ceiling = std::pow(rows, options_.gamma);
    }
    return penalty;
  }

  double usual_ratio() const {
    return rows_without(all_rows) < static_cast<double>(matrix_->columns) ? 1e-2 : 1e-4;
  }

  Vector grid(Problem& problem, const Penalty& penalty) const {
    // Adaptive weights spread the values of λ at which columns enter, and GAENET's λ is a square.
    const double spread =
        (penalty.adaptive_weights.empty() ? 1 : 1e-2) * (penalty.is_gaenet ? 1e-2 : 1);
    return grid_from(largest_lambda(problem, penalty),
                     options_.lambda_min_ratio.value_or(usual_ratio() * spread));
  }

  Vector grid_from(double first, double ratio) const {
    Vector lambdas(options_.lambda_count, first);
    for (Index l = 1; l < options_.lambda_count; ++l) {
      lambdas[l] *= std::pow(ratio, 1.0 * l / (options_.lambda_count - 1));
    }
    return lambdas;
  }

  /// The usual grid is in the target's units and the ridge term is not, so the grid can miss the
  /// least error altogether. If it may have, returns one that spans the ridge term's whole effect.
  Vector wider_grid(const Candidate& tried, double weakest, double strongest) const {
    if (strongest == 0 || options_.lambda_min_ratio || options_.lambda_count < 2) return {};
    const double last = usual_ratio() / strongest;
    const bool is_ridge = tried.l1_ratio == 0;
    const bool ends_early =
        tried.lambdas.back() * strongest > 1 ||
        (tried.best() + 1 == options_.lambda_count && tried.lambdas.back() > 10 * last);
    if (!ends_early && !(is_ridge && tried.best() == 0)) return {};
    const double width =
        std::max(1.0, static_cast<double>(matrix_->columns) / rows_without(all_rows));
    const double first = is_ridge ? 1e3 * width / weakest : tried.lambdas[0];
    return grid_from(first, last / first);
  }

  /// The first fit of an adaptive model, cut down to its one chosen λ.
  Candidate fit_pilot(double l1_ratio) {
    const std::optional<double> given = options_.pilot_lambda;
    Candidate pilot =
        fit_candidate({l1_ratio, given ? Vector{*given} : Vector{}}, nullptr, fold_count_ > 0);
    const Index chosen = given ? 0 : pilot.best();
    pilot.lambdas = {pilot.lambdas[chosen]};
    pilot.path = {pilot.path[chosen]};
    for (Path& path : pilot.fold_paths) {
      if (!path.empty()) path = {path[chosen]};
    }
    return pilot;
  }

  LeastSquares fit_by_qr(int left_out, Team& team, const Progress& progress) const {
    const Vector& given = options_.weights;
    const auto positive = static_cast<double>(std::ssize(given) - std::ranges::count(given, 0.0));
    const double scale = given.empty() ? 1 : std::reduce(given.begin(), given.end()) / positive;
    return least_squares(sample_, weights_without(left_out), scale, storage_error_, options_, team,
                         progress);
  }

  Candidate fit_candidate(Candidate candidate, const Candidate* pilot, bool validate) {
    const Progress progress = [&](double done) { execution_.progress("fitting", done); };
    std::pair<double, double> ridge = {};
    together(ranks_, [&] {
      if (uses_qr()) {
        auto [point, statistics] = fit_by_qr(all_rows, team_, progress);
        candidate.path = {std::move(point)};
        candidate.statistics = std::move(statistics);
        return;
      }
      const auto problem = problem_without(all_rows, team_);
      const Penalty penalty = penalty_for(*problem, candidate.l1_ratio, pilot, all_rows);
      if (candidate.lambdas.empty()) {
        candidate.lambdas = grid(*problem, penalty);
        ridge = ridge_strengths(problem->scaling, penalty);
      }
      std::ranges::sort(candidate.lambdas, std::greater());
      candidate.path = solve_path(*problem, penalty, candidate.lambdas, progress);
      refuse_near_copies(sample_,
                         unpenalised_terms(problem->scaling, penalty, candidate.lambdas.back()),
                         team_, progress);
      candidate.adaptive_weights = penalty.adaptive_weights;
    });
    if (pilot) candidate.pilot_lambda = pilot->lambdas[0];
    if (!validate) return candidate;
    fit_folds(candidate, pilot);
    const Vector wider = wider_grid(candidate, ridge.first, ridge.second);
    if (wider.empty()) return candidate;
    // Scripts rely on the usual grid, so it stays unless it costs accuracy.
    Candidate other = fit_wider(candidate, wider, pilot);
    if (other.errors[other.best()] < 0.99 * candidate.errors[candidate.best()]) return other;
    return candidate;
  }

  double target_variance() const {
    const Vector& w = sample_.weights;
    const double mean = std::inner_product(w.begin(), w.end(), sample_.y.begin(), 0.0);
    double variance = 0;
    for (std::size_t i = 0; i < w.size(); ++i) variance += w[i] * std::pow(sample_.y[i] - mean, 2);
    return variance;
  }

  /// The lowest values may be beyond certifying. Then the grid's end is found by bisection, until
  /// the least error lies within it or next to nothing is left to explain.
  Candidate fit_wider(const Candidate& tried, const Vector& lambdas, const Candidate* pilot) {
    try {
      return fit_candidate({tried.l1_ratio, lambdas}, pilot, true);
    } catch (const ConvergenceError&) {
      const double negligible = 1e-4 * target_variance();
      if (tried.errors[tried.best()] < negligible) return tried;
      double certified = tried.lambdas.back();
      double failed = lambdas.back();
      for (int attempt = 0; attempt < 3 && failed < certified; ++attempt) {
        const double last = std::sqrt(failed) * std::sqrt(certified);
        try {
          Candidate shorter = fit_candidate(
              {tried.l1_ratio, grid_from(lambdas[0], last / lambdas[0])}, pilot, true);
          const Index best = shorter.best();
          if (best + 1 < options_.lambda_count || shorter.errors[best] < negligible) return shorter;
          certified = last;
        } catch (const ConvergenceError&) {
          failed = last;
        }
      }
      throw;
    }
  }

  void fit_folds(Candidate& candidate, const Candidate* pilot) {
    candidate.fold_paths.resize(fold_count_);
    const std::size_t points = candidate.lambdas.size();
    Vector errors(fold_count_ * points);
    // Folds go side by side, unless each would want the whole memory limit or the GPU to itself,
    // or little is to do.
    const bool fills_gpu = gpu_ && (uses_jacobi() || (products_ && !products_by_fold_));
    Team serial(1);
    Team& crew = matrix_->is_streamed || fills_gpu || matrix_->entries < 2e4 ? serial : team_;
    std::vector<int> own;
    for (int fold = ranks_.rank(); fold < fold_count_; fold += ranks_.size()) own.push_back(fold);
    std::atomic<int> finished = 0;
    const auto fit_fold = [&](Index index, int worker) {
      const int fold = own[index];
      Team alone(1);
      const Progress progress = [&](double) {
        if (crew.cancelled()) throw Interrupted();
        if (worker == 0) execution_.progress("cross-validating", 1.0 * finished / own.size());
      };
      Path& path = candidate.fold_paths[fold];
      if (uses_qr()) {
        path = {fit_by_qr(fold, alone, progress).point};
      } else {
        const auto problem = problem_without(fold, alone);
        path = solve_path(*problem, penalty_for(*problem, candidate.l1_ratio, pilot, fold),
                          candidate.lambdas, progress);
      }
      std::ranges::copy(held_out_errors(fold, path), &errors[fold * points]);
      if (pilot || !is_adaptive(options_.model)) path = {};
      ++finished;
    };
    together(ranks_, [&] { crew.for_each(std::ssize(own), fit_fold); });
    ranks_.sum(errors);
    Vector shares(fold_count_);
    for (Index i = 0; i < matrix_->rows; ++i) shares[folds_[i]] += sample_.weights[i];
    for (std::size_t l = 0; l < points; ++l) {
      double mean = 0;
      double variance = 0;
      for (int k = 0; k < fold_count_; ++k) mean += shares[k] * errors[k * points + l];
      for (int k = 0; k < fold_count_; ++k)
        variance += shares[k] * std::pow(errors[k * points + l] - mean, 2);
      candidate.errors.push_back(mean);
      candidate.standard_errors.push_back(std::sqrt(variance / (fold_count_ - 1)));
    }
  }

  Vector held_out_errors(int fold, const Path& path) const {
    Vector errors(path.size());
    if (products_by_fold_) {
      std::ranges::transform(path, errors.begin(), [&](const PathPoint& point) {
        return products_->error(fold, point.intercept, point.columns, point.coefficients);
      });
      return errors;
    }
    Shape rows;
    double weight = 0;
    for (Index i = 0; i < matrix_->rows; ++i) {
      if (folds_[i] != fold) continue;
      rows.push_back(i);
      weight += sample_.weights[i];
    }
    const Panel predictions = predict_rows(*matrix_, path, rows);
    const Index step = round_up(std::ssize(path), batch);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (std::size_t l = 0; l < path.size(); ++l) {
        const double miss = sample_.y[rows[i]] - flat(predictions)[i * step + l];
        errors[l] += sample_.weights[rows[i]] / weight * miss * miss;
      }
    }
    return errors;
  }

  Fit result_of(const Candidate& candidate) const {
    Fit fit;
    fit.l1_ratio = candidate.l1_ratio;
    fit.lambdas = candidate.lambdas;
    fit.coefficients = Array({std::ssize(fit.lambdas), matrix_->columns}, DType::float64);
    auto* row = fit.coefficients.data<double>();
    for (const PathPoint& point : candidate.path) {
      for (std::size_t k = 0; k < point.columns.size(); ++k)
        row[point.columns[k]] = point.coefficients[k];
      row += matrix_->columns;
      fit.intercepts.push_back(point.intercept);
      fit.gaps.push_back(point.gap);
      fit.r_squared.push_back(point.r_squared);
    }
    fit.method = uses_qr() ? "qr" : uses_jacobi() ? "jacobi" : products_ ? "gram" : "working-set";
    fit.pilot_lambda = candidate.pilot_lambda;
    fit.adaptive_weights = candidate.adaptive_weights;
    fit.statistics = candidate.statistics;
    return fit;
  }

  CrossValidation validation_of(const std::vector<Candidate>& candidates,
                                const Candidate& chosen) const {
    const Shape shape = {std::ssize(candidates), std::ssize(chosen.lambdas)};
    CrossValidation result = {{},
                              Array(shape, DType::float64),
                              Array(shape, DType::float64),
                              Array(shape, DType::float64),
                              fold_count_,
                              chosen.best()};
    for (const Candidate& candidate : candidates) {
      const Index first = std::ssize(result.l1_ratios) * shape[1];
      result.l1_ratios.push_back(candidate.l1_ratio);
      result.lambdas.write(first, candidate.lambdas);
      result.errors.write(first, candidate.errors);
      result.standard_errors.write(first, candidate.standard_errors);
    }
    const double ceiling = chosen.errors[result.best] + chosen.standard_errors[result.best];
    while (chosen.errors[result.one_standard_error] > ceiling) ++result.one_standard_error;
    return result;
  }

  const Options& options_;
  const Execution& execution_;
  bool validating_;
  double storage_error_;
  Ranks& ranks_;
  Gpu* gpu_ = nullptr;
  Team team_;
  std::unique_ptr<Matrix> matrix_;
  Sample sample_;
  bool repeats_ = true;
  std::vector<int> folds_;
  int fold_count_ = 0;
  std::optional<CrossProducts> products_;
  bool products_by_fold_ = false;
};

Fit run_study(const Data& data, std::span<const double> target, const Options& options,
              bool validating, const Execution& execution) {
  try {
    return Study(data, target, options, validating, false, execution).run();
  } catch (const RoundingError&) {
    return Study(data, target, options, validating, true, execution).run();
  }
}

}  // namespace

Fit fit(const Data& data, std::span<const double> target, const Options& options,
        const Execution& execution) {
  return run_study(data, target, options, false, execution);
}

Fit cross_validate(const Data& data, std::span<const double> target, const Options& options,
                   const Execution& execution) {
  return run_study(data, target, options, true, execution);
}

Array predict(const Data& data, std::span<const double> coefficients, double intercept,
              const Execution& execution) {
  require_cpu(execution, "prediction");
  const auto x = Matrix::create(data);
  if (x->columns != std::ssize(coefficients)) {
    throw InputError(fmt::format("the model has {} feature columns, but the data has {}",
                                 coefficients.size(), x->columns));
  }
  Team team(execution.threads);
  Array result({x->rows}, DType::float64);
  const std::span out(result.data<double>(), x->rows);
  std::ranges::fill(out, intercept);
  for (Index j = 0; x->is_sparse && j < x->columns; ++j) {
    const Column column = x->stored_column(j);
    for (Index k = 0; k < column.count; ++k)
      out[column.rows[k]] += column.values[k] * coefficients[j];
  }
  if (!x->is_sparse) add_product(*x, coefficients, out, team, Ranks::of({}));
  if (!std::isfinite(std::reduce(out.begin(), out.end()))) x->reject_numbers({});
  return result;
}

}  // namespace skerry::regress
