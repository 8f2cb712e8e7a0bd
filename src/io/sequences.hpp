#pragma once

#include "io/byte_stream.hpp"

namespace skerry::io {

/// Some records, with their names and their bases each end to end.
class Sequences {
 public:
  Index size() const { return std::ssize(ends_) - 1; }
  std::size_t bytes() const { return names.size() + bases.size() + ends_.size() * sizeof(End); }
  std::string_view name(Index index) const {
    return {names.data() + ends_[index].name, names.data() + ends_[index + 1].name};
  }
  std::string_view sequence(Index index) const {
    return {bases.data() + ends_[index].bases, bases.data() + ends_[index + 1].bases};
  }

  /// Makes a record of what has been appended since the last.
  void end_record() { ends_.push_back({names.size(), bases.size()}); }
  void clear() {
    names.clear();
    bases.clear();
    ends_.resize(1);
  }

  std::string names;
  std::string bases;

 private:
  struct End {
    std::size_t name;
    std::size_t bases;
  };
  std::vector<End> ends_ = {{0, 0}};
};

/// Streams FASTA, FASTQ or BAM, told apart by their contents.
class SequenceReader {
 public:
  explicit SequenceReader(const Path& path);

  /// Appends the next record's name, up to its first space, and its bases. False at the end.
  /// Errors name the file and the record.
  bool next(std::string& names, std::string& bases);

  const std::string& source() const { return source_; }

 private:
  enum class Format { unknown, fasta, fastq, bam };

  void recognise();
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
};

}  // namespace skerry::io
