#include "jobs/genome_source.hpp"

#include <fmt/format.h>

#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

std::string_view without_mate_number(std::string_view name) {
  if (name.ends_with("/1") || name.ends_with("/2")) name.remove_suffix(2);
  return name;
}

}  // namespace

ReadSource::ReadSource(const GenomeRequest& request, Index batch_bytes, bool cuts)
    : request_(request), batch_bytes_(batch_bytes), cuts_(cuts && !request.paired) {
  const std::size_t files = request.reads.size();
  if (request.paired && files != 1 && (files == 0 || files % 2 != 0)) {
    throw InputError("--paired takes files two at a time, or one file with mates in turn");
  }
  if (std::ranges::count(request.reads, Path("-")) > 1) {
    throw InputError("standard input ('-') can be read only once");
  }
  for (const Path& path : request.reads) {
    if (std::error_code error; path != "-" && !std::filesystem::exists(path, error)) {
      throw InputError(fmt::format("cannot open {}: No such file or directory", path.string()));
    }
  }
}

bool ReadSource::next(io::Sequences& reads, FilePart& part) {
  reads.clear();
  while (reads.bytes() < batch_bytes_ && next_read(reads)) reads.end_record();
  part = reads.size() == 0 && uncut_ ? cut() : FilePart();
  return reads.size() > 0 || part;
}

double ReadSource::fraction() const {
  const auto inputs = static_cast<double>(request_.reads.size() + request_.sequences.size());
  return static_cast<double>(next_sequence_ + next_file_ - first_.has_value()) /
         std::max(inputs, 1.0);
}

bool ReadSource::next_read(io::Sequences& reads) {
  if (next_sequence_ < request_.sequences.size()) {
    reads.names += std::to_string(next_sequence_);
    reads.bases += request_.sequences[next_sequence_++];
    return true;
  }
  while (!uncut_) {
    if (!first_) {
      if (next_file_ == request_.reads.size()) return false;
      open_next();
    } else if (request_.paired ? next_pair(*first_, second_ ? *second_ : *first_, reads)
                               : first_->next(reads.names, reads.bases)) {
      return true;
    } else {
      first_.reset();
    }
  }
  return false;
}

bool ReadSource::next_pair(io::SequenceReader& first, io::SequenceReader& second,
                           io::Sequences& reads) {
  for (std::string& name : mates_) name.clear();
  const bool found = first.next(mates_[0], reads.bases);
  if (found) reads.bases.push_back('N');
  if (second.next(mates_[1], reads.bases) != found) {
    throw InputError(fmt::format("the read '{}' has no mate: {} ends first", mates_[!found],
                                 (found ? second : first).source()));
  }
  std::string_view name = without_mate_number(mates_[0]);
  if (name != without_mate_number(mates_[1])) {
    // Archives number the mates of a run's spot as RUN.SPOT.1 and RUN.SPOT.2.
    const std::string_view spot = name.substr(0, name.size() - 2);
    if (!name.ends_with(".1") || mates_[1] != std::string(spot) + ".2") {
      throw InputError(fmt::format("the mates are out of step: '{}' in {} meets '{}' in {}",
                                   mates_[0], first.source(), mates_[1], second.source()));
    }
    name = spot;
  }
  reads.names += name;
  return found;
}

void ReadSource::open_next() {
  const auto file = static_cast<Index>(next_file_++);
  first_.emplace(request_.reads[file]);
  if (request_.paired && next_file_ < request_.reads.size()) {
    second_.emplace(request_.reads[next_file_++]);
  }
  if (cuts_ && first_->seekable_size() > 2 * batch_bytes_) {
    uncut_ = {.file = file, .is_first = true, .begin = first_->offset()};
  }
}

FilePart ReadSource::cut() {
  FilePart part = uncut_;
  // Half of FASTQ is qualities, which are not kept.
  part.end = first_->guess_record(part.begin + 2 * batch_bytes_);
  uncut_ = {.file = part.file, .begin = part.end};
  if (part.end == io::SequenceReader::nowhere) {
    uncut_ = {};
    first_.reset();
  }
  return part;
}

void PartReader::read(FilePart& part, Index records, io::Sequences& reads) {
  reads.clear();
  part.stop = -1;
  if (file_ != part.file) {
    reader_ = std::make_unique<io::SequenceReader>(request_->reads[part.file]);
    file_ = part.file;
  }
  reader_->seek(part.begin, part.end, records);
  while (reader_->offset() < part.end && reader_->next(reads.names, reads.bases)) {
    reads.end_record();
  }
  part.stop = reader_->offset();
}

}  // namespace skerry::jobs
