#include <fmt/format.h>

#include "command.hpp"
#include "jobs/regress.hpp"

namespace skerry::cli {
namespace {

using jobs::Json;
using jobs::RegressRequest;

CLI::Option* add_input(CLI::App& command, const std::string& name, jobs::Source& source,
                       const std::string& type, const std::string& help) {
  const auto set = [&source, numeric = type.starts_with("NUMBER")](const std::string& text) {
    source = numeric ? jobs::source_from_text(text) : jobs::Path(text);
  };
  return command.add_option_function<std::string>(name, set, help)->type_name(type);
}

template <class T>
void add_list(CLI::App& command, const std::string& name, std::vector<T>& values,
              const std::string& type, const std::string& help) {
  command.add_option(name, values, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name(type + ",...");
}

void add_data(CLI::App& command, const std::string& name, RegressRequest& request,
              const std::string& help) {
  const auto set = [&request](const std::string& text) { request.data = jobs::Path(text); };
  command.add_option_function<std::string>(name, set, help)->type_name("FILE")->required();
  command
      .add_option("--memory-limit", request.memory_limit,
                  "Stream a .npy file within this memory, such as 2G")
      ->type_name("SIZE");
  command.add_flag_callback(
      "--header", [&request] { request.header = true; },
      "The first row holds names, even if they are numbers");
  command.add_flag_callback(
      "--no-header", [&request] { request.header = false; },
      "The first row is data, even if it has words");
}

void add_iteration(CLI::App& command, regress::Options& options, const std::string& tolerance) {
  command.add_option("--tolerance", options.tolerance, tolerance)->capture_default_str();
  command.add_option("--omega", options.omega,
                     "Jacobi weight (default: from the largest eigenvalue)");
  add_count(
      command, "--max-iterations", [&options](Index count) { options.max_iterations = count; },
      "Limit on sweeps or Jacobi steps")
      ->default_str(std::to_string(options.max_iterations));
}

void add_model(CLI::App& command, RegressRequest& request) {
  regress::Options& options = request.options;
  add_data(command, "DATA", request, "CSV, TSV, .npy or .libsvm");
  add_input(command, "--target", request.target, "COLUMN|FILE",
            "What to predict (default for libsvm: its labels)");
  command
      .add_option("--model", request.model,
                  "ols, ridge, lasso, elastic-net, adaptive-lasso, adaptive-elastic-net or gaenet")
      ->type_name("NAME")
      ->capture_default_str();
  add_list(command, "--l1-ratio", options.l1_ratios, "A",
           "Share of L1 in an elastic net (default: 0.5); cv takes several");
  add_list(command, "--lambda,--lambda1", options.lambdas, "L",
           "Strengths of the penalty (default: a grid)");
  add_count(
      command, "--lambda-count", [&options](Index count) { options.lambda_count = count; },
      "Length of the grid")
      ->default_str(std::to_string(options.lambda_count));
  command.add_option("--lambda-min-ratio", options.lambda_min_ratio,
                     "The grid's end over its start (default: from the shape and model)");
  add_input(command, "--weights", request.weights, "COLUMN|FILE", "Weight of each row");
  add_input(command, "--penalty-factors", request.penalty_factors, "FILE",
            "One for each feature; 0 is unpenalised and inf drops it");
  add_input(command, "--lower", request.lower, "NUMBER|FILE", "Lower bounds on the coefficients");
  add_input(command, "--upper", request.upper, "NUMBER|FILE", "Upper bounds on the coefficients");
  add_list(command, "--drop", request.drop, "COLUMN", "Columns that are not features");
  add_list(command, "--categorical", request.categorical, "COLUMN",
           "Columns to take as categories, whatever they hold");
  command.add_flag_callback(
      "--no-standardize", [&options] { options.standardize = false; },
      "Penalise coefficients in the data's own units");
  command.add_flag_callback(
      "--no-intercept", [&options] { options.intercept = false; }, "Fit through the origin");
  add_count(
      command, "--folds", [&options](Index count) { options.folds = count; },
      "Random folds, for cv and adaptive models")
      ->default_str("10");
  add_input(command, "--fold-ids", request.fold_ids, "COLUMN|FILE", "The fold of each row");
  command.add_option("--gamma", options.gamma, "Exponent of the adaptive weights")
      ->capture_default_str();
  command.add_option("--pilot-lambda", options.pilot_lambda,
                     "Lambda of an adaptive model's first fit (default: cross-validated)");
  command.add_option("--lambda2", options.lambda2, "GAENET's ridge term")->capture_default_str();
  command.add_option("--theta", options.theta, "GAENET's smoothing, over the target's variance")
      ->capture_default_str();
  command.add_option("--solver", request.solver, "auto or jacobi")
      ->type_name("NAME")
      ->capture_default_str();
  add_iteration(command, options, "Duality gap over the objective");
}

std::string describe_fit(const Json& summary) {
  std::string text = fmt::format("Fitted {} to {} rows and {} features",
                                 summary["options"]["model"].get<std::string>(),
                                 summary["rows"].dump(), summary["features"].dump());
  if (summary.contains("gap")) {
    text +=
        fmt::format(" at {} values of lambda; the worst {} is {:.1e}", summary["lambdas"].size(),
                    summary["options"]["model"] == "gaenet" ? "gradient" : "duality gap",
                    summary["gap"].get<double>());
  } else {
    text += fmt::format("; R-squared is {:.6g}", summary["r_squared"][0].get<double>());
  }
  if (!summary.contains("cv")) return text;
  const Json& cv = summary["cv"];
  return text + fmt::format(
                    ".\nThe least error, {:.6g}, is at lambda {:.6g} and L1 ratio {:g}; within one "
                    "standard error, lambda is {:.6g}",
                    cv["error_min"].get<double>(), cv["lambda_min"].get<double>(),
                    summary["l1_ratio"].get<double>(), cv["lambda_1se"].get<double>());
}

std::string describe_prediction(const Json& summary) {
  return fmt::format("Predicted {} rows at lambda {:.6g}", summary["rows"].dump(),
                     summary["lambda"].get<double>());
}

std::string describe_solution(const Json& summary) {
  return fmt::format(
      "Solved to a relative residual of {:.1e} in {} Jacobi steps, with the matrix in {}",
      summary["residual"].get<double>(), summary["iterations"].dump(),
      summary["storage"].get<std::string>());
}

std::string describe_demo(const Json& summary) {
  std::string text = fmt::format("Of 200 columns, {} are planted. Chosen within one standard error",
                                 summary["planted"].dump());
  for (const Json& model : summary["models"]) {
    text += fmt::format("\n  {}: {} true and {} false", model["model"].get<std::string>(),
                        model["true"].dump(), model["false"].dump());
  }
  return text;
}

}  // namespace

void add_regress_commands(CLI::App& app, Invocation& invocation) {
  CLI::App& regress = *app.add_subcommand(
      "regress", "Least squares, penalised regression and large linear systems");
  regress.require_subcommand(1);
  const auto request = std::make_shared<RegressRequest>();
  const auto add_command = [&](const std::string& name, const std::string& help, bool folder,
                               decltype(&jobs::regress_fit) job,
                               decltype(&describe_fit) describe) -> CLI::App& {
    CLI::App& command = *regress.add_subcommand(name, help);
    command
        .add_option("-o,--output", request->output,
                    folder ? "Folder for the results" : "The result: .csv, .txt or .npy")
        ->type_name(folder ? "DIR" : "FILE")
        ->required()
        ->check([](const std::string& text) { return text.empty() ? "the path is empty" : ""; });
    command.add_option("--plot", request->plot, "Draw the result")->type_name("FILE.png");
    command.add_option("--device", request->device, "cpu or cuda")
        ->type_name("NAME")
        ->capture_default_str();
    add_common_options(command, invocation, request->options.seed);
    return *command.callback([&invocation, request, job, describe] {
      invocation.divides = job != jobs::regress_predict;
      invocation.job = [=](const Execution& execution) { return job(*request, execution); };
      invocation.describe = [=](const Json& summary) {
        return fmt::format("{}.\nWrote {}", describe(summary), request->output.string());
      };
    });
  };
  add_model(add_command("fit", "Fit a model along a path of lambda", true, jobs::regress_fit,
                        describe_fit),
            *request);
  add_model(add_command("cv", "Fit, and choose lambda by cross-validation", true, jobs::regress_cv,
                        describe_fit),
            *request);

  CLI::App& predict = add_command("predict", "Apply a model to new rows", false,
                                  jobs::regress_predict, describe_prediction);
  predict.add_option("MODEL", request->model_file, "model.json, or its folder")
      ->type_name("FILE")
      ->required();
  add_data(predict, "DATA", *request, "The rows; named columns may be in any order");
  predict.add_option("--lambda", request->choice, "min (the default), 1se, or a value on the path")
      ->type_name("L");

  CLI::App& solve = add_command("solve", "Solve A x = b by Jacobi steps in narrow floats", false,
                                jobs::regress_solve, describe_solution);
  add_data(solve, "A", *request, "A positive-definite or diagonally dominant matrix");
  add_input(solve, "B", request->target, "FILE", "The right side")->required();
  solve
      .add_option("--storage", request->storage, "f64, f32, bf16, f16 or f8; widened if it must be")
      ->type_name("NAME")
      ->capture_default_str();
  add_iteration(solve, request->options, "Norm of the residual over that of B");
}

Demo regress_demo() { return {jobs::regress_demo, describe_demo}; }

}  // namespace skerry::cli
