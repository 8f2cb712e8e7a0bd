#include "jobs/regress_outputs.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "core/memory.hpp"
#include "io/formats.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

constexpr std::string_view format_name = "skerry-regression";
constexpr int format_version = 1;

std::span<const double> row_of(const Array& matrix, Index row) {
  return {matrix.data<double>() + row * matrix.shape()[1],
          static_cast<std::size_t>(matrix.shape()[1])};
}

std::vector<double> copy_of(std::span<const double> values) {
  return {values.begin(), values.end()};
}

/// Keeps a feature's name apart from the names that the tables use themselves.
std::string name_cell(const std::string& name) {
  return io::text_cell(name == "lambda" || name == "intercept" ? name + " (feature)" : name);
}

std::size_t chosen_index(const Json& model, const std::optional<std::string>& choice) {
  const auto lambdas = model.at("lambdas").get<std::vector<double>>();
  const std::string word = choice.value_or("min");
  if (word == "min" || word == "1se") {
    if (model.contains("cv")) return model["cv"].at(word == "min" ? "index_min" : "index_1se");
    if (lambdas.size() == 1 && !choice) return 0;
    throw InputError(
        "the model was not cross-validated, so no lambda is best; give one of its "
        "path with --lambda, or fit it with `regress cv`");
  }
  const double wanted = io::parse_number(word).value_or(NAN);
  if (!std::isfinite(wanted))
    throw InputError(fmt::format("--lambda must be min, 1se or a number, not '{}'", word));
  const auto distance = [&](double lambda) { return std::abs(lambda - wanted); };
  const std::size_t nearest = std::ranges::min_element(lambdas, {}, distance) - lambdas.begin();
  if (distance(lambdas.at(nearest)) > 1e-3 * wanted) {
    throw InputError(
        fmt::format("the model has no fit at --lambda {}; the nearest is {}. Use that, or fit "
                    "again at this value",
                    wanted, lambdas[nearest]));
  }
  return nearest;
}

}  // namespace

Json describe_model(const regress::Fit& fit, const Schema& schema) {
  Json model = {{"format", format_name},
                {"format_version", format_version},
                {"features", fit.coefficients.shape()[1]},
                {"schema", schema.to_json()},
                {"method", fit.method},
                {"l1_ratio", fit.l1_ratio},
                {"lambdas", fit.lambdas},
                {"intercepts", fit.intercepts},
                {"r_squared", fit.r_squared}};
  if (!fit.statistics) model.update({{"gaps", fit.gaps}, {"gap", std::ranges::max(fit.gaps)}});
  if (fit.pilot_lambda) model["pilot_lambda"] = *fit.pilot_lambda;
  if (const auto& statistics = fit.statistics) {
    model.update({{"rank", statistics->rank},
                  {"residual_sd", statistics->residual_sd},
                  {"intercept_error", statistics->intercept_error},
                  {"standard_errors", statistics->standard_errors}});
  }
  if (const auto& cv = fit.validation) {
    const Index ratio = std::ranges::find(cv->l1_ratios, fit.l1_ratio) - cv->l1_ratios.begin();
    model["cv"] = {{"folds", cv->folds},
                   {"l1_ratios", cv->l1_ratios},
                   {"index_min", cv->best},
                   {"index_1se", cv->one_standard_error},
                   {"lambda_min", fit.lambdas[cv->best]},
                   {"lambda_1se", fit.lambdas[cv->one_standard_error]},
                   {"error_min", row_of(cv->errors, ratio)[cv->best]}};
  }
  return model;
}

void write_model(const Path& path, const Json& summary, const regress::Fit& fit) {
  Json model = summary;
  for (Index l = 0; l < std::ssize(fit.lambdas); ++l) {
    Shape indices;
    std::vector<double> values;
    const std::span<const double> row = row_of(fit.coefficients, l);
    for (Index j = 0; j < std::ssize(row); ++j) {
      if (row[j] == 0) continue;
      indices.push_back(j);
      values.push_back(row[j]);
    }
    model["coefficients"].push_back({{"indices", indices}, {"values", values}});
  }
  io::File(path, io::File::Mode::replace).append(to_text(model) + "\n");
}

