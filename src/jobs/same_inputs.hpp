#pragma once

#include <algorithm>

#include "core/ranks.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {

/// One name can lead to different files, such as a stale copy on one machine's own disk.
/// `fingerprint` gives a hash of what this rank has read, and is not called if it is alone.
inline void require_same_inputs(const Execution& execution,
                                const std::function<std::uint64_t()>& fingerprint) {
  Ranks& ranks = Ranks::of(execution);
  if (ranks.size() == 1) return;
  const auto hashes = ranks.gather<std::uint64_t>(std::vector{fingerprint()}, true);
  if (std::ranges::count(hashes, hashes[0]) == ranks.size()) return;
  throw InputError(
      "the ranks read different data under the same names; keep the inputs on a file system that "
      "all share");
}

}  // namespace skerry::jobs
