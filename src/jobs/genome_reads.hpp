#pragma once

#include "io/sequences.hpp"
#include "jobs/genome.hpp"

namespace skerry::jobs {

/// Some reads in input order, with their calls. A pair is one read, with `N` between its mates.
struct Batch {
  io::Sequences reads;
  std::vector<genome::Call> calls;
  /// For the job's own use.
  std::string text;
};

/// Streams the request's reads through the classifier. Threads take turns at reading, call
/// `prepare` side by side, and then call `commit` one at a time, in input order.
void classify_reads(const GenomeRequest& request, const genome::Classifier& classifier,
                    const Execution& execution, const std::function<void(Batch&)>& prepare,
                    const std::function<void(const Batch&)>& commit);

}  // namespace skerry::jobs
