#pragma once

#include <span>

#include "core/memory.hpp"
#include "genome/portable/calling.hpp"
#include "skerry/genome.hpp"

namespace skerry::genome {

/// A Table as a kernel sees it.
struct TableView {
  TableShape shape;
  double unit;
  Index stride;
  const std::int8_t* rows;
  Thresholds thresholds;

  /// From the sums of a read's rows.
  SKERRY_PORTABLE Contest hold_contest(const std::int64_t* sums) const {
    Contest contest;
    if (shape.columns_per_genome() == 2) {
      for (int genome = 0; genome < shape.genomes; ++genome, sums += 2) {
        contest.offer(genome, sums[0], sums[1]);
      }
      return contest;
    }
    for (int genome = 0; genome < shape.genomes; ++genome) {
      std::int64_t best = Contest::nobody;
      for (int neuron = 0; neuron < shape.scores; ++neuron) {
        std::int64_t score = 0;
        for (int plane = 0; plane < shape.planes; ++plane) score = 256 * score + *sums++;
        best = score > best ? score : best;
      }
      contest.offer(genome, best, *sums++);
    }
    return contest;
  }

  /// `unit` is a power of two, so no device rounds differently.
  template <class CodeAt>
  [[gnu::always_inline]] SKERRY_PORTABLE Call call(const Contest& contest, Index kmers,
                                                   CodeAt code_at) const {
    if (kmers == 0) return {};
    return {.genome = contest.genome,
            .confident = is_confident(contest, thresholds, kmers, code_at),
            .kmers = kmers,
            .score = unit * static_cast<double>(contest.score),
            .margin = shape.genomes > 1 ? unit * static_cast<double>(contest.margin()) : 0};
  }
  template <class CodeAt>
  SKERRY_PORTABLE Call call(const std::int64_t* sums, Index kmers, CodeAt code_at) const {
    return call(hold_contest(sums), kmers, code_at);
  }
};

/// The search on a GPU, in whose memory all the arguments lie.
class SearchKernels {
 public:
  static constexpr char symbol[] = "genome_search";

  /// Read i is bases[bounds[i] .. bounds[i + 1]), and they have `size` bases in all.
  /// `sums` has table.stride + 1 zeros for each read.
  virtual void classify(const TableView& table, const char* bases, Index size,
                        std::span<const std::size_t> bounds, std::int64_t* sums,
                        Call* calls) const = 0;

 protected:
  ~SearchKernels() = default;
};

}  // namespace skerry::genome
