#pragma once

#include <span>
#include <vector>

#include "core/memory.hpp"

namespace skerry {

struct Mixing {
  double r_hat;
  double effective_samples;
};

/// A chain's history of a few quantities, in constant memory: sums over batches of steps,
/// whose length doubles whenever the record is full.
class ChainRecord {
 public:
  explicit ChainRecord(Index quantities) : quantities_(quantities), sums_(capacity * quantities) {}

  /// Records step number `step`. Steps count from 0 and come in order.
  void add(Index step, std::span<const double> values);
  std::span<std::byte> bytes() const { return sums_.bytes(); }

  /// Split R-hat, and the effective size of all samples by Geyer's initial monotone sequence.
  /// Chain c has recorded `steps[c]` steps. Both figures are NaN if one has fewer than 4.
  static Mixing mixing(std::span<const ChainRecord* const> chains, std::span<const Index> steps,
                       Index quantity);

 private:
  struct Batch {
    double sum;
    double squares;
  };
  static constexpr Index capacity = 512;

  static Index batch_length(Index steps);

  Index quantities_;
  Buffer<Batch> sums_;
};

}  // namespace skerry
