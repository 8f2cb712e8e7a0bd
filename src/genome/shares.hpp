#pragma once

#include "genome/pool.hpp"

// How much of a sample belongs to each genome, when some of it may belong to none.
namespace skerry::genome {

using Species = Identification::Species;

/// A smaller share is not reported.
constexpr double least_share = 0.03;
/// Another strain leaves less than this unexplained, and another species more.
constexpr double most_misfit = 0.1;

/// Whether the pool is large enough to tell, and does fit.
inline bool fits(const PoolModel::Fit& fit, double limit = most_misfit) {
  return fit.misfit < limit && fit.noise < most_misfit / 2;
}

/// Long reads: of those that a genome won, which make up `share` of the sample, its own.
Species own_share(int genome, const Spectrum& profile, Reads reads, double share);

/// Long reads: whether those that a genome won are only the strays of a more plentiful `lender`.
bool are_strays(const Spectrum& profile, const Reads& reads, const Spectrum& lender_profile,
                const Reads& lender_reads);

/// Short reads: the shares of those candidates that are present.
Identification unmix(const Model& model, std::vector<int> candidates, const Reads& reads);

}  // namespace skerry::genome
