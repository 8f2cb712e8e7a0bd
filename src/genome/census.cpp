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
  const auto share_of = [&](int genome) {
    return static_cast<double>(kmers_by_genome_[genome]) / total;
  };
  std::vector<Reads> bins(kmers_by_genome_.size());
  Reads all;
  double long_bases = 0;
  double all_bases = 0;
  for (const Kept& read : kept_) {
    bins[read.genome].push_back(read.bases);
    all.push_back(read.bases);
    const auto length = static_cast<double>(read.bases.size());
    all_bases += length;
    if (length >= least_long_read) long_bases += length;
  }
  std::vector<int> candidates;
  for (int genome = 0; genome < std::ssize(bins); ++genome) {
    if (share_of(genome) >= least_share / 2 && !bins[genome].empty()) candidates.push_back(genome);
  }
  if (candidates.empty()) return {};

  Identification result;
  if (2 * long_bases < all_bases) {
    result.species = unmix(*model_, candidates, all);
  } else {
    for (const int genome : candidates) {
      const Species species =
          own_share(genome, profile_of(*model_, genome), bins[genome], share_of(genome));
      if (species.share >= least_share) result.species.push_back(species);
    }
  }
  std::ranges::stable_sort(result.species, std::greater(), &Species::share);
  for (const Species& species : result.species) result.unknown_share -= species.share;
  result.unknown_share = std::max(result.unknown_share, 0.0);
  return result;
}

}  // namespace skerry::genome
