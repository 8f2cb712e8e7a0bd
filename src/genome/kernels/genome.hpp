#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "genome/kernels/search.hpp"
#include "genome/portable/ring.hpp"
#include "skerry/array.hpp"

namespace skerry::genome {

/// The neurons in one block of a ring.
constexpr int ring_lanes = 16;
/// A row of a table is a multiple of this many columns.
constexpr int column_group = 16;
/// How many codes past the last `encode` may write.
constexpr int code_padding = 64;

/// Waits for the threads that share a ring, and returns the best of their matches.
/// Empty where one thread has the whole ring.
using Agreement = std::function<Match(int step, Match own)>;

class GenomeKernels {
 public:
  static const GenomeKernels& get();

  /// Writes the code of each k-mer that has no ambiguous base, and returns their number.
  virtual Index encode(std::string_view bases, int k, std::uint16_t* codes) const = 0;
  /// sums[column] = the sum over codes of table[code][column].
  virtual void sum_rows(const std::int8_t* table, Index stride,
                        std::span<const std::uint16_t> codes, std::int64_t* sums) const = 0;
  /// Read i is bases[bounds[i] .. bounds[i + 1]). `codes` has room for the longest one's, and
  /// `sums` for a row.
  virtual void classify(const TableView& table, std::string_view bases,
                        std::span<const std::size_t> bounds, std::uint16_t* codes,
                        std::int64_t* sums, Call* calls) const = 0;
  /// Algorithm 1 on `count` vectors that lie end to end.
  virtual void train(const Ring& ring, Blocks blocks, const float* vectors, int count,
                     const Agreement& agree) const = 0;
  /// The distance from the paper's vector of each 8-mer to its nearest neuron.
  virtual void search(const Ring& ring, std::span<const std::uint16_t> codes,
                      float* distances) const = 0;

 protected:
  ~GenomeKernels() = default;
};

}  // namespace skerry::genome
