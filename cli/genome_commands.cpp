#include <fmt/format.h>

#include <cmath>

#include "command.hpp"
#include "jobs/genome.hpp"

namespace skerry::cli {
namespace {

using jobs::GenomeRequest;
using jobs::Json;

std::string describe_shares(const Json& shares, const Json& least = {}) {
  std::vector<std::string> parts;
  for (const auto& [label, share] : shares.items()) {
    parts.push_back(fmt::format("{} {:.1f}%", label, 100 * share.get<double>()));
    if (least.contains(label)) {
      parts.back() +=
          fmt::format(" (at least {:.0f}%)", std::floor(100 * least[label].get<double>()));
    }
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_sample(const Json& summary) {
  std::string text = fmt::format("{}; shares: {}", summary["label"].get<std::string>(),
                                 describe_shares(summary["shares"], summary["least_shares"]));
  for (const auto& [label, range] : summary["ranges"].items()) {
    text += fmt::format("; unknown includes {}, which has {:.0f}% to {:.0f}% of the sample", label,
                        100 * range[0].get<double>(), 100 * range[1].get<double>());
  }
  if (summary["rough"].get<bool>() && summary["ranges"].empty()) {
    text += "; unknown may include a species of the model";
  }
  return text;
}

/// Builds one subcommand after another, all on one request.
class Commands {
 public:
  Commands(CLI::App& parent, Invocation& invocation) : parent_(parent), invocation_(invocation) {}

  GenomeRequest& request() { return *request_; }

  CLI::App& add(const std::string& name, const std::string& help,
                jobs::Report (*job)(const GenomeRequest&, const Execution&),
                std::string (*describe)(const Json&)) {
    CLI::App& command = *parent_.add_subcommand(name, help);
    const bool searches = job == jobs::genome_classify || job == jobs::genome_identify;
    command.callback([&invocation = invocation_, request = request_, job, describe, searches] {
      invocation.divides = searches;
      invocation.job = [=](const Execution& execution) { return job(*request, execution); };
      invocation.describe = [=](const Json& summary) {
        if (request->output.empty()) return describe(summary);
        return fmt::format("wrote {}: {}", request->output.string(), describe(summary));
      };
    });
    command
        .add_option("--device", request_->device,
                    searches ? "Where to compute: cpu or cuda" : "Where to compute: cpu")
        ->type_name("NAME")
        ->capture_default_str();
    add_common_options(command, invocation_, request_->seed);
    return command;
  }

 private:
  CLI::App& parent_;
  Invocation& invocation_;
  std::shared_ptr<GenomeRequest> request_ = std::make_shared<GenomeRequest>();
};

CLI::Option* add_path(CLI::App& command, const std::string& name, jobs::Path& path,
                      const std::string& help) {
  const auto set = [name, &path](const std::string& text) {
    if (text.empty()) throw CLI::ValidationError(name + " needs a path");
    path = text;
  };
  return command.add_option_function<std::string>(name, set, help)->type_name("PATH");
}

CLI::Option* add_genomes(CLI::App& command, const std::string& name,
                         std::vector<jobs::GenomeFile>& files, const std::string& help) {
  const auto set = [&files](const std::vector<std::string>& words) {
    for (const std::string& word : words) files.push_back(jobs::genome_file_from_text(word));
  };
  return command.add_option_function<std::vector<std::string>>(name, set, help)
      ->type_name("[LABEL=]FILE");
}

void add_name(CLI::App& command, const std::string& name, std::string& value,
              const std::string& help) {
  command.add_option(name, value, help)->type_name("NAME")->capture_default_str();
}

void add_plot(CLI::App& command, GenomeRequest& request) {
  add_path(command, "--plot", request.plot, "Draw the result, as PNG");
}

void add_reads(CLI::App& command, GenomeRequest& request) {
  add_path(command, "MODEL", request.model, "From `skerry genome train`")->required();
  const auto set = [&request](const std::vector<std::string>& words) {
    request.reads.assign(words.begin(), words.end());
  };
  command
      .add_option_function<std::vector<std::string>>(
          "READS", set, "FASTA, FASTQ or BAM, plain or gzipped; - is standard input")
      ->type_name("PATH")
      ->required();
  command.add_flag("--paired", request.paired,
                   "Mates are in files taken two at a time, or take turns in one file");
  add_path(command, "--report", request.report, "Write a Kraken-style report of the reads' calls");
  add_plot(command, request);
}

}  // namespace

void add_genome_commands(CLI::App& app, Invocation& invocation) {
  CLI::App& genome = *app.add_subcommand("genome", "Which bacterial species reads come from");
  genome.require_subcommand(1);
  Commands commands(genome, invocation);
  GenomeRequest& request = commands.request();
  const std::string genomes_help = "FASTA, plain or gzipped; files with one label are its strains";

  CLI::App& train = commands.add(
      "train", "Make a model from reference genomes", jobs::genome_train, [](const Json& summary) {
        return fmt::format("{} labels, {} bytes each", summary["labels"].size(),
                           summary["bytes_per_genome"].dump());
      });
  add_genomes(train, "GENOME", request.genomes, genomes_help)->required();
  add_path(train, "-o,--output", request.output, "The model")->required();
  add_name(train, "--encoding", request.encoding,
           "composition, or bases (the paper's, which fails on real genomes)");
  add_count(
      train, "--neurons", [&request](Index count) { request.neurons = count; },
      "In each ring: 1 to 32 (default 1), or for bases 128 to 1024 (default 128)");
  add_name(train, "--format", request.format,
           "Of the weights: float32, float16, bfloat16, e5m2, e4m3, or fixed8 to fixed32");
  add_name(train, "--split", request.split, "What threads divide: maps, or a map's neurons");
  add_plot(train, request);

  CLI::App& classify = commands.add(
      "classify", "Call each read's species", jobs::genome_classify, [](const Json& summary) {
        return fmt::format("{} reads, {} unclassified", summary["reads"].dump(),
                           summary["unclassified"].dump());
      });
  add_reads(classify, request);
  add_path(classify, "-o,--output", request.output, "The calls, as TSV")->required();
  classify.add_flag("--call-all", request.call_all, "Give every read its best label, sure or not");

  CLI::App& identify = commands.add("identify", "Name a sample's species, or each one's share",
                                    jobs::genome_identify, describe_sample);
  add_reads(identify, request);
  add_path(identify, "-o,--output", request.output, "The result, as JSON");

  CLI::App& evaluate =
      commands.add("evaluate", "Error against format, neurons and bytes, and the paper's table",
                   jobs::genome_evaluate,
                   [](const Json&) { return std::string("errors.csv, errors.png and paper.csv"); });
  add_genomes(evaluate, "GENOME", request.genomes, genomes_help)->required();
  add_genomes(evaluate, "--test", request.test,
              "Another strain to draw reads from; may be repeated (default: the last fifth of "
              "each genome, left out of training)")
      ->allow_extra_args(false);
  add_count(
      evaluate, "--read-length", [&request](Index bases) { request.read_length = bases; },
      "Of the simulated reads")
      ->default_str(std::to_string(request.read_length));
  evaluate.add_option("--error-rate", request.error_rate, "Errors per base in those reads")
      ->capture_default_str();
  add_path(evaluate, "-o,--output", request.output, "Folder for the results")->required();
  add_plot(evaluate, request);

  CLI::App& image = commands.add(
      "export", "Write a model for the RISC-V firmware", jobs::genome_export,
      [](const Json& summary) { return fmt::format("{} bytes", summary["bytes"].dump()); });
  add_path(image, "MODEL", request.model, "From `skerry genome train`")->required();
  add_path(image, "-o,--output", request.output, "The image for the firmware's flash")->required();
}

Demo genome_demo() {
  return {jobs::genome_demo, [](const Json& summary) {
            return fmt::format("A model of {} bytes a genome finds {}; the truth is {}",
                               summary["bytes_per_genome"].dump(),
                               describe_shares(summary["shares"]),
                               describe_shares(summary["true_shares"]));
          }};
}

}  // namespace skerry::cli
