#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "skerry/array.hpp"
#include "skerry/execution.hpp"

/// Least squares, penalised paths and large linear systems. docs/regression.md has the maths.
namespace skerry::regress {

/// A matrix in memory. If `column_major`, `values` has the shape (columns, rows).
struct Dense {
  Array values;
  bool column_major = false;
};

/// Compressed columns, or rows if `by_rows`. Indices rise strictly within each.
struct Sparse {
  Index rows = 0;
  Index columns = 0;
  bool by_rows = false;
  std::span<const Index> starts;
  std::span<const std::int32_t> indices;
  Array values;
  /// Keeps `starts` and `indices` alive.
  std::shared_ptr<const void> owner = {};
};

/// A matrix that is read in blocks of rows, one block ahead of the computation.
struct Streamed {
  Index rows = 0;
  Index columns = 0;
  DType dtype = DType::float64;
  /// The order of the elements within each block.
  bool column_major = false;
  /// Fills `block` with `count` rows from `first` on. It may be called from any thread.
  std::function<void(Index first, Index count, std::span<std::byte> block)> read;
  /// The bytes that the blocks and the solver's large arrays may take.
  double memory_limit = 1 << 30;
  /// Rows stay in memory once they are read, and the limit is not used. Fits are then those of a
  /// Dense matrix, but a rank reads only the rows that it needs.
  bool keeps_rows = false;
};

using Data = std::variant<Dense, Sparse, Streamed>;

Shape shape_of(const Data& data);

enum class Model { ols, ridge, lasso, elastic_net, adaptive_lasso, adaptive_elastic_net, gaenet };
enum class Solver { automatic, jacobi };

struct Options {
  Model model = Model::lasso;
  /// α, for the elastic nets; 0.5 if empty. Only `cross_validate` takes several.
  std::vector<double> l1_ratios = {};
  /// In any order; results are in falling order. If empty, a logarithmic grid.
  std::vector<double> lambdas = {};
  Index lambda_count = 100;
  /// The grid's last value over its first: 1e-4, or 1e-2 with fewer rows than columns.
  std::optional<double> lambda_min_ratio = {};
  /// One for each row; they are scaled to sum to 1.
  std::vector<double> weights = {};
  /// One for each column: 0 leaves it unpenalised, and infinity drops it.
  std::vector<double> penalty_factors = {};
  /// Bounds on the coefficients, one for all or one for each. They must allow 0.
  std::vector<double> lower = {};
  std::vector<double> upper = {};
  bool standardize = true;
  bool intercept = true;
  /// The duality gap over the objective; for GAENET, the largest gradient over the target's size.
  double tolerance = 1e-6;
  /// Sweeps or Jacobi steps for each λ.
  Index max_iterations = 100000;
  Solver solver = Solver::automatic;
  /// The Jacobi weight. By default, just under the inverse of the largest eigenvalue.
  std::optional<double> omega = {};
  /// The exponent of the adaptive weights.
  double gamma = 2;
  /// The λ of the fit that gives the adaptive weights. By default it is cross-validated.
  std::optional<double> pilot_lambda = {};
  /// GAENET's ridge term, and its smoothing as a share of the target's variance.
  double lambda2 = 0;
  double theta = 1e-4;
  /// By default 10, or one for each row if there are fewer.
  std::optional<Index> folds = {};
  /// One label for each row, instead of random folds.
  std::vector<double> fold_ids = {};
  std::uint64_t seed = 0;
  /// For messages only.
  std::vector<std::string> column_names = {};
};

struct LeastSquaresStatistics {
  /// NaN for a column that depends on earlier ones; its coefficient is 0.
  std::vector<double> standard_errors;
  double intercept_error = 0;
  double residual_sd = 0;
  Index rank = 0;
};

struct CrossValidation {
  std::vector<double> l1_ratios;
  /// Each has a row for each α and a column for each λ.
  Array lambdas;
  Array errors;
  Array standard_errors;
  Index folds = 0;
  /// Positions on the returned path: the least error, and the largest λ within one standard error.
  Index best = 0;
  Index one_standard_error = 0;
};

/// One model for each λ, in the data's own units.
struct Fit {
  double l1_ratio = 1;
  std::vector<double> lambdas;
  std::vector<double> intercepts;
  /// A row for each λ.
  Array coefficients;
  /// What `tolerance` bounds, as reached at each λ.
  std::vector<double> gaps;
  std::vector<double> r_squared;
  /// The method that the shape chose: "qr", "gram", "working-set" or "jacobi".
  std::string method;
  std::optional<double> pilot_lambda;
  std::vector<double> adaptive_weights;
  std::optional<LeastSquaresStatistics> statistics;
  std::optional<CrossValidation> validation;
};

/// Throws InputError on bad input, and ConvergenceError rather than return an uncertified fit.
Fit fit(const Data& data, std::span<const double> target, const Options& options = {},
        const Execution& execution = {});

/// The path on all rows at the best α, with the curve of held-out mean squared error.
Fit cross_validate(const Data& data, std::span<const double> target, const Options& options = {},
                   const Execution& execution = {});

Array predict(const Data& data, std::span<const double> coefficients, double intercept,
              const Execution& execution = {});

/// From narrowest to widest.
enum class Storage { f8, bf16, f16, f32, f64 };

struct SolveOptions {
  /// How the iteration holds the matrix. It is widened if refinement stalls.
  Storage storage = Storage::f16;
  std::optional<double> omega = {};
  /// ‖b − Ax‖ / ‖b‖, against the original matrix.
  double tolerance = 1e-6;
  Index max_iterations = 100000;
};

struct Solution {
  Array x;
  double residual = 0;
  Index iterations = 0;
  Index refinements = 0;
  Storage storage = Storage::f16;
  double omega = 0;
  bool symmetric = false;
};

/// Solves A x = b by weighted Jacobi steps. A must be positive definite or diagonally dominant.
Solution solve(const Data& matrix, std::span<const double> right_side,
               const SolveOptions& options = {}, const Execution& execution = {});

}  // namespace skerry::regress
