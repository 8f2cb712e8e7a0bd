#pragma once

#include "genome/pool.hpp"

namespace skerry::genome {

using Reads = std::vector<std::string_view>;

/// A sample as a mixture of genomes and of strangers: species whose 6-mers are learnt from the
/// reads. Each read is dealt among these sources by its likelihood, and the shares are those that
/// best explain the 6-mers of all the reads together.
class Mixture {
 public:
  /// `genomes` are places in the model. The reads must outlive the mixture.
  Mixture(const Model& model, std::vector<int> genomes, const Reads& reads);

  const std::vector<int>& genomes() const { return genomes_; }
  const std::vector<Pool>& strangers() const { return strangers_; }
  const PoolModel::Fit& fit() const { return fit_; }
  /// The sum of the genomes' shares.
  double known_share() const;
  double part_in(const Pool& pool) const { return pool.kmers / whole_.kmers; }
  /// How far the misfit moves by the luck of which reads were drawn.
  double chance() const;

  /// The pool of each genome.
  std::vector<Pool> deal() const;
  /// For each genome, the part of the sample that may as well be its own as a stranger's; then
  /// for each stranger, as a genome's.
  std::vector<double> overlaps() const;
  /// Explains a pool by one of the genomes, or by all, with errors of its own.
  PoolModel::Fit fit_by(std::size_t genome, const Pool& pool) const;
  PoolModel::Fit fit_by_all(const Pool& pool) const;

  /// The reads that lean most towards what the fit leaves over.
  Pool leftovers() const;
  /// Starts a stranger from some of the reads. `settle` must follow.
  void add_stranger(Pool pool);
  void drop(std::size_t genome);
  /// Deals and fits in turn, until the shares stand still. A stranger that dwindles is dropped.
  void settle(int most_rounds);
  /// Deals more softly from now on. A faint stranger is then easily lost, but a pool is fairer.
  void soften();

 private:
  /// Calls visit(a read's 6-mers, the chance of each source). Genomes come before strangers.
  template <class Visit>
  void weigh_reads(double patch, Visit visit) const;
  std::vector<Pool> deal(std::size_t first_source, std::size_t count) const;

  const Reads* reads_;
  std::vector<int> genomes_;
  PoolModel model_;
  Pool whole_;
  std::vector<Pool> strangers_;
  PoolModel::Fit fit_;
  double patch_;
};

}  // namespace skerry::genome
