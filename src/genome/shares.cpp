#include "genome/shares.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace skerry::genome {
namespace {

/// A smaller share is not reported.
constexpr double least_share = 0.03;
/// Another strain leaves less than this unexplained, and another species more.
constexpr double most_misfit = 0.1;
/// What a strain usually leaves. An instrument's quirks can leave several times as much.
constexpr double strain_misfit = 0.006;
/// A smaller false claim is not worth a stranger of its own.
constexpr double least_split = 0.05;
/// With more doubt than this, shares were often over five points off, so they are withheld.
constexpr double most_doubt = 0.04;
constexpr int most_strangers = 6;

/// The reads that a genome is dealt, held against it.
struct Claim {
  double share = 0;
  Pool pool;
  double misfit = HUGE_VAL;
  double noise = HUGE_VAL;

  /// Whether there are enough reads to tell.
  bool is_clear() const { return noise < most_misfit / 2; }
  /// What is left if all the misfit is due to an absent species, as close as a species can be.
  /// A part f of those reads gives f^2 of that species' misfit.
  double sure_part() const {
    return 1 - std::sqrt(std::clamp((misfit + noise) / most_misfit, 0.0, 1.0));
  }
  /// The best part of another species fits better than the whole, so a part must fit well.
  bool holds() const {
    const double rest = std::clamp(1 - share, 0.0, 1.0);
    return is_clear() && misfit + rest * noise < most_misfit * std::max(1 - 0.4 * rest, 0.8);
  }
};

std::vector<Claim> claims_in(const Mixture& mixture) {
  std::vector<Claim> claims;
  for (Pool& pool : mixture.deal()) {
    const std::size_t genome = claims.size();
    Claim& claim = claims.emplace_back(Claim{mixture.fit().shares[genome], std::move(pool)});
    if (claim.share < least_share / 3 || claim.pool.kmers == 0) continue;
    const PoolModel::Fit fit = mixture.fit_by(genome, claim.pool);
    claim.misfit = fit.misfit();
    claim.noise = fit.noise();
  }
  return claims;
}

/// A stranger that the genomes explain is only a strain of theirs, or their noisier reads.
bool has_false_stranger(const Mixture& mixture) {
  const std::vector<double> overlaps = mixture.overlaps();
  for (std::size_t i = 0; i < mixture.strangers().size(); ++i) {
    const Pool& stranger = mixture.strangers()[i];
    // Short reads are partly dealt by chance, and what chance picked then looks foreign.
    const double by_chance = overlaps[mixture.genomes().size() + i] / mixture.part_in(stranger);
    if (mixture.fit_by_all(stranger).misfit() < most_misfit * (1 + 2 * by_chance)) return true;
  }
  return false;
}

/// Whether a further stranger earns its place.
bool is_better(const Mixture& trial, const Mixture& before) {
  const double misfit = trial.fit().misfit() + trial.chance();
  // Every strain has islands and plasmids of its own, so a small stranger must explain more.
  const double least_gain = before.known_share() - trial.known_share() < 0.07 ? 0.002 : 0.001;
  if (before.fit().misfit() < misfit + least_gain) return false;
  // Taking any reads from the genomes takes the instrument's quirks with them, and proves nothing.
  const double kept = trial.known_share() / std::max(before.known_share(), least_share);
  const double earlier = before.fit().misfit();
  const double allowed = std::max(0.7 * earlier, std::min(earlier, strain_misfit));
  return misfit < std::max(allowed * kept * kept, 0.2 * earlier);
}

/// Whether a large claim fits worse than a strain would. The rest of a sample can dilute that.
bool is_tainted(const Claim& claim) {
  return claim.share > 0.15 && claim.misfit > 0.01 + 2 * claim.noise;
}

/// Whether the trial takes most of the misfit out of a tainted claim.
bool cleans_a_claim(const Mixture& trial, const std::vector<Claim>& claims) {
  if (std::ranges::none_of(claims, is_tainted)) return false;
  const std::vector<Claim> after = claims_in(trial);
  for (std::size_t i = 0; i < claims.size(); ++i) {
    const bool is_cleaner = after[i].misfit + after[i].noise < 0.4 * claims[i].misfit;
    if (is_tainted(claims[i]) && is_cleaner && after[i].share < claims[i].share - 0.04) return true;
  }
  return false;
}

/// Adds strangers while they explain more of the sample, or may free a genome of foreign reads.
void add_strangers(Mixture& mixture) {
  std::vector<bool> was_split(mixture.genomes().size());
  // One stranger can hide another, so a trial that gains nothing is followed by one more.
  Mixture trial = mixture;
  for (int count = 0, failures = 0; count < most_strangers && failures < 2; ++count) {
    const std::vector<Claim> claims = claims_in(mixture);
    std::optional<std::size_t> split;
    for (std::size_t i = 0; count > 0 && i < claims.size(); ++i) {
      const Claim& claim = claims[i];
      if (was_split[i] || claim.share < least_split || !claim.is_clear() || claim.holds()) continue;
      if (!split || claim.share > claims[*split].share) split = i;
    }
    const bool is_explained = mixture.fit().misfit() < mixture.chance() + 0.001;
    if (!split && is_explained && std::ranges::none_of(claims, is_tainted)) return;
    if (split) {
      was_split[*split] = true;
      trial = mixture;
    }
    trial.add_stranger(split ? claims[*split].pool : trial.leftovers());
    trial.settle(30);
    if (has_false_stranger(trial)) {
      if (!split) return;
      trial = mixture;
    } else if (split || is_better(trial, mixture) || cleans_a_claim(trial, claims)) {
      mixture = trial;
      failures = 0;
    } else {
      ++failures;
    }
  }
}

/// Of the claims that are large enough to matter and do not hold, the least likely.
std::optional<std::size_t> weakest_of(const std::vector<Claim>& claims) {
  const auto weakness = [](const Claim& claim) {
    return (std::max(claim.misfit, 0.0) + claim.noise + 0.02) / claim.share;
  };
  std::optional<std::size_t> weakest;
  for (std::size_t i = 0; i < claims.size(); ++i) {
    if (claims[i].share < least_share || claims[i].holds()) continue;
    if (!weakest || weakness(claims[i]) > weakness(claims[*weakest])) weakest = i;
  }
  return weakest;
}

/// Drops the genomes whose claims do not hold, and returns the claims of the others.
/// Sets `rough` if one of them was large.
std::vector<Claim> drop_impostors(Mixture& mixture, bool& rough) {
  std::vector<Claim> claims = claims_in(mixture);
  while (const auto weakest = weakest_of(claims)) {
    Claim& claim = claims[*weakest];
    rough = rough || claim.share > least_split;
    if (claims.size() == 1) return {};
    mixture.drop(*weakest);
    Mixture trial = mixture;
    trial.add_stranger(std::move(claim.pool));
    trial.settle(6);
    mixture.settle(6);
    if (is_better(trial, mixture) && !has_false_stranger(trial)) mixture = std::move(trial);
    claims = claims_in(mixture);
  }
  // Small false claims have stayed until now, to keep islands out of the others' pools.
  for (std::size_t i = claims.size(); i-- > 0;) {
    if (claims[i].holds()) continue;
    mixture.drop(i);
    claims.erase(claims.begin() + static_cast<Index>(i));
  }
  return claims;
}

/// Settles on softer dealing, unless that starts to lose a stranger or to swell one.
void polish(Mixture& mixture) {
  mixture.settle(3);
  Mixture softer = mixture;
  softer.soften();
  softer.settle(10);
  if (softer.fit().misfit() < mixture.fit().misfit() + 0.001 && !has_false_stranger(softer)) {
    mixture = std::move(softer);
  }
}

/// The part of a genome's pool that its misfit implies, if it comes from a closely related
/// stranger.
double impurity(const Mixture& mixture, std::size_t genome, const Claim& claim) {
  double nearest = HUGE_VAL;
  for (const Pool& stranger : mixture.strangers()) {
    nearest = std::min(nearest, mixture.fit_by(genome, stranger).misfit());
  }
  if (nearest > 0.5) return 0;
  const double excess = std::max(claim.misfit - claim.noise - strain_misfit, 0.0);
  return std::sqrt(excess / std::max(nearest, most_misfit));
}

}  // namespace