StoredModel StoredModel::parse(const std::string& text, const std::string& source,
                               const std::optional<std::string>& choice) try {
  const Json model = Json::parse(text);
  if (model.at("format") != format_name) throw std::out_of_range("another format");
  if (const int version = model.at("format_version"); version > format_version) {
    throw InputError(
        fmt::format("{} has format version {}, from a later Skerry; this one reads up to {}",
                    source, version, format_version));
  }
  const std::size_t index = chosen_index(model, choice);
  StoredModel result = {Schema::from_json(model.at("schema")),
                        model.at("lambdas").at(index),
                        model.at("intercepts").at(index),
                        {}};
  const Index features = model.at("features");
  if (features < 1 || features > INT32_MAX) throw std::out_of_range("no features");
  if (!result.schema.columns.empty() && std::ssize(result.schema.feature_names()) != features)
    throw std::out_of_range("other features");
  require_memory(8.0 * static_cast<double>(features),
                 fmt::format("{}, with {} features,", source, features));
  result.coefficients.resize(features);
  const Json& entry = model.at("coefficients").at(index);
  for (std::size_t k = 0; k < entry.at("indices").size(); ++k) {
    result.coefficients.at(entry["indices"].at(k)) = entry.at("values").at(k);
  }
  return result;
} catch (const Json::exception&) {
  throw InputError(fmt::format("{} is not a Skerry regression model, or is damaged", source));
} catch (const std::out_of_range&) {
  throw InputError(fmt::format("{} is not a Skerry regression model, or is damaged", source));
}

void write_path(const Path& path, const regress::Fit& fit, const std::vector<std::string>& names) {
  io::File file(path, io::File::Mode::replace);
  std::string line = "lambda,intercept";
  for (const std::string& name : names) line.append(",").append(name_cell(name));
  file.append(line + "\n");
  for (Index l = 0; l < std::ssize(fit.lambdas); ++l) {
    line = fmt::format("{},{}", fit.lambdas[l], fit.intercepts[l]);
    for (const double value : row_of(fit.coefficients, l)) {
      if (value == 0) {
        line += ",0";
      } else {
        fmt::format_to(std::back_inserter(line), ",{}", value);
      }
    }
    file.append(line + "\n");
  }
}

void write_validation(const Path& path, const regress::CrossValidation& validation) {
  std::string text = "lambda,l1_ratio,mean_error,standard_error\n";
  for (Index i = 0; i < validation.errors.size(); ++i) {
    text += fmt::format("{},{},{},{}\n", validation.lambdas[i],
                        validation.l1_ratios[i / validation.errors.shape()[1]],
                        validation.errors[i], validation.standard_errors[i]);
  }
  io::File(path, io::File::Mode::replace).append(text);
}

void write_statistics(const Path& path, const regress::Fit& fit,
                      const std::vector<std::string>& names) {
  if (!fit.statistics) return;
  std::string text = fmt::format("term,estimate,standard_error\nintercept,{},{}\n",
                                 fit.intercepts[0], fit.statistics->intercept_error);
  for (Index j = 0; j < std::ssize(names); ++j) {
    text += fmt::format("{},{},{}\n", name_cell(names[j]), fit.coefficients[j],
                        fit.statistics->standard_errors[j]);
  }
  io::File(path, io::File::Mode::replace).append(text);
}

plot::Panel path_panel(const regress::Fit& fit, const std::vector<std::string>& names) {
  constexpr Index most_lines = 200;
  const Index count = std::ssize(fit.lambdas);
  const Index features = std::ssize(names);
  // Columns are ranked by how long they stay in the model, which no choice of units changes.
  std::vector<std::pair<Index, double>> ranks(features);
  for (Index i = 0; i < count * features; ++i) {
    if (fit.coefficients[i] != 0)
      ranks[i % features] = {ranks[i % features].first + 1, std::abs(fit.coefficients[i])};
  }
  Shape order(features);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](Index j) { return ranks[j]; });
  order.resize(std::min(features, most_lines));
  plot::Panel panel = {.title = "Coefficient path",
                       .x_label = "\\lambda",
                       .y_label = "coefficient",
                       .rows = std::ssize(order),
                       .columns = count,
                       .x = fit.lambdas,
                       .log_x = fit.lambdas.back() > 0};
  for (const Index j : order) {
    for (Index l = 0; l < count; ++l) panel.values.push_back(fit.coefficients[l * features + j]);
    if (panel.legend.size() < 7) panel.legend.push_back(names[j]);
  }
  if (const auto& cv = fit.validation)
    panel.marks = {fit.lambdas[cv->best], fit.lambdas[cv->one_standard_error]};
  return panel;
}

plot::Panel validation_panel(const regress::Fit& fit) {
  if (!fit.validation) return {};
  const regress::CrossValidation& cv = *fit.validation;
  const Index ratio = std::ranges::find(cv.l1_ratios, fit.l1_ratio) - cv.l1_ratios.begin();
  return {.title = "Cross-validation",
          .x_label = "\\lambda",
          .y_label = "mean squared error",
          .rows = 1,
          .columns = std::ssize(fit.lambdas),
          .values = copy_of(row_of(cv.errors, ratio)),
          .x = fit.lambdas,
          .log_x = fit.lambdas.back() > 0,
          .errors = copy_of(row_of(cv.standard_errors, ratio)),
          .marks = {fit.lambdas[cv.best], fit.lambdas[cv.one_standard_error]}};
}

}  // namespace skerry::jobs
