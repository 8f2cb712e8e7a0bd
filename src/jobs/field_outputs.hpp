#pragma once

#include "io/checkpoint_file.hpp"
#include "jobs/field_inputs.hpp"
#include "jobs/sample_sinks.hpp"
#include "skerry/bands.hpp"

// What the field and lensing jobs share on the way out.
namespace skerry::jobs {

/// Only the first rank has outputs.
FieldRequest request_of_rank(FieldRequest request, const Execution& execution);

field::Precision precision_of(const FieldRequest& request);
std::string_view name_of(field::Precision precision);

/// Starts the summary, and makes what is in it so far the provenance of every output.
Json begin_summary(std::string_view command, const FieldRequest& request, FieldInputs& inputs);

/// The options of a sampling run, which are noted among the inputs' too.
field::SampleOptions sample_options(const FieldRequest& request, FieldInputs& inputs);

/// Adds a posterior's diagnostics to a summary.
void add_results(const field::Posterior& posterior, Json& summary);

/// A job's folder of results, if it has an output, with the checkpoint and the saved samples.
class ResultFolder {
 public:
  /// `images` get the extension of the inputs' format. A job that samples gives its `options`,
  /// which are connected to the folder.
  ResultFolder(const FieldRequest& request, const FieldInputs& inputs,
               const std::vector<std::string>& images, const std::vector<std::string>& others = {},
               field::SampleOptions* options = nullptr);

  /// Where to write one of the `others`; empty if there is no output.
  Path path_of(const std::string& name) const { return staging_ ? others_.at(name) : Path(); }
  /// Writes the images, which are among the report's arrays, and moves everything into place.
  void publish(Report& report, const Execution& execution);

 private:
  Path output_;
  const io::ImageHeader& header_;
  std::string extension_;
  std::optional<io::Staging> staging_;
  std::map<std::string, Path> images_;
  std::map<std::string, Path> others_;
  SamplesInMemory in_memory_;
  std::optional<SamplesOnDisk> on_disk_;
  std::optional<io::CheckpointFile> checkpoint_;
};

/// Adds "bands" to the summary and "chains" to the arrays, and writes bands.csv and chains.npy.
void add_bands(const field::SpectrumPosterior& posterior, const ResultFolder& folder,
               const io::ImageHeader& header, Report& report);

/// The median powers of a single map, as a table of steps.
field::Spectrum median_spectrum(const field::SpectrumPosterior& posterior);

/// One map's band powers, with their 68% intervals.
plot::Panel band_panel(const field::SpectrumPosterior& posterior, Index map);

}  // namespace skerry::jobs
