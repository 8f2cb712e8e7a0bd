#pragma once

#include "core/team.hpp"
#include "skerry/field.hpp"

// Checks and choices that every field method makes of its options.
namespace skerry::field {

constexpr Index most_steps = 1000000000000;

void require_range(std::string_view option, std::optional<Index> value, Index least, Index most);
void check_solver(double tolerance, std::optional<Index> max_iterations);
/// `chained` says whether the method has Markov chains.
void check_sampling(const SampleOptions& options, bool chained, const Execution& execution);

/// Whether `bytes` is within the limit, and within that `share` of the machine's memory.
bool fits_budget(double bytes, std::optional<double> limit, double share = 1);

/// Throws InputError if `bytes` does not fit. `remedy` ends the message.
void require_budget(double bytes, std::optional<double> limit, std::string_view purpose,
                    std::string_view remedy = "");

/// Threads cost more than they save on a job of few pixel-solves.
int useful_threads(const Execution& execution, double pixel_solves);

/// How much a solve magnifies rounding. `contrast` is the signal-to-noise variance ratio of the
/// strongest mode, and `offset_ratio` is Survey's.
double rounding_amplification(double contrast, double offset_ratio);

/// float32 or float64. Throws ConvergenceError if the one asked for cannot meet the tolerance.
Precision choose_precision(Precision asked, double tolerance, double contrast,
                           double amplification);

DType result_dtype(Precision asked, Precision chosen, DType data);

struct SolveLimits {
  double tolerance;
  std::optional<Index> max_iterations;
  /// Called once an iteration, with the share of the error's digits that are won.
  std::function<void(double)> progress;

  Index iterations() const { return max_iterations.value_or(10000); }
  void report(double error) const;
  /// Throws the ConvergenceError of a solve that ended at that error.
  [[noreturn]] void fail(double error, DType arithmetic) const;
};

/// Steps are dealt to the chains in turn; this is how many of the first `total` one chain gets.
inline Index share_of(Index total, Index chain, Index chains) {
  return ceil_div(total - chain, chains);
}

inline Index chain_count(const SampleOptions& options) {
  return options.chains.value_or(std::min<Index>(4, options.samples));
}

/// Adds a probe to a posterior, and keeps its R-hat and effective size the worst of them.
void add_probe(Posterior& posterior, const Probe& probe);

/// Throws ConvergenceError unless the chains have mixed. `remedy` adds to the advice.
void require_mixing(const Posterior& posterior, std::string_view remedy);

}  // namespace skerry::field
