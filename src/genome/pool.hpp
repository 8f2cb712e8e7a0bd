#pragma once

#include "genome/profile.hpp"

namespace skerry::genome {

/// The 6-mers of some reads together. A read may count in part.
struct Pool {
  Spectrum counts = Spectrum(kmer_count);
  double kmers = 0;
  /// The variance of `kmers` under counting noise: each read's 6-mers times its part squared.
  double variance = 0;

  void add(std::span<const std::uint16_t> codes, double part);
  /// Over both strands.
  Spectrum frequencies() const;
};

/// Explains a pool's frequencies, by weighted least squares, as a mixture of some genomes and of
/// other pools, the strangers. The genomes are seen through one instrument, whose rates of error
/// and tilts in pairs and runs of bases are fitted too.
class PoolModel {
 public:
  struct Fit {
    /// Of each genome, and then of each stranger.
    std::vector<double> shares;
    /// For each genome, how far its share moves if the frequencies move by 1 in the worst way.
    std::vector<double> leverages;
    /// Weighted sums of squares: what the fit leaves over and what pairs of bases alone leave
    /// over, both less counting noise, and that noise.
    double residual;
    double signal;
    double counting;
    /// For each 6-mer, what the fit leaves over, times its weight.
    Spectrum excess;

    double misfit() const { return residual / signal; }
    /// The misfit's standard error. A chi-squared of 2,080 terms varies by 3%, and by 5% since
    /// neighbouring 6-mers overlap.
    double noise() const { return 0.05 * counting / signal; }
  };

  explicit PoolModel(std::vector<Spectrum> profiles);

  /// Takes one Gauss-Newton step from the fit before.
  Fit refit(const Pool& pool, std::span<const Pool> strangers = {});
  /// The same instrument, with one of the genomes.
  PoolModel only(std::size_t genome) const;
  void drop(std::size_t genome);
  /// A genome's frequencies as the instrument shows them.
  Spectrum seen(std::size_t genome) const;

 private:
  std::vector<Spectrum> profiles_;
  /// The profiles with `applied_` errors. The rest of the fitted errors is taken as linear.
  std::vector<Spectrum> noisy_;
  ErrorLoads applied_ = {};
  std::vector<double> shares_;
  Spectrum tilt_ = Spectrum(kmer_count, 1);
};

}  // namespace skerry::genome
