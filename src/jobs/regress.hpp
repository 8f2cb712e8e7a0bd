#pragma once

#include "io/table.hpp"
#include "jobs/job.hpp"
#include "skerry/regress.hpp"

namespace skerry::jobs {

/// The options of the regress commands, as users give them. docs/regression.md explains each.
struct RegressRequest {
  std::variant<Path, io::Table, regress::Data> data = {};
  /// For these three, a path is first tried as the name of a column.
  Source target = {};
  Source weights = {};
  Source fold_ids = {};
  Source penalty_factors = {};
  Source lower = {};
  Source upper = {};
  std::vector<std::string> drop = {};
  std::vector<std::string> categorical = {};
  /// Whether the data file has a header. By default, its first row decides.
  std::optional<bool> header = {};
  std::optional<std::string> memory_limit = {};

  std::string model = "lasso";
  std::string solver = "auto";
  std::string storage = "f16";
  std::string device = "cpu";
  /// The options that need no translation.
  regress::Options options = {};

  /// For `predict`: the model's file or else its text, and which of its λ: min, 1se or a number.
  Path model_file = {};
  std::string model_text = {};
  std::optional<std::string> choice = {};

  /// With no output, the results are only returned.
  Path output = {};
  Path plot = {};
};

/// Both return "coefficients". With cross-validation, so are "cv_lambdas", "cv_errors" and
/// "cv_standard_errors"; and for an adaptive model, "adaptive_weights".
Report regress_fit(const RegressRequest& request, const Execution& execution);
Report regress_cv(const RegressRequest& request, const Execution& execution);
/// Returns "predictions".
Report regress_predict(const RegressRequest& request, const Execution& execution);
/// Solves data · x = target. Returns "x".
Report regress_solve(const RegressRequest& request, const Execution& given);

/// Plants a sparse model, and compares the columns that the lasso and adaptive models choose.
Report regress_demo(const Path& folder, std::uint64_t seed, const Execution& execution);

}  // namespace skerry::jobs
