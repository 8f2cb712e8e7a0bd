#include "jobs/regress.hpp"

#include <fmt/format.h>

#include <cmath>
#include <fstream>

#include "core/gpu.hpp"
#include "core/random.hpp"
#include "io/checkpoint_file.hpp"
#include "io/formats.hpp"
#include "jobs/regress_outputs.hpp"
#include "jobs/same_inputs.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

constexpr std::array<std::string_view, 7> model_names = {
    "ols", "ridge", "lasso", "elastic-net", "adaptive-lasso", "adaptive-elastic-net", "gaenet"};
constexpr std::array<std::string_view, 2> solver_names = {"auto", "jacobi"};
constexpr std::array<std::string_view, 5> storage_names = {"f8", "bf16", "f16", "f32", "f64"};

Json begin_summary(std::string_view command, const RegressRequest& request) {
  if (!request.plot.empty() && request.plot.lexically_normal() == request.output.lexically_normal())
    throw InputError("--plot and --output must be different paths");
  Json options = Json::object();
  if (request.device != "cpu") options["device"] = request.device;
  if (request.header) options["header"] = *request.header;
  if (const auto* path = std::get_if<Path>(&request.data)) options["data"] = path->string();
  for (const auto& [name, source] : {std::pair{"target", &request.target},
                                     {"weights", &request.weights},
                                     {"fold_ids", &request.fold_ids},
                                     {"penalty_factors", &request.penalty_factors},
                                     {"lower", &request.lower},
                                     {"upper", &request.upper}}) {
    if (const auto* path = std::get_if<Path>(source)) options[name] = path->string();
    if (const auto* array = std::get_if<Array>(source)) {
      options[name] = array->size() == 1 ? fmt::to_string((*array)[0]) : "array";
    }
  }
  return {{"command", command},
          {"version", version()},
          {"seed", request.options.seed},
          {"options", options}};
}

void record_options(const RegressRequest& request, Json& json) {
  const regress::Options& options = request.options;
  json.update({{"model", request.model},
               {"solver", request.solver},
               {"standardize", options.standardize},
               {"intercept", options.intercept},
               {"tolerance", options.tolerance},
               {"max_iterations", options.max_iterations},
               {"drop", request.drop},
               {"categorical", request.categorical}});
  if (options.lambdas.empty() && request.model != "ols")
    json["lambda_count"] = options.lambda_count;
  if (options.lambda_min_ratio) json["lambda_min_ratio"] = *options.lambda_min_ratio;
  if (options.omega) json["omega"] = *options.omega;
  if (request.model.starts_with("adaptive") || request.model == "gaenet")
    json["gamma"] = options.gamma;
  if (request.model == "gaenet")
    json.update({{"lambda2", options.lambda2}, {"theta", options.theta}});
}

std::vector<std::string> names_for(const Schema& schema, Index features) {
  std::vector<std::string> names = schema.feature_names();
  for (Index j = std::ssize(names); j < features; ++j)
    names.push_back(fmt::format("x{}", j + schema.first_index));
  return names;
}

Array array_of(const std::vector<double>& values) {
  Array array({std::ssize(values)}, DType::float64);
  array.write(0, values);
  return array;
}

/// Tables that an earlier run left in the folder, and that would not describe the new model.
std::vector<Path> outdated_tables(const Path& folder, const Json& written,
                                  const std::vector<Path>& inputs) {
  const auto lists = [](const Json& files, const char* name) {
    return std::find(files.begin(), files.end(), name) != files.end();
  };
  std::vector<Path> outdated;
  for (const char* name : {"cv.csv", "coefficients.csv"}) {
    std::error_code error;
    const auto is_this = [&](const Path& input) { return equivalent(input, folder / name, error); };
    if (lists(written, name) || !exists(folder / name) || std::ranges::any_of(inputs, is_this))
      continue;
    const Json earlier = Json::parse(std::ifstream(folder / "model.json"), nullptr, false);
    if (earlier.contains("files") && lists(earlier["files"], name))
      outdated.push_back(folder / name);
  }
  return outdated;
}

/// A missing GPU is reported before the data is read.
Execution opened(const RegressRequest& request, const Execution& given) {
  Execution execution = on_device(request.device, given);
  Gpu::of(execution);
  return execution;
}

/// Of the matrix it has only the shape, since no rank need read all of that.
std::uint64_t fingerprint(const regress::Data& data, std::span<const double> target) {
  const Shape shape = regress::shape_of(data);
  return io::hash_of(std::as_bytes(target), io::hash_of(std::as_bytes(std::span(shape))));
}

