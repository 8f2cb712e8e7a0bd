#include "genome/mixture.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/memory.hpp"
#include "genome/kernels/genome.hpp"
#include "genome/portable/kmers.hpp"

namespace skerry::genome {
namespace {

constexpr double steps_per_nat = 64;
/// The free numbers of a fifth-order Markov chain that is the same on both strands.
constexpr double chain_size = 1536;
/// A stranger's chain is steadied by this many 6-mers of the whole sample.
constexpr double prior_kmers = 10000;
/// A genome's make-up varies along it, so no read is taken to be worth more than this many 6-mers.
constexpr double sharp_patch = 600;
constexpr double soft_patch = 300;
/// Long reads can be parted better than they are dealt.
constexpr double overlap_patch = 1500;

template <class Visit>
void for_each_read(const Reads& reads, Visit visit) {
  const GenomeKernels& kernels = GenomeKernels::get();
  std::vector<std::uint16_t> codes;
  for (const std::string_view read : reads) {
    if (codes.size() < read.size() + code_padding) codes.resize(read.size() + code_padding);
    visit(std::span(codes).first(kernels.encode(read, composition_k, codes.data())));
  }
}

std::vector<Spectrum> profiles_of(const Model& model, const std::vector<int>& genomes) {
  std::vector<Spectrum> profiles;
  profiles.reserve(genomes.size());
  for (const int genome : genomes) profiles.push_back(profile_of(model, genome));
  return profiles;
}

PoolModel::Fit fit_twice(PoolModel model, const Pool& pool) {
  model.refit(pool);
  return model.refit(pool);
}

}  // namespace

Mixture::Mixture(const Model& model, std::vector<int> genomes, const Reads& reads)
    : reads_(&reads),
      genomes_(std::move(genomes)),
      model_(profiles_of(model, genomes_)),
      patch_(sharp_patch) {
  for_each_read(reads, [&](auto codes) { whole_.add(codes, 1); });
  for (int step = 0; step < 4; ++step) fit_ = model_.refit(whole_);
}

double Mixture::known_share() const {
  return std::reduce(fit_.shares.begin(), fit_.shares.begin() + std::ssize(genomes_));
}

double Mixture::chance() const { return fit_.noise() + 0.15 / static_cast<double>(reads_->size()); }

template <class Visit>
void Mixture::weigh_reads(double patch, Visit visit) const {
  const std::size_t sources = fit_.shares.size();
  const Index stride = round_up(std::ssize(fit_.shares), column_group);
  const Spectrum typical = whole_.frequencies();
  const Spectrum middle = last_base_logs(typical);
  std::vector<std::int8_t> table(kmer_count * stride);
  // A stranger was learnt from the very reads that it wins, which flatters it.
  std::vector<double> flattery(sources);
  for (std::size_t source = 0; source < sources; ++source) {
    Spectrum frequencies;
    if (source < genomes_.size()) {
      frequencies = model_.seen(source);
    } else {
      const Pool& stranger = strangers_[source - genomes_.size()];
      frequencies = on_both_strands(stranger.counts);
      add_scaled(frequencies, prior_kmers, typical);
      flattery[source] = steps_per_nat * chain_size / (2 * (stranger.kmers + prior_kmers));
    }
    const Spectrum logs = last_base_logs(frequencies);
    for (int code = 0; code < kmer_count; ++code) {
      const double steps = std::clamp(steps_per_nat * (logs[code] - middle[code]), -127.0, 127.0);
      table[code * stride + source] = static_cast<std::int8_t>(steps + std::copysign(0.5, steps));
    }
  }
  std::vector<std::int64_t> sums(stride);
  std::vector<double> chances(sources);
  const GenomeKernels& kernels = GenomeKernels::get();
  for_each_read(*reads_, [&](auto codes) {
    kernels.sum_rows(table.data(), stride, codes, sums.data());
    const auto kmers = static_cast<double>(codes.size());
    const double sharpness = 1 / (steps_per_nat * (1 + kmers / patch));
    for (std::size_t source = 0; source < sources; ++source) {
      chances[source] = sharpness * (static_cast<double>(sums[source]) - kmers * flattery[source]);
    }
    const double best = std::ranges::max(chances);
    for (std::size_t source = 0; source < sources; ++source) {
      // A source with no share must still be able to win its reads back.
      chances[source] = std::max(fit_.shares[source], 0.003) *
                        std::exp(static_cast<float>(std::max(chances[source] - best, -30.0)));
    }
    const double scale = 1 / std::reduce(chances.begin(), chances.end());
    for (double& chance : chances) chance *= scale;
    visit(codes, chances);
  });
}

std::vector<Pool> Mixture::deal(std::size_t first_source, std::size_t count) const {
  std::vector<Pool> pools(count);
  if (count == 0) return pools;
  weigh_reads(patch_, [&](auto codes, const std::vector<double>& chances) {
    for (std::size_t i = 0; i < count; ++i) {
      if (chances[first_source + i] > 0.002) pools[i].add(codes, chances[first_source + i]);
    }
  });
  return pools;
}

std::vector<Pool> Mixture::deal() const { return deal(0, genomes_.size()); }

std::vector<double> Mixture::overlaps() const {
  std::vector<double> parts(fit_.shares.size());
  if (strangers_.empty()) return parts;
  weigh_reads(overlap_patch, [&](auto codes, const std::vector<double>& chances) {
    const double strange = std::reduce(chances.begin() + std::ssize(genomes_), chances.end());
    const double part = static_cast<double>(codes.size()) / whole_.kmers;
    for (std::size_t source = 0; source < parts.size(); ++source) {
      parts[source] += part * chances[source] * (source < genomes_.size() ? strange : 1 - strange);
    }
  });
  return parts;
}

PoolModel::Fit Mixture::fit_by(std::size_t genome, const Pool& pool) const {
  return fit_twice(model_.only(genome), pool);
}

PoolModel::Fit Mixture::fit_by_all(const Pool& pool) const { return fit_twice(model_, pool); }

Pool Mixture::leftovers() const {
  const double mean = dot(whole_.frequencies(), fit_.excess);
  std::vector<double> leanings;
  for_each_read(*reads_, [&](auto codes) {
    double sum = 0;
    for (const std::uint16_t code : codes) sum += fit_.excess[code] - mean;
    leanings.push_back(sum / std::sqrt(static_cast<double>(codes.size() + 1)));
  });
  std::vector<double> ranked = leanings;
  const auto cut = ranked.begin() + std::ssize(ranked) * 85 / 100;
  std::ranges::nth_element(ranked, cut);
  Pool pool;
  std::size_t read = 0;
  for_each_read(*reads_, [&](auto codes) {
    if (leanings[read++] >= *cut) pool.add(codes, 1);
  });
  return pool;
}

void Mixture::add_stranger(Pool pool) {
  fit_.shares.push_back(part_in(pool));
  strangers_.push_back(std::move(pool));
}

void Mixture::drop(std::size_t genome) {
  genomes_.erase(genomes_.begin() + static_cast<Index>(genome));
  fit_.shares.erase(fit_.shares.begin() + static_cast<Index>(genome));
  model_.drop(genome);
}

void Mixture::soften() { patch_ = soft_patch; }

void Mixture::settle(int most_rounds) {
  const double least_pool = std::max(prior_kmers, 0.015 * whole_.kmers);
  const auto is_near = [](double a, double b) { return std::abs(a - b) < 0.001; };
  for (int round = 0; round < most_rounds; ++round) {
    strangers_ = deal(genomes_.size(), strangers_.size());
    std::erase_if(strangers_, [&](const Pool& pool) { return pool.kmers < least_pool; });
    const PoolModel::Fit before = std::exchange(fit_, model_.refit(whole_, strangers_));
    if (round > 1 && std::ranges::equal(before.shares, fit_.shares, is_near)) break;
  }
}

}  // namespace skerry::genome
