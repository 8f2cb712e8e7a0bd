#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "genome/shares.hpp"

namespace skerry::genome {
namespace {

/// A sample whose species are all in the model leaves less than this unexplained.
constexpr double most_joint_misfit = 0.01;

/// Expectation-maximisation of a mixture of the genomes, which are fixed, and one more Markov
/// chain, which is learnt from the reads. Returns the genomes' shares.
std::vector<double> share_with_unknown(const std::vector<Spectrum>& profiles,
                                       std::vector<double> shares, const Reads& reads,
                                       const Pool& whole) {
  const std::size_t genomes = profiles.size();
  const std::size_t count = std::min<std::size_t>(reads.size(), 30000);
  const auto read_at = [&](std::size_t i) { return reads[i * reads.size() / count]; };
  std::vector<std::vector<double>> likelihoods(count, std::vector<double>(genomes + 1));
  Spectrum unknown = whole.counts;
  for (std::size_t genome = 0; genome < genomes; ++genome) {
    const Spectrum logs = log_likelihoods(profiles[genome]);
    for (std::size_t i = 0; i < count; ++i) likelihoods[i][genome] = sum_along(read_at(i), logs);
    shares[genome] *= 0.6;
    for (int code = 0; code < kmer_count; ++code) {
      unknown[code] -= shares[genome] * whole.kmers * profiles[genome][code];
    }
  }
  shares.push_back(0.4);
  for (int round = 0; round < 30; ++round) {
    for (double& kmers : unknown) kmers = std::max(kmers, 0.0) + 1;
    const Spectrum logs = log_likelihoods(std::exchange(unknown, Spectrum(kmer_count)));
    std::vector<double> bases(genomes + 1);
    std::vector<double> odds(genomes + 1);
    for (std::size_t i = 0; i < count; ++i) {
      likelihoods[i].back() = sum_along(read_at(i), logs);
      const double best = std::ranges::max(likelihoods[i]);
      for (std::size_t j = 0; j <= genomes; ++j) {
        odds[j] = (shares[j] + 1e-9) * std::exp(likelihoods[i][j] - best);
      }
      const double total = std::reduce(odds.begin(), odds.end());
      const auto length = static_cast<double>(read_at(i).size());
      for (std::size_t j = 0; j <= genomes; ++j) bases[j] += length * odds[j] / total;
      if (odds.back() > 0.01 * total) add_kmers(read_at(i), unknown, odds.back() / total);
    }
    const double total = std::reduce(bases.begin(), bases.end());
    for (std::size_t j = 0; j <= genomes; ++j) shares[j] = bases[j] / total;
  }
  shares.pop_back();
  return shares;
}

}  // namespace

Identification unmix(const Model& model, std::vector<int> candidates, const Reads& reads) {
  const Pool whole = pool_of(reads);
  std::vector<Spectrum> profiles;
  profiles.reserve(candidates.size());
  for (const int genome : candidates) profiles.push_back(profile_of(model, genome));
  PoolModel::Fit fit;
  while (true) {
    fit = PoolModel(profiles).fit(whole);
    const Index least = std::ranges::min_element(fit.shares) - fit.shares.begin();
    if (candidates.size() == 1 || fit.shares[least] >= least_share + 2 * fit.noise) break;
    candidates.erase(candidates.begin() + least);
    profiles.erase(profiles.begin() + least);
  }
  if (!fits(fit, HUGE_VAL)) return {.species = {}, .rough = true};
  const double total = std::reduce(fit.shares.begin(), fit.shares.end());
  for (double& share : fit.shares) share = candidates.size() == 1 ? 1 : share / total;
  const bool is_all_known = fits(fit, most_joint_misfit + 2 * fit.noise);
  const std::vector<double> shares =
      is_all_known ? fit.shares : share_with_unknown(profiles, fit.shares, reads, whole);
  // An absent species lends a share to the genomes most like it, so a small one proves nothing.
  const double unknown = 1 - std::transform_reduce(shares.begin(), shares.end(), fit.shares.begin(),
                                                   0.0, std::plus(), std::ranges::min);
  const double doubt =
      is_all_known ? 0.8 * std::sqrt(std::max(fit.misfit, 0.0)) : 0.3 * (unknown + 0.07);
  std::vector<Species> found;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const double share = std::min(shares[i], fit.shares[i]);
    if (share >= least_share + doubt) found.push_back({candidates[i], share, fit.misfit});
  }
  const bool rough = !is_all_known || found.size() < candidates.size();
  return {.species = std::move(found), .rough = rough};
}

}  // namespace skerry::genome