Report fit_model(const RegressRequest& request, bool validate, const Execution& execution) {
  const Ranks& ranks = Ranks::of(execution);
  Report report = {begin_summary(validate ? "regress cv" : "regress fit", request)};
  regress::Options options = request.options;
  options.model = choose<regress::Model>("--model", request.model, model_names);
  options.solver = choose<regress::Solver>("--solver", request.solver, solver_names);
  record_options(request, report.summary["options"]);
  RegressInputs inputs(request, execution);
  const std::vector<double> target = inputs.take_target(request.target);
  options.weights = inputs.take_rows(request.weights, "--weights");
  options.fold_ids = inputs.take_rows(request.fold_ids, "--fold-ids", true);
  options.penalty_factors = inputs.numbers(request.penalty_factors, "--penalty-factors");
  options.lower = inputs.numbers(request.lower, "--lower");
  options.upper = inputs.numbers(request.upper, "--upper");
  inputs.encode(options.model == regress::Model::ols && options.intercept);
  options.column_names = inputs.schema.feature_names();
  require_same_inputs(execution, [&] { return fingerprint(inputs.data, target); });

  std::optional<io::Staging> folder;
  if (!request.output.empty() && ranks.leads())
    folder.emplace(request.output, io::Staging::Kind::folder, inputs.files);
  if (!request.plot.empty() &&
      (options.model == regress::Model::ols || options.lambdas.size() == 1)) {
    throw InputError("--plot draws a path, which needs more than one lambda");
  }
  PendingPlot plot(ranks.leads() ? request.plot : Path(), inputs.files);
  const regress::Fit fit =
      (validate ? regress::cross_validate : regress::fit)(inputs.data, target, options, execution);
  const Shape shape = regress::shape_of(inputs.data);
  if (fit.statistics && fit.statistics->rank < shape[1] + (options.intercept ? 1 : 0)) {
    execution.note(fmt::format(
        "the rank is only {}: columns that depend on earlier ones have the coefficient 0",
        fit.statistics->rank));
  }

  const std::string provenance = "skerry " + to_text(report.summary);
  report.summary["rows"] = shape[0];
  report.summary.update(describe_model(fit, inputs.schema));
  report.arrays["coefficients"] = fit.coefficients;
  if (!fit.adaptive_weights.empty())
    report.arrays["adaptive_weights"] = array_of(fit.adaptive_weights);
  if (const auto& cv = fit.validation) {
    report.arrays.insert({{"cv_lambdas", cv->lambdas},
                          {"cv_errors", cv->errors},
                          {"cv_standard_errors", cv->standard_errors}});
  }
  if (!folder && !plot) return report;
  const std::vector<std::string> names = names_for(inputs.schema, shape[1]);
  if (folder) {
    const auto claim = [&](const char* name) {
      report.summary["files"].push_back(name);
      return folder->claim(name);
    };
    write_path(claim("path.csv"), fit, names);
    if (fit.validation) write_validation(claim("cv.csv"), *fit.validation);
    if (fit.statistics) write_statistics(claim("coefficients.csv"), fit, names);
    write_model(claim("model.json"), report.summary, fit);
    const auto outdated = outdated_tables(request.output, report.summary["files"], inputs.files);
    folder->publish();
    for (const Path& path : outdated) std::filesystem::remove(path);
  }
  if (plot) {
    std::vector<plot::Panel> panels = {path_panel(fit, names)};
    if (fit.validation) panels.push_back(validation_panel(fit));
    plot.publish(panels, provenance);
  }
  return report;
}

/// One number for each row, which appears only once the job has succeeded.
class PendingColumn {
 public:
  PendingColumn(const RegressRequest& request, const std::vector<Path>& inputs)
      : plot_(request.plot, inputs) {
    if (request.output.empty()) return;
    staged_ = staging_.emplace(request.output, io::Staging::Kind::file, inputs).claim();
    // Spreadsheets and data frames know no comments, so a table's provenance goes beside it.
    const std::string extension = io::extension_of(staged_);
    if (extension != ".csv" && extension != ".tsv") return;
    staged_record_ =
        record_.emplace(request.output.string() + ".json", io::Staging::Kind::file, inputs).claim();
  }

  void publish(const std::string& name, const Array& values, const Json& summary) {
    io::ImageHeader header;
    header.provenance = "skerry " + to_text(summary);
    if (staging_) {
      if (record_) {
        const std::span column(values.data<double>(), values.size());
        io::File(staged_, io::File::Mode::replace)
            .append(fmt::format("{}\n{}\n", name, fmt::join(column, "\n")));
        io::File(staged_record_, io::File::Mode::replace).append(to_text(summary) + "\n");
        record_->publish();
      } else {
        io::write_image(staged_, values, header);
      }
      staging_->publish();
    }
    if (!plot_) return;
    plot::Panel panel = io::image_panel(name, values);
    panel.x_label = "row";
    plot_.publish({panel}, header.provenance);
  }

 private:
  std::optional<io::Staging> staging_;
  Path staged_;
  std::optional<io::Staging> record_;
  Path staged_record_;
  PendingPlot plot_;
};

}  // namespace

Report regress_fit(const RegressRequest& request, const Execution& execution) {
  return fit_model(request, false, opened(request, execution));
}

Report regress_cv(const RegressRequest& request, const Execution& execution) {
  return fit_model(request, true, opened(request, execution));
}

