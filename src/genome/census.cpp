#include <algorithm>
#include <numeric>

#include "genome/model.hpp"
#include "genome/portable/kmers.hpp"
#include "genome/portable/random.hpp"
#include "genome/shares.hpp"

namespace skerry::genome {
namespace {

constexpr Index most_kept_bytes = 12000000;
constexpr std::size_t longest_kept = 200000;
/// Short reads are sorted too poorly to be judged genome by genome.
constexpr double least_long_read = 800;
/// Reads that fit their genome better than this are not a relative's.
constexpr double least_stray_misfit = 0.03;

/// The read without its long tandem repeats, such as the run of G that a dark cluster gives.
/// They belong to no species, and would bend the fit.
Reads between_repeats(std::string_view read) {
  // This period takes in the units of 1, 2, 3, 4 and 6 bases.
  constexpr std::size_t period = 12;
  constexpr std::size_t least_repeat = 30;
  Reads pieces;
  const auto keep = [&](std::size_t first, std::size_t end) {
    if (end <= first) return;
    const std::string_view piece = read.substr(first, end - first);
    if (KmerCursor(piece.data(), piece.size(), composition_k).advance()) pieces.push_back(piece);
  };
  std::size_t first = 0;
  std::size_t repeat = period;
  for (std::size_t i = period; i < read.size(); ++i) {
    repeat = read[i] == read[i - period] ? repeat + 1 : period;
    if (repeat < least_repeat) continue;
    keep(first, i + 1 - repeat);
    first = i + 1;
  }
  keep(first, read.size());
  return pieces;
}

double bases_in(const Reads& reads) {
  return std::transform_reduce(reads.begin(), reads.end(), 0.0, std::plus(),
                               [](auto read) { return static_cast<double>(read.size()); });
}

}  // namespace

Census::Census(const Model& model, std::uint64_t seed)
    : model_(&model), seed_(seed), kmers_by_genome_(model.labels.size()) {
  check_model(model);
}

void Census::add(std::string_view bases, const Call& call) {
  if (call.genome < 0) return;
  kmers_by_genome_.at(call.genome) += call.kmers;
  const auto cost = [](const Kept& read) { return std::ssize(read.bases) + 128; };
  // A contig is kept in pieces, so that one draw does not decide on all of it.
  for (std::size_t first = 0; first < bases.size(); first += longest_kept) {
    const std::uint64_t ticket = Random(seed_, Random::sampling, reads_++).next();
    if (ticket > last_ticket_) continue;
    const std::string_view piece = bases.substr(first, longest_kept);
    if (!KmerCursor(piece.data(), piece.size(), composition_k).advance()) continue;
    kept_.push_back({ticket, call.genome, std::string(piece)});
    kept_bytes_ += cost(kept_.back());
    while (kept_bytes_ > most_kept_bytes) {
      last_ticket_ -= last_ticket_ / 4;
      std::erase_if(kept_, [&](const Kept& read) { return read.ticket > last_ticket_; });
      kept_bytes_ = std::transform_reduce(kept_.begin(), kept_.end(), Index{0}, std::plus(), cost);
    }
  }
}

Identification Census::identify() const {
  if (kept_.empty()) return {};
  const auto total =
      static_cast<double>(std::reduce(kmers_by_genome_.begin(), kmers_by_genome_.end()));
  std::vector<Reads> bins(kmers_by_genome_.size());
  std::vector<double> kept_bases(bins.size());
  double long_bases = 0;
  Reads all;
  for (const Kept& read : kept_) {
    for (const std::string_view piece : between_repeats(read.bases)) {
      bins[read.genome].push_back(piece);
      all.push_back(piece);
    }
    const auto length = static_cast<double>(read.bases.size());
    kept_bases[read.genome] += length;
    if (length >= least_long_read) long_bases += length;
  }
  std::vector<int> candidates;
  std::vector<double> shares(bins.size());
  for (int genome = 0; genome < std::ssize(bins); ++genome) {
    if (bins[genome].empty()) continue;
    shares[genome] = static_cast<double>(kmers_by_genome_[genome]) / total *
                     bases_in(bins[genome]) / kept_bases[genome];
    if (shares[genome] >= least_share / 2) candidates.push_back(genome);
  }
  if (candidates.empty()) return {};

  Identification result;
  const double all_bases = std::reduce(kept_bases.begin(), kept_bases.end());
  if (2 * long_bases < all_bases) {
    result = unmix(*model_, candidates, all);
    for (Species& species : result.species) species.share *= bases_in(all) / all_bases;
  } else {
    std::ranges::stable_sort(candidates, std::greater(), [&](int i) { return shares[i]; });
    for (const int genome : candidates) {
      const Spectrum profile = profile_of(*model_, genome);
      const Species species = own_share(genome, profile, bins[genome], shares[genome]);
      if (species.share < least_share) continue;
      const auto lender = std::ranges::find_if(result.species, [&](const Species& other) {
        return species.misfit > least_stray_misfit &&
               are_strays(profile, bins[genome], profile_of(*model_, other.genome),
                          bins[other.genome]);
      });
      // Strays that cannot be traced are still few beside their lender, and fit only loosely.
      const bool is_doubtful = 7 * species.share < shares[candidates.front()] &&
                               species.misfit > 1.5 * least_stray_misfit;
      if (lender != result.species.end()) {
        lender->share += species.share;
      } else if (!is_doubtful) {
        result.species.push_back(species);
      }
    }
  }
  std::ranges::stable_sort(result.species, std::greater(), &Species::share);
  for (const Species& species : result.species) result.unknown_share -= species.share;
  result.unknown_share = std::max(result.unknown_share, 0.0);
  return result;
}

}  // namespace skerry::genome
