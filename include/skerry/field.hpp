#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "skerry/array.hpp"
#include "skerry/execution.hpp"
#include "skerry/streams.hpp"

/// Gaussian fields seen through noise: data = response * beam(signal) + noise.
namespace skerry::field {

/// An isotropic power spectrum P(k), for angular wavenumber k, interpolated in log-log.
/// It is flat below the first row and continues its last slope above the end, if that falls.
class Spectrum {
 public:
  /// Throws InputError unless k is distinct and monotonic, and k and P are finite and not negative.
  Spectrum(std::vector<double> k, std::vector<double> power);
  /// From l and l(l+1)C_l/2pi.
  static Spectrum from_d_ell(std::vector<double> ell, std::vector<double> d_ell);

  const std::vector<double>& k() const { return k_; }
  const std::vector<double>& power() const { return power_; }
  double operator()(double k) const;
  /// Replaces each k² by P(k). It is fastest when they ascend.
  void evaluate_at_squares(std::span<double> values) const;

 private:
  /// P = exp(offset + slope * log k²), or offset + slope * k where an end is zero.
  struct Segment {
    double end_squared;
    double offset;
    double slope;
    bool linear;
  };

  std::vector<double> k_;
  std::vector<double> power_;
  std::vector<Segment> segments_;
};

enum class Boundary {
  open,      ///< The image is a window on an unbounded field.
  periodic,  ///< Opposite edges are neighbours.
};

/// The arithmetic. `automatic` takes float32 wherever it meets the tolerance.
enum class Precision { automatic, float32, float64 };

/// The prior and the instrument. Each array has the image's shape, or is one number.
/// `sample` takes it by value and frees each array once it is used, so move it in.
struct Model {
  Array noise_var = {};
  /// The prior: a spectrum, or each unitary mode's variance in unshifted FFT order.
  std::optional<Spectrum> spectrum = {};
  Array power_map = {};
  /// Non-zero where observed.
  Array mask = {};
  Array response = {};
  /// The prior mean. If it is left out it is 0, and data that contradict that are refused.
  Array mean = {};
  /// Gives a constant offset a flat prior instead.
  bool fit_mean = false;
  /// The FWHM of a Gaussian beam, in the unit of `pixel_size`.
  double beam = 0;
  double pixel_size = 1;
  /// Open with a spectrum, periodic with a power map.
  std::optional<Boundary> boundary = {};
};

struct SimulateOptions {
  std::uint64_t seed = 0;
  Precision precision = Precision::automatic;
};

struct Simulation {
  Array signal;
  /// NaN where masked.
  Array data;
};

/// Draws a signal from the prior, and data from it.
Simulation simulate(const Shape& shape, const Model& model, const SimulateOptions& options = {},
                    const Execution& execution = {});

enum class FilterMethod { cg, messenger };

struct FilterOptions {
  FilterMethod method = FilterMethod::cg;
  /// The relative L2 error of the result, less its mean, against the converged solve.
  double tolerance = 1e-4;
  /// 10,000 for conjugate gradients and 1,000,000 for the messenger unless given.
  std::optional<Index> max_iterations = {};
  Precision precision = Precision::automatic;
  /// In bytes; the machine's unless given. A job that would pass it takes a slower way that needs
  /// less, with scratch files in TMPDIR.
  std::optional<double> memory_limit = {};
};

struct Filtered {
  Array image;
  Index iterations = 0;
  /// The estimate of the relative error that was compared with the tolerance.
  double error = 0;
  Precision precision = Precision::automatic;
  Boundary boundary = Boundary::open;
};

/// The Wiener filter: the posterior mean of the signal. NaN in `data` marks a missing pixel.
Filtered filter(const Array& data, const Model& model, const FilterOptions& options = {},
                const Execution& execution = {});

enum class SampleMethod { exact, messenger };

struct SampleOptions {
  SampleMethod method = SampleMethod::exact;
  /// Of all chains together, after burn-in.
  Index samples = 100;
  /// Messenger only: 4 unless given.
  std::optional<Index> chains = {};
  /// Messenger only: measured unless given. With 0, convergence is reported but not required.
  std::optional<Index> burn_in = {};
  /// One sample in this many goes to `sink`; 0 saves none.
  Index save_every = 0;
  /// Exact only: as for the filter, for each draw.
  double tolerance = FilterOptions{}.tolerance;
  std::optional<Index> max_iterations = {};
  std::uint64_t seed = 0;
  Precision precision = Precision::automatic;
  SampleSink* sink = nullptr;
  Checkpoint* checkpoint = nullptr;
  /// As for the filter.
  std::optional<double> memory_limit = {};
};

/// How well the chains mixed in one pixel or mode.
struct Probe {
  std::string name;
  double r_hat = 0;
  double effective_samples = 0;
};

struct Posterior {
  Array mean;
  /// NaN when there is only one sample.
  Array variance;
  Index samples = 0;
  /// The worst of the probes. Exact draws are independent: 1 and `samples`.
  double r_hat = 1;
  double effective_samples = 0;
  std::vector<Probe> probes = {};
  Index chains = 0;
  Index burn_in = 0;
  /// Messenger only: the slowest pixel in the first steps of each chain, burn-in included.
  Array trace = {};
  /// Exact only: conjugate-gradient iterations over all draws.
  Index iterations = 0;
  /// The samples that came from a checkpoint.
  Index resumed = 0;
  Precision precision = Precision::automatic;
  Boundary boundary = Boundary::open;
};

/// Samples the posterior of the signal, and streams the samples into a mean and a variance.
Posterior sample(Array data, Model model, const SampleOptions& options = {},
                 const Execution& execution = {});

}  // namespace skerry::field
