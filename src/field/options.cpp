#include "field/options.hpp"

#include <fmt/format.h>

#include <cmath>

#include "skerry/error.hpp"

namespace skerry::field {

void require_range(std::string_view option, std::optional<Index> value, Index least, Index most) {
  if (value && (*value < least || *value > most)) {
    throw InputError(fmt::format("{} must be from {} to {}, not {}", option, least, most, *value));
  }
}

void check_solver(double tolerance, std::optional<Index> max_iterations) {
  if (!(tolerance > 0 && tolerance < 1)) {
    throw InputError(fmt::format("--tolerance must lie between 0 and 1, not {}", tolerance));
  }
  require_range("--max-iterations", max_iterations, 1, most_steps);
}

void check_sampling(const SampleOptions& options, bool chained, const Execution& execution) {
  check_solver(options.tolerance, options.max_iterations);
  require_range("--samples", options.samples, 1, most_steps);
  require_range("--save-every", options.save_every, 0, most_steps);
  require_range("--burn-in", options.burn_in, 0, most_steps);
  require_range("--chains", options.chains, 1, 100000);
  if (chained && options.chains > options.samples) {
    throw InputError("--samples counts all chains together, so it must be at least --chains");
  }
  if (!chained && (options.chains || options.burn_in)) {
    execution.note("exact draws are independent, so --chains and --burn-in have no effect");
  }
}

bool fits_budget(double bytes, std::optional<double> limit, double share) {
  // Asking the system takes as long as a small job.
  return bytes <= limit.value_or(HUGE_VAL) && (bytes < 0x1p26 || bytes <= share * memory_limit());
}

void require_budget(double bytes, std::optional<double> limit, std::string_view purpose,
                    std::string_view remedy) {
  if (fits_budget(bytes, limit)) return;
  const double allowed = std::min(limit.value_or(HUGE_VAL), memory_limit());
  throw InputError(fmt::format("{} needs {:.4g} GiB of memory, but {} {:.4g} GiB{}", purpose,
                               bytes * 0x1p-30,
                               allowed == limit ? "--memory-limit is" : "the machine allows only",
                               allowed * 0x1p-30, remedy));
}

int useful_threads(const Execution& execution, double pixel_solves) {
  return pixel_solves < 0x1p16 && execution.threads >= 0 ? 1 : execution.threads;
}

// Found by comparing float32 with float64 over a range of spectra and masks.
double rounding_amplification(double contrast, double offset_ratio) {
  return 8 + 30 * offset_ratio + std::sqrt(contrast) / 8;
}

Precision choose_precision(Precision asked, double tolerance, double contrast,
                           double amplification) {
  const bool in_range = contrast < 1e12 && (contrast == 0 || contrast > 1e-10);
  const bool enough = in_range && amplification * 0x1p-23 <= tolerance;
  const auto refuse = [&](std::string_view type, std::string_view remedy) {
    return ConvergenceError(fmt::format(
        "{} cannot converge to a tolerance of {:g} when the strongest mode has {:.2g} times the "
        "noise variance. {}",
        type, tolerance, contrast, remedy));
  };
  if (asked == Precision::float32 && !enough) throw refuse("float32", "Use --precision float64");
  if (!(amplification * 0x1p-52 <= tolerance)) {
    throw refuse("float64", "Raise --tolerance, or check the units of the spectrum and the noise");
  }
  return asked != Precision::float64 && enough ? Precision::float32 : Precision::float64;
}

DType result_dtype(Precision asked, Precision chosen, DType data) {
  if (chosen == Precision::float64) return DType::float64;
  return asked == Precision::float32 ? DType::float32 : data;
}

void SolveLimits::report(double error) const {
  progress(std::clamp(std::log(error) / std::log(tolerance), 0.0, 1.0));
}

void SolveLimits::fail(double error, DType arithmetic) const {
  throw ConvergenceError(fmt::format(
      "conjugate gradients did not converge: the error is about {:.2g}, against a tolerance of "
      "{:g}. Raise --max-iterations (now {}) or --tolerance{}",
      error, tolerance, iterations(),
      arithmetic == DType::float32 ? ", or use --precision float64" : ""));
}

void add_probe(Posterior& posterior, const Probe& probe) {
  const bool first = posterior.probes.empty();
  posterior.probes.push_back(probe);
  // In this order, a NaN is kept.
  posterior.r_hat = std::max(probe.r_hat, first ? 0 : posterior.r_hat);
  posterior.effective_samples =
      std::min(probe.effective_samples, first ? HUGE_VAL : posterior.effective_samples);
}

void require_mixing(const Posterior& posterior, std::string_view remedy) {
  constexpr double largest_r_hat = 1.1;
  constexpr double fewest_samples = 50;
  if (posterior.r_hat <= largest_r_hat && posterior.effective_samples >= fewest_samples) return;
  if (std::isnan(posterior.r_hat)) {
    throw ConvergenceError(
        fmt::format("the chains are too short to judge. Raise --samples, or {}", remedy));
  }
  const Probe& slowest = *std::ranges::min_element(posterior.probes, {}, &Probe::effective_samples);
  const double factor = std::max(2.0, 4 * fewest_samples / posterior.effective_samples);
  throw ConvergenceError(fmt::format(
      "the chains have not converged: R-hat is {:.3f} (at most {} is accepted), and {} has {:.0f} "
      "effective samples (at least {} are needed). Raise --samples to {:.0f} or more, or {}",
      posterior.r_hat, largest_r_hat, slowest.name, slowest.effective_samples, fewest_samples,
      static_cast<double>(posterior.samples) * std::ceil(factor), remedy));
}

}  // namespace skerry::field
