#pragma once

#include "genome/portable/random.hpp"
#include "skerry/genome.hpp"

namespace skerry::genome {

struct Errors {
  /// For each base.
  double rate = 0;
  /// The shares of two kinds of error; substitutions are the rest.
  double insertions = 1.0 / 3;
  double deletions = 1.0 / 3;
  /// The share of insertions that repeat the base before them.
  double repeats = 0;
};

/// Makes `read` a random window of the genome, with errors. A short genome is taken whole.
void draw_read(std::string_view genome, Index length, const Errors& errors, Random& random,
               std::string& read);

/// The 8-mers at random places of a genome.
std::vector<std::uint16_t> draw_slices(std::string_view genome, Index count, Random& random);

/// A Markov chain with its own GC content and habits of 5-mers. One `species` is one chain.
std::string simulate_genome(std::uint64_t seed, Index species, Index strain, Index length);

}  // namespace skerry::genome
