#pragma once

#include "genome/profile.hpp"

namespace skerry::genome {

/// The 6-mers of some reads together.
struct Pool {
  Spectrum counts = Spectrum(kmer_count);
  double kmers = 0;

  void add(std::string_view bases) { kmers += static_cast<double>(add_kmers(bases, counts)); }
  Pool without(const Pool& part) const;
};

using Reads = std::vector<std::string_view>;
Pool pool_of(const Reads& reads);

/// The sum of a value over the 6-mers of a read.
double sum_along(std::string_view read, const Spectrum& values);

/// Explains a pool's frequencies, by weighted least squares, as those of some genomes with any
/// mix of sequencing errors and any tilt in the pairs of bases and the runs of one base.
class PoolModel {
 public:
  struct Fit {
    /// What is unexplained, over what pairs of bases alone leave unexplained; both less noise.
    double misfit;
    /// The standard error that counting noise gives the misfit.
    double noise;
    /// What the pool's own counting noise adds to the mean excess of each of its reads.
    double self_excess;
    /// Each genome's share, if the reads have few errors.
    std::vector<double> shares;
    /// For each 6-mer, how far the pool exceeds the fit, relative to the genomes' frequency.
    Spectrum excess;
  };

  explicit PoolModel(const std::vector<Spectrum>& profiles);
  Fit fit(const Pool& pool) const;

 private:
  void add_direction(Spectrum direction, int genome);

  int genomes_;
  Spectrum weights_;
  /// The weighted directions, made orthonormal, and the triangle that gives them back.
  std::vector<Spectrum> basis_;
  std::vector<std::vector<double>> triangle_;
  /// The genome of each direction, or -1.
  std::vector<int> owners_;
};

}  // namespace skerry::genome
