#pragma once

#include "io/sequences.hpp"
#include "jobs/genome.hpp"

namespace skerry::jobs {

/// The records of a plain file that start from byte `begin` up to `end`. The cuts are guesses,
/// since a line of qualities can look like a header; a part is right if the one before stops there.
struct FilePart {
  /// Among the request's files, or -1 for no part.
  Index file = -1;
  bool is_first = false;
  Index begin = 0;
  Index end = 0;
  /// Where reading stopped, or -1 if it failed.
  Index stop = -1;

  explicit operator bool() const { return file >= 0; }
};

/// The reads of all inputs, one after another. A pair is one read, with `N` between its mates.
class ReadSource {
 public:
  /// If `cuts`, large plain files come as parts, which others can read side by side.
  ReadSource(const GenomeRequest& request, Index batch_bytes, bool cuts);

  /// Gives the next reads, or else the next part. False at the end.
  bool next(io::Sequences& reads, FilePart& part);
  /// By the inputs that are finished.
  double fraction() const;

 private:
  bool next_read(io::Sequences& reads);
  bool next_pair(io::SequenceReader& first, io::SequenceReader& second, io::Sequences& reads);
  void open_next();
  FilePart cut();

  const GenomeRequest& request_;
  Index batch_bytes_;
  bool cuts_;
  std::size_t next_file_ = 0;
  std::size_t next_sequence_ = 0;
  std::optional<io::SequenceReader> first_;
  std::optional<io::SequenceReader> second_;
  std::array<std::string, 2> mates_;
  /// The next part, while a file is being cut.
  FilePart uncut_;
};

/// Reads parts. Each thread has its own.
class PartReader {
 public:
  explicit PartReader(const GenomeRequest& request) : request_(&request) {}

  /// Sets `part.stop`. Errors count from `records`, the number before the part in its file.
  void read(FilePart& part, Index records, io::Sequences& reads);

 private:
  const GenomeRequest* request_;
  Index file_ = -1;
  std::unique_ptr<io::SequenceReader> reader_;
};

}  // namespace skerry::jobs
