#pragma once

#include "jobs/radio_inputs.hpp"
#include "skerry/gains.hpp"

namespace skerry::jobs {

/// One part of a sky model: a file, an image as an array, or components.
struct SkyInput {
  std::string name;
  Source source = {};
  std::vector<radio::Component> components = {};
};

/// The options of every radio job but imaging. Empty text takes the default, and the texts of
/// angles, times and frequencies may have units.
struct RadioRequest {
  VisibilityInput input;

  // The model. Each entry is a direction of its own.
  std::vector<SkyInput> sky;
  std::optional<double> point_source;
  std::vector<std::string> model_columns;
  std::vector<VisibilityInput> model_arrays;
  bool patches = false;
  std::string cell;
  double accuracy = 1e-4;

  // What simulate observes.
  Source layout;
  std::optional<Index> antennas;
  std::string extent, ra, dec, hour_angle, integration, frequency, channel_width, correlations;
  Index times = radio::ObservingPlan().times;
  Index channel_count = radio::ObservingPlan().channels;
  bool autocorrelations = false;
  double noise = 0;
  std::string corrupt;
  Path save_gains;

  // Gains, and the scales of their prior.
  std::variant<std::monostate, Path, radio::Gains> gains;
  std::optional<double> amplitude_scale;
  std::string phase_scale, time_scale, frequency_scale;

  // Solving.
  std::string solve, interval, method = "gauss-newton", reference;
  double min_snr = 3;
  bool robust = false;
  std::optional<Index> samples, max_iterations;
  bool save_samples = false;
  bool apply = false;
  Index rounds = 3;

  // Applying.
  std::string direction, interpolation = "auto";
  bool residual = false;

  /// Visibilities go to a new file, or else to a column of the input, or else to arrays.
  Path output;
  /// The new file, for jobs whose `output` is a folder.
  Path corrected;
  std::string output_column;
  /// Whether the column has a default.
  bool in_place = false;
  bool overwrite = false;
  Path plot;
  std::uint64_t seed = 0;
  std::string device = "cpu";
};

/// Copies the selected visibilities to arrays or a new file.
Report radio_copy(const RadioRequest& request, const Execution& execution);
Report radio_simulate(const RadioRequest& request, const Execution& execution);
Report radio_predict(const RadioRequest& request, const Execution& execution);
/// Copies gains to arrays or a new file.
Report radio_copy_gains(const RadioRequest& request, const Execution& execution);
Report radio_calibrate(const RadioRequest& request, const Execution& execution);
Report radio_apply(const RadioRequest& request, const Execution& execution);

/// From the form that `radio_copy_gains` reports.
radio::Gains gains_from(const Json& description, const Array& values, const Array& amplitude_errors,
                        const Array& phase_errors);

}  // namespace skerry::jobs
