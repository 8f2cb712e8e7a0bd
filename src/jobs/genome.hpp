#pragma once

#include "jobs/job.hpp"
#include "skerry/genome.hpp"

namespace skerry::jobs {

/// A file of one strain. An empty label stands for the file's name, less its endings.
struct GenomeFile {
  std::string label;
  Path path;
};

/// A command-line word, [LABEL=]FILE. The name of a file that exists is never split.
GenomeFile genome_file_from_text(const std::string& text);

/// The inputs and options of every genome job. Each job reads those that apply to it.
struct GenomeRequest {
  std::vector<GenomeFile> genomes = {};
  std::string encoding = "composition";
  std::optional<Index> neurons = {};
  std::string format = genome::TrainOptions().format;
  std::string split = "maps";

  Path model = {};
  /// Files of reads; "-" is standard input.
  std::vector<Path> reads = {};
  /// Reads in memory, in place of files. They are named by their place, from 0.
  std::vector<std::string> sequences = {};
  /// Mates are in files taken two at a time, or follow each other in a single file.
  bool paired = false;
  bool call_all = false;
  Path report = {};

  std::vector<GenomeFile> test = {};
  Index read_length = 1000;
  double error_rate = 0;

  std::string device = "cpu";
  std::uint64_t seed = 0;
  Path output = {};
  Path plot = {};
};

Report genome_train(const GenomeRequest& request, const Execution& execution);
/// With no output, the calls come back as arrays, and the names as lines in the summary.
Report genome_classify(const GenomeRequest& request, const Execution& execution);
Report genome_identify(const GenomeRequest& request, const Execution& execution);
Report genome_evaluate(const GenomeRequest& request, const Execution& execution);
Report genome_export(const GenomeRequest& request, const Execution& execution);
Report genome_demo(const Path& folder, std::uint64_t seed, const Execution& execution);

}  // namespace skerry::jobs
