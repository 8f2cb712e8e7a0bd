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
  Reads reads;
  double kept_bases = 0;
  for (const Kept& read : kept_) {
    for (const std::string_view piece : between_repeats(read.bases)) reads.push_back(piece);
    kept_bases += static_cast<double>(read.bases.size());
  }
  const Index total = std::reduce(kmers_by_genome_.begin(), kmers_by_genome_.end());
  // A genome that wins under 1% of the sample is not in the running.
  std::vector<int> candidates;
  for (int genome = 0; genome < std::ssize(kmers_by_genome_); ++genome) {
    if (100 * kmers_by_genome_[genome] >= total) candidates.push_back(genome);
  }
  if (candidates.empty() || reads.empty()) return {};

  Identification result = find_shares(Mixture(*model_, std::move(candidates), reads));
  const double outside_repeats = bases_in(reads) / kept_bases;
  for (auto& species : result.species) species.share *= outside_repeats;
  for (auto& range : result.undetermined) {
    range.least *= outside_repeats;
    range.most *= outside_repeats;
  }
  std::ranges::stable_sort(result.species, std::greater(), &Identification::Species::share);
  for (const auto& species : result.species) result.unknown_share -= species.share;
  result.unknown_share = std::max(result.unknown_share, 0.0);
  return result;
}

}  // namespace skerry::genome
