#include <fmt/format.h>

#include "core/gpu.hpp"
#include "genome/firmware_image.hpp"
#include "genome/model.hpp"
#include "genome/profile.hpp"
#include "io/genome_model.hpp"
#include "jobs/genome_figures.hpp"
#include "jobs/genome_files.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

void note_twins(const genome::Model& model, const Execution& execution) {
  std::vector<bool> is_noted(model.labels.size());
  for (int genome = 0; genome < std::ssize(model.labels); ++genome) {
    if (is_noted[genome]) continue;
    std::vector<std::string_view> labels = {model.labels[genome]};
    for (const int twin : genome::twins_of(model, genome)) {
      labels.emplace_back(model.labels[twin]);
      is_noted[twin] = true;
    }
    if (labels.size() == 1) continue;
    execution.note(fmt::format(
        "'{}' are as alike as strains, so few of their reads will be called; give them one label, "
        "as LABEL=FILE",
        fmt::join(labels, "' and '")));
  }
}

}  // namespace

Report genome_train(const GenomeRequest& request, const Execution& execution) {
  require_cpu(on_device(request.device, execution), "genome train");
  const auto encoding =
      choose<genome::Encoding>("--encoding", request.encoding, genome::encoding_names);
  const genome::TrainOptions options = {
      .encoding = encoding,
      .neurons = genome::neuron_count(encoding, request.neurons),
      .format = request.format,
      .split = choose<genome::Split>("--split", request.split, genome::split_names),
      .seed = request.seed};
  genome::parse_format(options.format);
  Json summary = begin_genome_summary("train", request,
                                      {{"encoding", request.encoding},
                                       {"neurons", options.neurons.value_or(0)},
                                       {"format", options.format}});
  const std::string provenance = to_text(summary);
  if (request.output.empty()) throw InputError("the model needs an output file");
  PendingFile output(request.output, input_files(request));
  PendingPlot plot(request.plot, input_files(request));

  const genome::Model model =
      genome::train(read_references(request.genomes, execution), options, execution);
  note_twins(model, execution);
  io::write_genome_model(output.staged(), model, provenance);
  const auto bytes = std::filesystem::file_size(output.staged());
  summary["labels"] = model.labels;
  summary["bytes"] = bytes;
  summary["bytes_per_genome"] = bytes / model.labels.size();
  if (plot) plot.publish({margin_panel(model)}, "skerry " + provenance);
  output.publish();
  return {summary};
}

Report genome_export(const GenomeRequest& request, const Execution& execution) {
  require_cpu(on_device(request.device, execution), "genome export");
  Json summary = begin_genome_summary("export", request, {{"model", request.model.string()}});
  if (request.output.empty()) throw InputError("the image needs an output file");
  PendingFile output(request.output, input_files(request));
  const genome::Model model = io::read_genome_model(request.model);
  const std::string image = genome::firmware_image(model, "skerry " + to_text(summary), execution);
  output.write(image);
  execution.progress("exporting", 1);
  output.publish();
  summary["labels"] = model.labels;
  summary["bytes"] = image.size();
  return {summary};
}

}  // namespace skerry::jobs
