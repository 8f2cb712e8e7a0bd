#include "jobs/genome_files.hpp"

#include <fmt/format.h>

#include "core/team.hpp"
#include "genome/model.hpp"
#include "io/sequences.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

std::string label_of(const GenomeFile& file) {
  if (!file.label.empty()) return file.label;
  const Path name = file.path.extension() == ".gz" ? file.path.stem() : file.path.filename();
  return name.stem().string();
}

std::string read_genome(const Path& path) {
  io::SequenceReader reader(path);
  std::string names;
  std::string bases;
  while (reader.next(names, bases)) bases.push_back('N');
  if (bases.empty()) throw InputError(fmt::format("{} holds no sequence", reader.source()));
  bases.shrink_to_fit();
  return bases;
}

}  // namespace

GenomeFile genome_file_from_text(const std::string& text) {
  const std::size_t sign = text.find('=');
  std::error_code absent;
  if (sign == std::string::npos || std::filesystem::exists(text, absent)) return {"", text};
  return {text.substr(0, sign), text.substr(sign + 1)};
}

std::vector<Path> input_files(const GenomeRequest& request) {
  std::vector<Path> files = request.reads;
  files.push_back(request.model);
  for (const auto* list : {&request.genomes, &request.test}) {
    for (const GenomeFile& file : *list) files.push_back(file.path);
  }
  // Standard input may be a file too.
  std::ranges::replace(files, Path("-"), Path("/dev/stdin"));
  return files;
}

std::vector<genome::Reference> read_references(const std::vector<GenomeFile>& files,
                                               const Execution& execution) {
  std::vector<std::string> labels;
  std::vector<std::vector<const GenomeFile*>> strains;
  for (const GenomeFile& file : files) {
    const std::string label = label_of(file);
    if (Json::parse(to_text(label)) != label) {
      throw InputError(fmt::format("the label '{}' is not UTF-8 text", label));
    }
    const Index place = std::ranges::find(labels, label) - labels.begin();
    if (place == std::ssize(labels)) {
      labels.push_back(label);
      strains.emplace_back();
    } else if (file.label.empty() && strains[place][0]->label.empty()) {
      throw InputError(
          fmt::format("{} and {} would both be labelled '{}'; give labels, as LABEL=FILE",
                      strains[place][0]->path.string(), file.path.string(), label));
    }
    strains[place].push_back(&file);
  }
  genome::check_labels(labels);
  std::vector<genome::Reference> references(labels.size());
  Team(execution.threads).for_each(std::ssize(labels), [&](Index index, int worker) {
    if (worker == 0) {
      execution.progress("reading",
                         static_cast<double>(index) / static_cast<double>(labels.size()));
    }
    references[index].label = labels[index];
    for (const GenomeFile* file : strains[index])
      references[index].bases += read_genome(file->path);
  });
  return references;
}

Json begin_genome_summary(std::string_view command, const GenomeRequest& request, Json options) {
  return {{"command", fmt::format("genome {}", command)},
          {"version", version()},
          {"seed", request.seed},
          {"options", std::move(options)}};
}

PendingFile::PendingFile(const Path& path, const std::vector<Path>& inputs) {
  if (path.empty()) return;
  if (path.extension() == ".gz") {
    throw InputError(fmt::format("{} would not be compressed; leave out '.gz'", path.string()));
  }
  staged_ = staging_.emplace(path, io::Staging::Kind::file, inputs).claim();
}

void PendingFile::write(std::string_view text) {
  if (staging_) io::File(staged_, io::File::Mode::replace).append(text);
}

void PendingFile::publish() {
  if (staging_) staging_->publish();
}

}  // namespace skerry::jobs
