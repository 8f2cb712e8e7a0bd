#pragma once

#include <span>

#include "core/team.hpp"
#include "genome/portable/ring.hpp"
#include "skerry/genome.hpp"

namespace skerry::genome {

/// A ring and its storage, laid out for the kernels.
class OwnedRing {
 public:
  /// `weights` are [neuron][dimension].
  OwnedRing(std::span<const float> weights, Index dimensions, Format format);

  /// Algorithm 1 on vectors that lie end to end. The team's threads divide the neurons.
  void train(std::span<const float> vectors, Team& team);
  /// The distance from the paper's vector of each 8-mer to its nearest neuron.
  std::vector<float> search(std::span<const std::uint16_t> codes) const;
  std::vector<float> weights() const;

 private:
  Index place(Index neuron, Index dimension) const;

  Buffer<float> storage_;
  Ring ring_;
};

/// The paper's training of one ring, from its random start, on the vectors of these 8-mers.
OwnedRing train_paper_ring(std::span<const std::uint16_t> codes, Index neurons, Format format,
                           Random random, Team& team);

}  // namespace skerry::genome
