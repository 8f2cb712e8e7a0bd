#include "genome/pool.hpp"

#include <cmath>
#include <numeric>

#include "genome/portable/kmers.hpp"

namespace skerry::genome {
namespace {

double dot(const Spectrum& a, const Spectrum& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

/// Takes the basis out of `values`, and returns how much of each vector there was.
std::vector<double> project_out(const std::vector<Spectrum>& basis, Spectrum& values) {
  std::vector<double> amounts;
  for (const Spectrum& unit : basis) {
    const double amount = amounts.emplace_back(dot(unit, values));
    for (int code = 0; code < kmer_count; ++code) values[code] -= amount * unit[code];
  }
  return amounts;
}

}  // namespace

Pool pool_of(const Reads& reads) {
  Pool pool;
  for (const std::string_view read : reads) pool.add(read);
  return pool;
}

double sum_along(std::string_view read, const Spectrum& values) {
  double sum = 0;
  for (KmerCursor cursor(read.data(), read.size(), composition_k); cursor.advance();) {
    sum += values[cursor.code()];
  }
  return sum;
}

Pool Pool::without(const Pool& part) const {
  Pool rest = {counts, kmers - part.kmers};
  for (int code = 0; code < kmer_count; ++code) rest.counts[code] -= part.counts[code];
  return rest;
}

PoolModel::PoolModel(const std::vector<Spectrum>& profiles)
    : genomes_(static_cast<int>(profiles.size())), weights_(kmer_count) {
  Spectrum mixed(kmer_count);
  for (const Spectrum& profile : profiles) {
    for (int code = 0; code < kmer_count; ++code) mixed[code] += profile[code] / genomes_;
  }
  Spectrum typical = with_substitution(mixed);
  for (int code = 0; code < kmer_count; ++code) {
    typical[code] = 0.6 * mixed[code] + 0.4 * typical[code];
    weights_[code] = 1 / std::sqrt(typical[code]);
  }
  for (int genome = 0; genome < genomes_; ++genome) add_direction(profiles[genome], genome);
  const Spectrum changed = with_substitution(mixed);
  for (const Spectrum& direction :
       {changed, with_substitution(changed), with_insertion(mixed, false),
        with_insertion(mixed, true), with_deletion(mixed)}) {
    if (genomes_ == 1) add_direction(direction, -1);
  }
  // Every 6-mer alike, but for the pairs of bases: what an absent species mostly adds.
  if (genomes_ > 1) add_direction(from_pairs(mixed), -1);
  // Makes a word, on either strand, more or less common.
  const auto add_tilt = [&](std::uint32_t word, int length) {
    const std::uint32_t other = reverse_complement(word, length);
    if (other < word) return;
    Spectrum tilt(kmer_count);
    for (std::uint32_t code = 0; code < kmer_count; ++code) {
      for (int place = 0; place + length <= composition_k; ++place) {
        const std::uint32_t found = (code >> (2 * place)) & ((1 << (2 * length)) - 1);
        tilt[code] += found == word || found == other;
      }
    }
    const double mean = dot(tilt, typical);
    for (int code = 0; code < kmer_count; ++code) tilt[code] = (tilt[code] - mean) * typical[code];
    add_direction(tilt, -1);
  };
  for (std::uint32_t pair = 0; pair < 16; ++pair) add_tilt(pair, 2);
  // Long-read instruments miscount runs of one base.
  for (int length = 3; length <= composition_k; ++length) {
    add_tilt(0, length);
    add_tilt(0x555 >> (2 * (composition_k - length)), length);
  }
}

void PoolModel::add_direction(Spectrum direction, int genome) {
  for (int code = 0; code < kmer_count; ++code) direction[code] *= weights_[code];
  std::vector<double> column = project_out(basis_, direction);
  const double length = std::sqrt(dot(direction, direction));
  if (length < 1e-6) return;
  for (double& value : direction) value /= length;
  column.push_back(length);
  basis_.push_back(std::move(direction));
  triangle_.push_back(std::move(column));
  owners_.push_back(genome);
}

PoolModel::Fit PoolModel::fit(const Pool& pool) const {
  Spectrum residual = pool.counts;
  for (double& count : residual) count /= pool.kmers;
  const Spectrum plain = from_pairs(residual);
  double signal = 0;
  double counting = 0;
  for (int code = 0; code < kmer_count; ++code) {
    const double weight = weights_[code];
    signal += (residual[code] - plain[code]) * (residual[code] - plain[code]) * weight * weight;
    // Each count is shared by two strands, which halves its variance.
    counting += residual[code] * weight * weight / (2 * pool.kmers);
    residual[code] *= weight;
  }
  std::vector<double> amounts = project_out(basis_, residual);
  std::vector<double> shares(genomes_);
  for (std::size_t i = amounts.size(); i-- > 0;) {
    const double amount = amounts[i] / triangle_[i][i];
    for (std::size_t j = 0; j < i; ++j) amounts[j] -= amount * triangle_[i][j];
    if (owners_[i] >= 0) shares[owners_[i]] += amount;
  }
  signal = std::max(signal - counting, 1e-9);
  const double misfit = (dot(residual, residual) - counting) / signal;
  for (int code = 0; code < kmer_count; ++code) residual[code] *= weights_[code];
  // A chi-squared of 2,080 terms varies by 3%, and by 5% since neighbouring 6-mers overlap.
  return {misfit, 0.05 * counting / signal, counting, std::move(shares), std::move(residual)};
}

}  // namespace skerry::genome
