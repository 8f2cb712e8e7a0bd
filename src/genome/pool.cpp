#include "genome/pool.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "genome/portable/kmers.hpp"

namespace skerry::genome {
namespace {

/// Errors in a 6-mer. Beyond this, about 25% a base, any genome looks like any other.
constexpr double most_load = 1.6;
/// Reads of any genome have more signal than this, even with errors. Random DNA has none.
constexpr double least_signal = 0.005;

/// How often each 6-mer holds a word that instruments favour or miscount, on either strand:
/// each pair of bases, and each run of one base.
const std::vector<Spectrum>& word_counts() {
  static const auto tables = [] {
    std::vector<Spectrum> all;
    const auto add = [&](std::uint32_t word, int length) {
      const std::uint32_t other = reverse_complement(word, length);
      if (other < word) return;
      Spectrum& counts = all.emplace_back(kmer_count);
      for (std::uint32_t code = 0; code < kmer_count; ++code) {
        for (int place = 0; place + length <= composition_k; ++place) {
          const std::uint32_t found = (code >> (2 * place)) & ((1 << (2 * length)) - 1);
          counts[code] += found == word || found == other;
        }
      }
    };
    for (std::uint32_t pair = 0; pair < 16; ++pair) add(pair, 2);
    for (int length = 3; length <= composition_k; ++length) {
      add(0, length);
      add(0x555 >> (2 * (composition_k - length)), length);
    }
    return all;
  }();
  return tables;
}

/// Least squares on a matrix of cross products whose last column is the target's, with the first
/// `bounded` coefficients at 0 or more, by Murty's pivoting. The last column becomes the
/// coefficients and the residual, and the diagonal becomes that of the inverse.
void solve_bounded(std::vector<std::vector<double>>& products, std::size_t bounded) {
  const std::size_t size = products.size() - 1;
  std::vector<bool> is_in(size);
  const auto pivot = [&](std::size_t k) {
    std::vector<double>& own = products[k];
    const double scale = 1 / std::exchange(own[k], 1);
    for (double& value : own) value *= scale;
    for (std::vector<double>& row : products) {
      if (&row != &own) add_scaled(row, -std::exchange(row[k], 0), own);
    }
    is_in[k] = !is_in[k];
  };
  for (std::size_t k = bounded; k < size; ++k) pivot(k);
  const auto is_right = [&](std::size_t k) {
    return is_in[k] ? products[k][size] >= 0 : products[k][size] <= 0 || products[k][k] < 1e-7;
  };
  for (std::size_t pivots = 0; pivots < 20 * size; ++pivots) {
    std::size_t k = 0;
    while (k < bounded && is_right(k)) ++k;
    if (k == bounded) break;
    pivot(k);
  }
  for (std::size_t k = 0; k < size; ++k) {
    if (!is_in[k]) products[k][k] = 1 / std::max(products[k][k], 1e-7);
    if (k < bounded) products[k][size] = is_in[k] ? std::max(products[k][size], 0.0) : 0;
  }
}

}  // namespace

void Pool::add(std::span<const std::uint16_t> codes, double part) {
  for (const std::uint16_t code : codes) counts[code] += part;
  kmers += part * static_cast<double>(codes.size());
  variance += part * part * static_cast<double>(codes.size());
}

Spectrum Pool::frequencies() const {
  Spectrum values = on_both_strands(counts);
  for (double& value : values) value = (value + 0.01) / (kmers + 0.01 * kmer_count);
  return values;
}

PoolModel::PoolModel(std::vector<Spectrum> profiles)
    : profiles_(std::move(profiles)), noisy_(profiles_), shares_(profiles_.size()) {}

PoolModel PoolModel::only(std::size_t genome) const {
  PoolModel part({profiles_[genome]});
  part.noisy_ = {noisy_[genome]};
  part.applied_ = applied_;
  part.tilt_ = tilt_;
  return part;
}

void PoolModel::drop(std::size_t genome) {
  const auto place = static_cast<Index>(genome);
  profiles_.erase(profiles_.begin() + place);
  noisy_.erase(noisy_.begin() + place);
  shares_.erase(shares_.begin() + place);
}

Spectrum PoolModel::seen(std::size_t genome) const {
  Spectrum values = noisy_[genome];
  for (int code = 0; code < kmer_count; ++code) values[code] *= tilt_[code];
  return values;
}

PoolModel::Fit PoolModel::refit(const Pool& pool, std::span<const Pool> strangers) {
  const std::size_t genomes = noisy_.size();
  Spectrum mixed(kmer_count);
  const double before =
      std::reduce(shares_.begin(), shares_.end()) + 1e-3 * static_cast<double>(genomes);
  for (std::size_t k = 0; k < genomes; ++k)
    add_scaled(mixed, (shares_[k] + 1e-3) / before, noisy_[k]);

  std::vector<Spectrum> columns = noisy_;
  for (const Pool& stranger : strangers) columns.push_back(stranger.frequencies());
  const std::size_t sources = columns.size();
  // The genomes' columns have their errors taken back, so that no rate can be fitted below 0.
  const auto changes = error_changes(mixed);
  for (std::size_t kind = 0; kind < changes.size(); ++kind) {
    for (std::size_t k = 0; k < genomes; ++k)
      add_scaled(columns[k], -applied_[kind], changes[kind]);
    columns.push_back(changes[kind]);
  }
  const std::size_t bounded = columns.size();
  for (Spectrum tilt : word_counts()) {
    const double mean = dot(tilt, mixed);
    for (int code = 0; code < kmer_count; ++code) tilt[code] = (tilt[code] - mean) * mixed[code];
    columns.push_back(std::move(tilt));
  }
  const std::size_t last = columns.size();
  const Spectrum& observed = columns.emplace_back(pool.frequencies());

  // The weights come from smoothed frequencies, so that they do not follow the noise.
  const Spectrum plain = from_pairs(observed);
  Spectrum weights = with_substitution(observed);
  Fit fit{};
  for (int code = 0; code < kmer_count; ++code) {
    weights[code] = 1 / (0.3 * plain[code] + 0.7 * weights[code]);
    fit.signal += (observed[code] - plain[code]) * (observed[code] - plain[code]) * weights[code];
  }
  // Each count is shared by two strands, which halves its variance.
  const auto counting = [&](const Spectrum& frequencies, double variance, double kmers) {
    return dot(frequencies, weights) * variance / (2 * kmers * kmers);
  };
  std::vector products(last + 1, std::vector<double>(last + 1));
  for (std::size_t i = 0; i <= last; ++i) {
    Spectrum weighted = columns[i];
    for (int code = 0; code < kmer_count; ++code) weighted[code] *= weights[code];
    for (std::size_t j = 0; j <= i; ++j)
      products[i][j] = products[j][i] = dot(weighted, columns[j]);
    if (i >= bounded && i < last) products[i][i] += 0.01;
  }
  fit.counting = counting(observed, pool.variance, pool.kmers);
  products[last][last] -= fit.counting;
  for (std::size_t j = genomes; j < sources; ++j) {
    // A stranger's reads are among the pool's, and must not get a share for their common noise.
    const Pool& stranger = strangers[j - genomes];
    const double noise = counting(columns[j], stranger.variance, stranger.kmers);
    const double common = counting(columns[j], pool.kmers, pool.kmers);
    // Its share is held near the part of the reads that it has, the more so if they are few.
    const double part = stranger.kmers / pool.kmers;
    const double hold = 2 * noise + 0.02 * fit.signal;
    products[j][j] += hold - noise;
    products[j][last] = products[last][j] += hold * part - common;
    products[last][last] += hold * part * part;
  }
  solve_bounded(products, bounded);

  fit.signal = std::max(fit.signal - fit.counting, least_signal);
  fit.residual = products[last][last];
  Spectrum expected(kmer_count);
  Spectrum bend(kmer_count);
  for (std::size_t i = 0; i < last; ++i) {
    add_scaled(i < bounded ? expected : bend, products[i][last], columns[i]);
    if (i < sources) fit.shares.push_back(products[i][last]);
    if (i < genomes) fit.leverages.push_back(std::sqrt(products[i][i]));
  }
  std::copy_n(fit.shares.begin(), genomes, shares_.begin());
  const double known = std::reduce(shares_.begin(), shares_.end());
  ErrorLoads loads{};
  for (std::size_t kind = 0; kind < loads.size(); ++kind) {
    loads[kind] = (products[sources + kind][last] + 0.02 * applied_[kind]) / (known + 0.02);
  }
  const double scale = most_load / std::max(std::reduce(loads.begin(), loads.end()), most_load);
  double change = 0;
  for (std::size_t kind = 0; kind < loads.size(); ++kind) {
    change += std::abs((loads[kind] *= scale) - applied_[kind]);
  }
  if (change > 0.05) {
    applied_ = loads;
    for (std::size_t k = 0; k < genomes; ++k) noisy_[k] = with_errors(profiles_[k], loads);
  }
  fit.excess = observed;
  for (int code = 0; code < kmer_count; ++code) {
    tilt_[code] = std::clamp(1 + bend[code] / ((known + 0.02) * mixed[code]), 0.5, 2.0);
    fit.excess[code] = (observed[code] - expected[code] - bend[code]) * weights[code];
  }
  return fit;
}

}  // namespace skerry::genome
