#pragma once

#include "skerry/genome.hpp"

namespace skerry::genome {

/// One model's size and its error when it must call everything.
struct Trial {
  Encoding encoding;
  std::string format;
  Index neurons;
  Index weight_bytes_per_genome;
  double error;
};

struct TestReads {
  /// Each label must be one that was trained on.
  std::vector<Reference> genomes;
  Index length = 0;
  double error_rate = 0;
};

/// Trains each encoding in each format at several sizes, and tests it on simulated reads.
std::vector<Trial> sweep(const std::vector<Reference>& references, const TestReads& tests,
                         std::uint64_t seed, const Execution& execution);

/// The paper's experiment: ten random sequences of 100 bases, whose slices serve both for
/// training (20,000 a ring) and for testing (1,000 a sample).
std::vector<Trial> repeat_paper(std::uint64_t seed, const Execution& execution);

}  // namespace skerry::genome
