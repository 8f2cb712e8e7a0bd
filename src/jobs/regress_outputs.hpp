#pragma once

#include "jobs/regress_inputs.hpp"

namespace skerry::jobs {

/// What a model file says besides its coefficients.
Json describe_model(const regress::Fit& fit, const Schema& schema);

/// `summary` is the description, with the run's options. `names` has one entry for each feature.
void write_model(const Path& path, const Json& summary, const regress::Fit& fit);
void write_path(const Path& path, const regress::Fit& fit, const std::vector<std::string>& names);
void write_validation(const Path& path, const regress::CrossValidation& validation);
void write_statistics(const Path& path, const regress::Fit& fit,
                      const std::vector<std::string>& names);

plot::Panel path_panel(const regress::Fit& fit, const std::vector<std::string>& names);
plot::Panel validation_panel(const regress::Fit& fit);

/// One λ of a stored model.
struct StoredModel {
  Schema schema;
  double lambda;
  double intercept;
  std::vector<double> coefficients;

  /// `choice` is min, 1se or a λ. `source` names the text in messages.
  static StoredModel parse(const std::string& text, const std::string& source,
                           const std::optional<std::string>& choice);
};

}  // namespace skerry::jobs
