#pragma once

#include "skerry/genome.hpp"

namespace skerry::genome {

/// A model whose margins are all zero: it gives best labels, and is not fit to abstain.
Model train_uncalibrated(const std::vector<Reference>& references, const TrainOptions& options,
                         const Execution& execution);

}  // namespace skerry::genome
