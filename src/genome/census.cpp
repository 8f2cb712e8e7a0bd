#include <algorithm>
#include <numeric>
#include <utility>

#include "core/ranks.hpp"
#include "genome/model.hpp"
#include "genome/portable/kmers.hpp"
#include "genome/portable/random.hpp"
#include "genome/shares.hpp"

namespace skerry::genome {
namespace {

constexpr Index most_kept_bytes = 12000000;
constexpr std::size_t longest_kept = 200000;

Index cost_of(std::string_view bases) { return std::ssize(bases) + 128; }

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

/// The genomes that won 1% or more of the sample, each followed by its twins. No fit could divide a
/// share among those, so they win together.
std::vector<std::vector<int>> contenders_in(const Model& model, const std::vector<Index>& kmers) {
  constexpr std::size_t most_leaders = 300;
  const Index total = std::reduce(kmers.begin(), kmers.end());
  std::vector<int> ranked(kmers.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::stable_sort(ranked, std::greater(), [&](int genome) { return kmers[genome]; });
  ranked.resize(std::min(ranked.size(), most_leaders));
  std::vector<bool> is_taken(kmers.size());
  std::vector<std::vector<int>> sets;
  for (const int leader : ranked) {
    if (is_taken[leader] || kmers[leader] == 0) continue;
    std::vector<int> set = twins_of(model, leader);
    std::erase_if(set, [&](int genome) { return is_taken[genome]; });
    set.insert(set.begin(), leader);
    Index won = 0;
    for (const int genome : set) {
      is_taken[genome] = true;
      won += kmers[genome];
    }
    if (100 * won >= total) sets.push_back(std::move(set));
  }
  return sets;
}

}  // namespace

Census::Census(const Model& model, std::uint64_t seed)
    : model_(&model), seed_(seed), kmers_by_genome_(model.labels.size()) {
  check_model(model);
}

void Census::add(std::string_view bases, const Call& call) {
  const Index place = reads_++;
  if (call.genome < 0) return;
  kmers_by_genome_.at(call.genome) += call.kmers;
  Random random(seed_, Random::sampling, place);
  // A contig is kept in pieces, so that one draw does not decide on all of it.
  for (std::size_t first = 0; first < bases.size(); first += longest_kept) {
    keep(random.next(), place, bases.substr(first, longest_kept));
  }
}

/// What stays does not depend on the order in which reads come.
void Census::keep(std::uint64_t ticket, Index place, std::string_view bases) {
  if (ticket > last_ticket_ || !KmerCursor(bases.data(), bases.size(), composition_k).advance()) {
    return;
  }
  kept_.push_back({ticket, place, std::string(bases)});
  kept_bytes_ += cost_of(bases);
  while (kept_bytes_ > most_kept_bytes) thin_to(last_ticket_ - last_ticket_ / 4);
}

void Census::thin_to(std::uint64_t last_ticket) {
  last_ticket_ = last_ticket;
  std::erase_if(kept_, [&](const Kept& read) { return read.ticket > last_ticket_; });
  kept_bytes_ = 0;
  for (const Kept& read : kept_) kept_bytes_ += cost_of(read.bases);
}

void Census::gather(const Execution& execution) {
  Ranks& ranks = Ranks::of(execution);
  std::vector<double> kmers(kmers_by_genome_.begin(), kmers_by_genome_.end());
  ranks.sum(kmers);
  kmers_by_genome_.assign(kmers.begin(), kmers.end());
  // No rank may offer a read that another would have let go.
  thin_to(std::ranges::min(ranks.gather<std::uint64_t>({&last_ticket_, 1}, true))[0]);

  struct Label {
    std::uint64_t ticket;
    Index place;
    std::size_t size;
  };
  // One rank at a time, so that the first holds little more than its own part.
  for (int from = 1; from < ranks.size(); ++from) {
    std::vector<Label> labels;
    std::string bases;
    for (std::size_t i = 0; from == ranks.rank() && i < kept_.size(); ++i) {
      labels.push_back({kept_[i].ticket, kept_[i].place, kept_[i].bases.size()});
      bases += kept_[i].bases;
    }
    const auto all_labels = ranks.gather<Label>(labels);
    const auto all_bases = ranks.gather<char>(bases);
    if (!ranks.leads()) continue;
    const char* next = all_bases[from].data();
    for (const Label& label : all_labels[from]) {
      keep(label.ticket, label.place, {std::exchange(next, next + label.size), label.size});
    }
  }
  std::ranges::stable_sort(kept_, {}, &Kept::place);
}

Index Census::kmers() const {
  return std::reduce(kmers_by_genome_.begin(), kmers_by_genome_.end());
}

Identification Census::identify() const {
  if (kept_.empty()) return {};
  Reads reads;
  double kept_bases = 0;
  for (const Kept& read : kept_) {
    for (const std::string_view piece : between_repeats(read.bases)) reads.push_back(piece);
    kept_bases += static_cast<double>(read.bases.size());
  }
  std::vector<std::vector<int>> contenders = contenders_in(*model_, kmers_by_genome_);
  if (contenders.empty() || reads.empty()) return {};
  std::vector<int> leaders(contenders.size());
  std::ranges::transform(contenders, leaders.begin(), [](const auto& set) { return set[0]; });
  std::ranges::sort(leaders);

  Identification result = find_shares(Mixture(*model_, std::move(leaders), reads));
  std::erase_if(contenders, [](const auto& set) { return set.size() == 1; });
  result.twins = std::move(contenders);
  const double outside_repeats = bases_in(reads) / kept_bases;
  for (auto& species : result.species) {
    species.share *= outside_repeats;
    species.least_share *= outside_repeats;
  }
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