Report regress_predict(const RegressRequest& request, const Execution& execution) {
  require_cpu(on_device(request.device, execution), "prediction");
  Json summary = begin_summary("regress predict", request);
  Path path = request.model_file;
  if (std::filesystem::is_directory(path)) path /= "model.json";
  const StoredModel model =
      path.empty() ? StoredModel::parse(request.model_text, "the model", request.choice)
                   : StoredModel::parse(io::File(path, io::File::Mode::read).read_rest(),
                                        path.string(), request.choice);
  RegressInputs inputs(request, execution, &model.schema);
  inputs.encode_as(model.schema, std::ssize(model.coefficients));
  if (!path.empty()) inputs.files.push_back(path);
  PendingColumn output(request, inputs.files);
  const Array predictions =
      regress::predict(inputs.data, model.coefficients, model.intercept, execution);
  execution.progress("predicting", 1);
  summary["options"]["model"] = path.string();
  if (request.choice) summary["options"]["lambda"] = *request.choice;
  summary.update({{"lambda", model.lambda}, {"rows", predictions.size()}});
  output.publish("prediction", predictions, summary);
  return {summary, {{"predictions", predictions}}};
}

Report regress_solve(const RegressRequest& request, const Execution& given) {
  const Execution execution = opened(request, given);
  const Ranks& ranks = Ranks::of(execution);
  Json summary = begin_summary("regress solve", request);
  const regress::SolveOptions options = {
      choose<regress::Storage>("--storage", request.storage, storage_names), request.options.omega,
      request.options.tolerance, request.options.max_iterations};
  summary["options"].update({{"storage", request.storage},
                             {"tolerance", options.tolerance},
                             {"max_iterations", options.max_iterations}});
  if (options.omega) summary["options"]["omega"] = *options.omega;
  RegressInputs inputs(request, execution);
  const std::vector<double> right_side = inputs.numbers(request.target, "the right side");
  inputs.encode(false);
  require_same_inputs(execution, [&] { return fingerprint(inputs.data, right_side); });
  std::optional<PendingColumn> output;
  if (ranks.leads()) output.emplace(request, inputs.files);
  const regress::Solution solution = regress::solve(inputs.data, right_side, options, execution);
  summary.update({{"rows", solution.x.size()},
                  {"residual", solution.residual},
                  {"iterations", solution.iterations},
                  {"refinements", solution.refinements},
                  {"storage", storage_names[static_cast<int>(solution.storage)]},
                  {"omega", solution.omega},
                  {"symmetric", solution.symmetric}});
  if (output) output->publish("x", solution.x, summary);
  return {summary, {{"x", solution.x}}};
}

Report regress_demo(const Path& folder, std::uint64_t seed, const Execution& execution) {
  constexpr Index rows = 400;
  constexpr Index columns = 200;
  constexpr Index spacing = 25;
  io::Staging staging(folder, io::Staging::Kind::folder, {});
  const Array x({rows, columns}, DType::float64);
  const Array y({round_up(rows, 32)}, DType::float64);
  NormalStream normals({.seed = seed}, 0);
  normals.fill(x.data<double>(), x.size());
  normals.fill(y.data<double>(), y.size());
  for (Index i = 0; i < rows; ++i) {
    double* row = x.data<double>() + i * columns;
    for (Index j = 1; j < columns; ++j) row[j] = 0.5 * row[j - 1] + std::sqrt(0.75) * row[j];
    for (Index j = 0; j < columns; j += spacing)
      y.data<double>()[i] += (j % 2 == 0 ? 1 : -1) * (0.5 + 0.005 * j) * row[j];
  }
  Json summary = {{"command", "demo regress"}, {"version", version()}, {"seed", seed}};
  const std::string provenance = "skerry " + to_text(summary);
  summary.update({{"planted", columns / spacing}, {"files", Json::array()}});
  const std::vector<std::string> names = names_for({}, columns);
  for (const auto model :
       {regress::Model::lasso, regress::Model::adaptive_elastic_net, regress::Model::gaenet}) {
    const regress::Fit fit =
        regress::cross_validate(regress::Dense{x}, std::span(y.data<double>(), rows),
                                {.model = model, .seed = seed}, execution);
    const Array chosen =
        fit.coefficients.slice(fit.validation ? fit.validation->one_standard_error : 0);
    Index found[2] = {};
    for (Index j = 0; j < columns; ++j) found[j % spacing == 0 ? 0 : 1] += chosen[j] != 0 ? 1 : 0;
    const std::string name(model_names[static_cast<int>(model)]);
    summary["models"].push_back({{"model", name}, {"true", found[0]}, {"false", found[1]}});
    io::write_figure(staging.claim(name + ".png"), {path_panel(fit, names), validation_panel(fit)},
                     provenance);
    write_path(staging.claim(name + "_path.csv"), fit, names);
    summary["files"].insert(summary["files"].end(), {name + ".png", name + "_path.csv"});
  }
  staging.publish();
  return {summary};
}

}  // namespace skerry::jobs
