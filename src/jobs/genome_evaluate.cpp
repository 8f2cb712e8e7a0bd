#include <fmt/format.h>

#include "core/gpu.hpp"
#include "genome/evaluate.hpp"
#include "genome/model.hpp"
#include "jobs/genome_figures.hpp"
#include "jobs/genome_files.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

std::string_view name_of(genome::Encoding encoding) {
  return genome::encoding_names[static_cast<int>(encoding)];
}

/// Writes the trials as CSV, and returns them as JSON.
Json write_trials(const Path& path, const std::vector<genome::Trial>& trials) {
  std::string text = "encoding,format,neurons,bytes,error\n";
  Json rows = Json::array();
  for (const auto& [encoding, format, neurons, bytes, error] : trials) {
    text += fmt::format("{},{},{},{},{}\n", name_of(encoding), format, neurons, bytes, error);
    rows.push_back({{"encoding", name_of(encoding)},
                    {"format", format},
                    {"neurons", neurons},
                    {"bytes", bytes},
                    {"error", error}});
  }
  io::File(path, io::File::Mode::replace).append(text);
  return rows;
}

/// Takes the last fifth of each genome out of training.
std::vector<genome::Reference> hold_out(std::vector<genome::Reference>& references) {
  std::vector<genome::Reference> held;
  for (auto& [label, bases] : references) {
    const std::size_t kept = bases.size() / 5 * 4;
    held.push_back({label, bases.substr(kept)});
    bases.resize(kept);
  }
  return held;
}

}  // namespace

Report genome_evaluate(const GenomeRequest& request, const Execution& execution) {
  require_cpu(on_device(request.device, execution), "genome evaluate");
  Json summary = begin_genome_summary("evaluate", request,
                                      {{"read_length", request.read_length},
                                       {"error_rate", request.error_rate},
                                       {"held_out", request.test.empty()}});
  const std::string provenance = "skerry " + to_text(summary);
  if (request.output.empty()) throw InputError("the results need an output folder");
  io::Staging staging(request.output, io::Staging::Kind::folder, input_files(request));
  const Path errors = staging.claim("errors.csv");
  const Path paper = staging.claim("paper.csv");
  const Path figure = staging.claim("errors.png");
  const Path record = staging.claim("run.json");
  io::check_plottable(figure);
  PendingPlot plot(request.plot, input_files(request));

  auto references = read_references(request.genomes, execution);
  if (references.size() < 2) throw InputError("an evaluation needs two labels or more");
  const genome::TestReads tests = {
      request.test.empty() ? hold_out(references) : read_references(request.test, execution),
      request.read_length, request.error_rate};
  const auto trials = genome::sweep(references, tests, request.seed, execution);
  summary["trials"] = write_trials(errors, trials);
  summary["paper"] = write_trials(paper, genome::repeat_paper(request.seed, execution));

  const std::vector<plot::Panel> panels = error_panels(trials);
  io::write_figure(figure, panels, provenance);
  io::File(record, io::File::Mode::replace).append(to_text(summary) + "\n");
  staging.publish();
  plot.publish(panels, provenance);
  return {summary};
}

}  // namespace skerry::jobs
