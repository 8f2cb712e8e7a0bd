#pragma once

#include "genome/portable/kmers.hpp"

// From a read's sums over a table of k-mers to its call. It is all in integers, so the call is
// the same on every machine and on either strand.
namespace skerry::genome {

/// Margins are measured on reads of 32, 64, ... 16,384 k-mers.
constexpr int margin_count = 10;
constexpr int least_kmers = 32;
/// A signature's standard deviation over k-mers that share only the genome's pairs of bases.
constexpr int signature_deviation = 24;

SKERRY_PORTABLE inline int highest_bit(uint32_t value) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(value);
#else
  return 31 - __builtin_clz(value);
#endif
}

/// A table has a row for each k-mer. A genome's columns are `planes` base-256 digits, highest
/// first, for each of `scores` scores, and then its signature.
struct TableShape {
  int32_t k;
  int32_t genomes;
  int32_t scores;
  int32_t planes;

  SKERRY_PORTABLE int columns_per_genome() const { return scores * planes + 1; }
  int columns() const { return genomes * columns_per_genome(); }
};

/// The best two of the genomes so far. The first wins a tie.
struct Contest {
  static constexpr int64_t nobody = -(int64_t{1} << 62);
  int64_t score = nobody;
  int64_t runner_up = nobody;
  int64_t signature = 0;
  int32_t genome = 0;

  SKERRY_PORTABLE void offer(int32_t entrant, int64_t its_score, int64_t its_signature) {
    const bool leads = its_score > score;
    const int64_t beaten = leads ? score : its_score;
    runner_up = beaten > runner_up ? beaten : runner_up;
    // Masks, because which genome leads is what a branch predictor cannot know.
    const int64_t change = -static_cast<int64_t>(leads);
    score ^= (score ^ its_score) & change;
    signature ^= (signature ^ its_signature) & change;
    genome ^= (genome ^ entrant) & static_cast<int32_t>(change);
  }
  SKERRY_PORTABLE int64_t margin() const { return score - runner_up; }
};

/// What a confident call must reach.
struct Thresholds {
  /// The lead over the runner-up, at each of the `margin_count` lengths.
  const int64_t* margins;
  /// For each genome, the signature needed from 256 k-mers, beyond what chance gives.
  const int32_t* signature_slopes;

  SKERRY_PORTABLE int64_t margin(uint32_t kmers) const {
    const int level = highest_bit(kmers / least_kmers);
    if (level >= margin_count - 1) {
      return margins[margin_count - 1] / (least_kmers << (margin_count - 1)) * kmers;
    }
    const int64_t rise = margins[level + 1] - margins[level];
    return margins[level] + ((rise * (kmers - (least_kmers << level))) >> (level + 5));
  }

  /// Whether the read has the leader's own habits of 6-mers, as foreign DNA does not.
  SKERRY_PORTABLE bool resembles(const Contest& contest, uint32_t kmers) const {
    constexpr int64_t chance = signature_deviation * 13 / 4;
    const int64_t excess =
        contest.signature - ((int64_t{signature_slopes[contest.genome]} * kmers) >> 8);
    return excess > 0 && (excess >> 30 || excess * excess > chance * chance * kmers);
  }
};

/// Whether too many of a sample of the k-mers are the same. The sample is symmetric about the
/// middle of the read, and code_at(position), its middle 6-mer, is called in ascending order.
template <class CodeAt>
SKERRY_PORTABLE bool is_repetitive(uint32_t kmers, CodeAt code_at) {
  uint32_t half = kmers < 48 ? kmers / 2 : 24;
  if (kmers > 12 * 24) half = kmers < 12 * 128 ? kmers / 12 : 128;
  const uint32_t step = kmers / (2 * half);
  uint32_t seen[128] = {};
  uint32_t repeats = 0;
  const auto look = [&](uint32_t position) {
    const uint32_t code = code_at(position);
    repeats += (seen[code / 32] >> (code % 32)) & 1;
    seen[code / 32] |= 1U << (code % 32);
  };
  for (uint32_t i = 0; i < half; ++i) look(i * step);
  for (uint32_t i = half; i-- > 0;) look(kmers - 1 - i * step);
  return repeats > 4 + half * half / 250;
}

template <class CodeAt>
[[gnu::always_inline]] SKERRY_PORTABLE inline bool is_confident(const Contest& contest,
                                                                const Thresholds& thresholds,
                                                                uint32_t kmers, CodeAt code_at) {
  return kmers >= least_kmers && contest.margin() > thresholds.margin(kmers) &&
         thresholds.resembles(contest, kmers) && !is_repetitive(kmers, code_at);
}

}  // namespace skerry::genome
