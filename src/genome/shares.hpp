#pragma once

#include "genome/mixture.hpp"

namespace skerry::genome {

/// Which of a mixture's genomes are really there, and how much of the reads each has.
/// It leaves `unknown_share` to the caller.
Identification find_shares(Mixture mixture);

}  // namespace skerry::genome
