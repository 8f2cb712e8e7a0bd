#pragma once

#include "jobs/genome.hpp"

// What the genome jobs share in handling their files.
namespace skerry::jobs {

/// Every file that the request reads.
std::vector<Path> input_files(const GenomeRequest& request);

/// Files with one label are strains of it.
std::vector<genome::Reference> read_references(const std::vector<GenomeFile>& files,
                                               const Execution& execution);

/// The command, version, seed and options, which every output records.
Json begin_genome_summary(std::string_view command, const GenomeRequest& request, Json options);

/// A file that appears only once the job has succeeded. With an empty path it does nothing.
class PendingFile {
 public:
  PendingFile(const Path& path, const std::vector<Path>& inputs);

  explicit operator bool() const { return staging_.has_value(); }
  const Path& staged() const { return staged_; }
  void write(std::string_view text);
  /// Puts the file in place. A job writes all its files first, in case the disk fills.
  void publish();

 private:
  std::optional<io::Staging> staging_;
  Path staged_;
};

}  // namespace skerry::jobs
