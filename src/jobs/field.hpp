#pragma once

#include "jobs/job.hpp"
#include "skerry/field.hpp"

namespace skerry::jobs {

/// The options of the field commands, as users give them. docs/fields.md explains each.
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
  Index save_every = field::SampleOptions{}.save_every;
  std::uint64_t seed = field::SampleOptions{}.seed;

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

/// Simulates, filters and samples the problem of Jeffrey et al. (2018), and draws its figures.
Report field_demo(const Path& folder, std::uint64_t seed, const Execution& execution);

}  // namespace skerry::jobs
