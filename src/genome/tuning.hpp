#pragma once

#include <span>

#include "core/team.hpp"
#include "skerry/genome.hpp"

namespace skerry::genome {

/// The discriminative pass: stochastic gradient descent on the cross-entropy of the genomes'
/// scores, over windows with errors. `weights` are log-likelihoods, [genome][neuron][6-mer].
void tune(const std::vector<Reference>& references, std::span<float> weights, std::uint64_t seed,
          Team& team, const Execution& execution);

}  // namespace skerry::genome
