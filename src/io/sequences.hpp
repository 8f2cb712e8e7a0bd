#pragma once

#include "io/byte_stream.hpp"
#include "skerry/error.hpp"

namespace skerry::io {

/// Some records, with their names and their bases each end to end.
struct Sequences {
  Index size() const { return std::ssize(base_bounds) - 1; }
  Index bytes() const { return std::ssize(names) + std::ssize(bases) + 16 * size(); }
  std::string_view name(Index index) const {
    return {names.data() + name_bounds[index], names.data() + name_bounds[index + 1]};
  }
  std::string_view sequence(Index index) const {
    return {bases.data() + base_bounds[index], bases.data() + base_bounds[index + 1]};
  }

  /// Makes a record of what has been appended since the last.
  void end_record() {
    name_bounds.push_back(names.size());
    base_bounds.push_back(bases.size());
  }
  void clear() {
    names.clear();
    bases.clear();
    name_bounds.resize(1);
    base_bounds.resize(1);
  }

  std::string names;
  std::string bases;
  std::vector<std::size_t> name_bounds = {0};
  std::vector<std::size_t> base_bounds = {0};
};

/// Streams FASTA, FASTQ or BAM, told apart by their contents.
class SequenceReader {
 public:
  explicit SequenceReader(const Path& path);

  /// Appends the next record's name, up to its first space, and its bases. False at the end.
  /// Errors name the file and the record.
  bool next(std::string& names, std::string& bases);

  const std::string& source() const { return source_; }

  /// The bytes of a plain FASTA or FASTQ file, or 0 for any input that must be read in order.
  /// The calls below are only for the former.
  Index seekable_size();
  /// The byte at which the next record starts.
  Index offset();
  /// Goes to a record that has `records` before it, to read up to about byte `end`.
  void seek(Index begin, Index end, Index records);
  /// The first byte, from `from` on, at which a record seems to start.
  Index guess_record(Index from);
  static constexpr Index nowhere = INT64_MAX;

 private:
  enum class Format { unknown, fasta, fastq, bam };

  InputError located(const InputError& error, const std::string& name) const;
  void recognise();
  Index position() const { return taken_ - std::ssize(rest_); }
  bool next_text(std::string& names, std::string& bases);
  void skip_bam_header();
  bool next_bam(std::string& names, std::string& bases);

  /// Reads on until `count` bytes are at hand. False if the stream ends first.
  bool have(std::size_t count);
  /// The next byte, or -1 at the end.
  int peek() { return !rest_.empty() || have(1) ? static_cast<unsigned char>(rest_[0]) : -1; }
  /// The next line, less the white space at its end. Valid until the next read.
  std::string_view line();
  std::string_view take(std::size_t count);

  std::string source_;
  ByteStream stream_;
  std::vector<char> buffer_;
  std::string_view rest_;
  Format format_ = Format::unknown;
  Index records_ = 0;
  /// The bytes that the stream has given, and how many of them are likely to be wanted.
  Index taken_ = 0;
  Index wanted_ = nowhere;
};

}  // namespace skerry::io