Identification find_shares(Mixture mixture) {
  Identification result;
  add_strangers(mixture);
  const std::vector<Claim> claims = drop_impostors(mixture, result.rough);
  if (claims.empty()) return result;
  polish(mixture);

  const PoolModel::Fit& fit = mixture.fit();
  const std::vector<double> overlaps = mixture.overlaps();
  const double total = std::max(std::reduce(fit.shares.begin(), fit.shares.end()), least_share);
  for (std::size_t i = 0; i < claims.size(); ++i) {
    const int genome = mixture.genomes()[i];
    const double share = fit.shares[i] / total;
    if (std::max(share, claims[i].share) < least_share) continue;
    // What the fit leaves over could move a share this far, if the strangers have as much to lend.
    const double strange = 1 - mixture.known_share() / total;
    const double loan =
        std::min(fit.leverages[i] * std::sqrt(std::max(fit.residual, 0.0)), strange);
    // A genome that fits only loosely may hold nothing but the strays of a stranger.
    const double strays =
        std::min(2 * std::max(claims[i].misfit - claims[i].noise - 0.02, 0.0), strange);
    const double drift = std::abs(share - claims[i].share);
    const double doubt =
        overlaps[i] + 0.15 * loan + 0.5 * drift + 0.3 * share * impurity(mixture, i, claims[i]);
    if (share < least_share + 2 * overlaps[i] + 0.5 * loan + drift + strays) {
      result.rough = true;
    } else if (doubt < most_doubt) {
      result.species.push_back({genome, share, claims[i].misfit, share * claims[i].sure_part()});
    } else {
      result.rough = true;
      result.undetermined.push_back(
          {genome, std::max(share - 3 * doubt, least_share), std::min(share + 3 * doubt, 1.0)});
    }
  }
  return result;
}

}  // namespace skerry::genome
