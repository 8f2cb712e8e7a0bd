#pragma once

#include "jobs/radio_data.hpp"

namespace skerry::jobs {

enum class Quantity { length, time, frequency };
/// In metres, seconds or Hz. Empty text gives nothing.
std::optional<double> parse_quantity(std::string_view option, const std::string& text,
                                     Quantity kind);
/// In radians. A number with no unit is in units of `bare` radians, and is refused if that is 0.
std::optional<double> parse_angle(std::string_view option, const std::string& text, double bare);

/// The inputs and outputs that the jobs of a `RadioRequest` share, and the record of their options.
class RadioJob {
 public:
  RadioJob(std::string_view command, const RadioRequest& request, const Execution& execution);

  /// Opens the visibilities, for writing too if they are to gain a column.
  radio::VisibilitySource& open(io::Purpose purpose, bool writes);
  /// Takes made-up visibilities in their place.
  radio::VisibilitySource& adopt(std::unique_ptr<radio::VisibilitySource> source);
  /// The sky models that were given, by name. It reads them once.
  const std::vector<std::pair<std::string, radio::Sky>>& skies();
  /// Every part of the model, which must have at least one.
  radio::Model model();
  std::optional<radio::Gains> gains();
  radio::GainScales scales();
  /// For gains with those directions.
  radio::ApplyOptions apply_options(const std::vector<radio::Patch>& directions,
                                    const radio::Model& subtract);
  void add_input(const char* option, const Path& path);
  const std::vector<Path>& inputs() const { return data_.files; }

  /// Where the visibilities go: to `file`, or else the column, or else arrays. The options must
  /// all be recorded by now.
  radio::VisibilitySink& create_sink(const Path& file, bool is_model);
  /// Finishes the sink, if there is one.
  Report finish();

  Json& options() { return report.summary["options"]; }
  std::string provenance() const;

  Report report;

 private:
  const RadioRequest& request_;
  Execution execution_;
  OpenVisibilities data_;
  std::vector<std::pair<std::string, radio::Sky>> skies_;
  std::vector<bool> sky_is_fk4_;
  std::optional<radio::VisibilityArrays> arrays_;
  std::unique_ptr<radio::VisibilitySink> sink_;
};

std::vector<radio::Patch> patches_of(const radio::Model& model);

/// Adds "gains" to the summary, and the values and errors to the arrays.
void add_gains(const radio::Gains& gains, Report& report);

/// Amplitudes and phases of a few antennas, with their errors, along the longer axis.
std::vector<plot::Panel> gain_panels(const radio::Gains& gains);

/// Passes chunks on, and keeps the mean amplitude of the first correlation by baseline length.
class AmplitudePlot final : public radio::VisibilitySink {
 public:
  AmplitudePlot(radio::VisibilitySink& sink, const radio::Observation& observation, bool wanted)
      : sink_(sink), observation_(observation), wanted_(wanted) {}
  void write(const radio::Chunk& chunk) override;
  std::vector<plot::Panel> panels() const;

 private:
  radio::VisibilitySink& sink_;
  const radio::Observation& observation_;
  bool wanted_;
  /// The count, sum and sum of squares, for each twentieth of a decade.
  std::map<Index, std::array<double, 3>> bins_;
};

}  // namespace skerry::jobs
