#pragma once

#include "jobs/job.hpp"
#include "skerry/bands.hpp"

namespace skerry::jobs {

/// The options of the field and lensing commands, as users give them. The manual explains each.
struct FieldRequest {
  Source data = {};
  Source noise_var = {};
  Source spectrum = {};
  Source power_map = {};
  Source mask = {};
  Source response = {};
  /// The path "fit" asks for a fitted mean.
  Source mean = {};
  Shape shape = {};
  bool d_ell = false;
  std::optional<Index> spectrum_column = {};
  std::optional<std::string> beam = {};
  std::optional<std::string> pixel_size = {};
  std::optional<std::string> boundary = {};

  std::string filter_method = "cg";
  std::string sample_method = "exact";
  std::string precision = "auto";
  std::string device = "cpu";
  double tolerance = field::FilterOptions{}.tolerance;
  std::optional<Index> max_iterations = {};
  Index samples = field::SampleOptions{}.samples;
  std::optional<Index> chains = {};
  std::optional<Index> burn_in = {};
  std::optional<std::string> memory_limit = {};
  Index save_every = field::SampleOptions{}.save_every;
  std::uint64_t seed = field::SampleOptions{}.seed;

  /// Further images, of other maps or of g2. Each list is empty or has an entry for each of them.
  std::vector<Source> more_data = {};
  std::vector<Source> more_noise = {};
  std::vector<Source> more_masks = {};
  Index bands = field::BandOptions{}.bands;
  std::vector<double> edges = {};
  bool shear = false;

  Source catalogue = {};
  std::vector<std::string> columns = {};
  bool flip_g1 = false;
  bool flip_g2 = false;
  bool null_tests = true;
  std::optional<Index> messenger_steps = {};
  /// Lensing's default depends on whether it infers a spectrum.
  std::optional<Index> lens_samples = {};

  /// With no output, the results are only returned.
  Path output = {};
  Path plot = {};
  std::optional<std::string> format = {};
  double checkpoint_every = 30;
};

/// Returns the arrays "signal" and "data".
Report field_simulate(const FieldRequest& request, const Execution& execution);
/// Returns the array "image".
Report field_filter(const FieldRequest& request, const Execution& execution);
/// Returns "mean" and "variance"; "trace" for the messenger; and "samples" if no file takes them.
Report field_sample(const FieldRequest& request, const Execution& execution);

/// Returns "mean", "variance" and "chains", and has the table of bands in its summary.
Report field_spectrum(const FieldRequest& request, const Execution& execution);
/// Returns an array for each image that it writes.
Report lens_map(const FieldRequest& request, const Execution& execution);

/// Maps simulated clusters from their noisy shear, with an inferred spectrum.
Report lens_demo(const Path& folder, std::uint64_t seed, const Execution& execution);
/// Simulates, filters and samples the problem of Jeffrey et al. (2018), and draws its figures.
Report field_demo(const Path& folder, std::uint64_t seed, const Execution& execution);

}  // namespace skerry::jobs
