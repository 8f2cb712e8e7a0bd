#pragma once

#include "jobs/genome_source.hpp"

namespace skerry::jobs {

/// Some reads in input order, with their calls.
struct Batch {
  /// Where the reads are from, if they are a part of a plain file.
  FilePart part;
  io::Sequences reads;
  std::vector<genome::Call> calls;
  /// What the job has to write about them.
  std::string text;
};

/// What a job does with each batch.
struct BatchSteps {
  /// Sets its text. Threads do this side by side, and may do it twice.
  std::function<void(Batch&)> prepare = [](Batch&) {};
  /// On the rank that has it, in input order. `place` is the number of reads before it.
  std::function<void(const Batch&, Index place)> commit = [](const Batch&, Index) {};
  /// On the first rank, in input order.
  std::function<void(std::string_view text)> write = [](std::string_view) {};
};

/// Streams the request's reads through the classifier, dividing them among ranks and threads.
void classify_reads(const GenomeRequest& request, const genome::Classifier& classifier,
                    const Execution& execution, const BatchSteps& steps);

}  // namespace skerry::jobs
