#include "io/sequences.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace skerry::io {
namespace {

constexpr std::size_t longest_line = std::size_t{1} << 30;
constexpr Index least_read = 1 << 13;

InputError cut_off() { return InputError{"the record is cut off (truncated)"}; }

bool is_blank(char letter) { return letter == '\r' || letter == ' ' || letter == '\t'; }

/// Text pasted from GenBank or EMBL has numbered lines, with the bases in blocks of ten.
void append_bases(std::string_view line, std::string& bases) {
  if (line.find(' ') == std::string_view::npos) {
    bases.append(line);
    return;
  }
  for (const char letter : line) {
    if (!is_blank(letter) && (letter < '0' || letter > '9')) bases.push_back(letter);
  }
}

template <class T>
T number_at(std::string_view bytes, std::size_t offset = 0) {
  T value;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

}  // namespace

SequenceReader::SequenceReader(const Path& path)
    : source_(path == "-" ? "standard input" : path.string()), stream_(path), buffer_(1 << 17) {}

bool SequenceReader::have(std::size_t count) {
  while (rest_.size() < count) {
    if (count > longest_line) throw InputError("a line or record is longer than 1 GiB");
    const std::size_t left = rest_.size();
    if (left > 0) std::memmove(buffer_.data(), rest_.data(), left);
    if (2 * left > buffer_.size()) buffer_.resize(2 * buffer_.size());
    rest_ = {buffer_.data(), left};
    const std::size_t enough = std::max({wanted_ - taken_, std::ssize(rest_), least_read});
    const std::size_t added =
        stream_.read({&buffer_[left], std::min(buffer_.size() - left, enough)});
    if (added == 0) return false;
    taken_ += static_cast<Index>(added);
    rest_ = {buffer_.data(), left + added};
  }
  return true;
}

inline std::string_view SequenceReader::line() {
  std::size_t end = rest_.find('\n');
  while (end == std::string_view::npos) {
    const std::size_t searched = rest_.size();
    end = have(searched + 1) ? rest_.find('\n', searched) : searched;
  }
  std::string_view text = rest_.substr(0, end);
  rest_.remove_prefix(std::min(end + 1, rest_.size()));
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view SequenceReader::take(std::size_t count) {
  if (!have(count)) throw cut_off();
  const std::string_view bytes = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return bytes;
}

void SequenceReader::recognise() {
  have(4);
  if (rest_.starts_with("BAM\1")) {
    format_ = Format::bam;
    return skip_bam_header();
  }
  if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
  while (peek() == '\n' || is_blank(static_cast<char>(peek()))) rest_.remove_prefix(1);
  if (rest_.starts_with("\xff\xfe") || rest_.starts_with("\xfe\xff")) {
    throw InputError("the text is UTF-16; save it as ASCII or UTF-8");
  }
  if (peek() >= 0 && peek() != '>' && peek() != '@') {
    throw InputError(
        "this is not FASTA (which starts with '>'), FASTQ ('@') or BAM, plain or gzipped");
  }
  format_ = peek() == '>' ? Format::fasta : Format::fastq;
}

bool SequenceReader::next(std::string& names, std::string& bases) {
  const std::size_t start = names.size();
  try {
    if (format_ == Format::unknown) recognise();
    const bool found = format_ == Format::bam ? next_bam(names, bases) : next_text(names, bases);
    records_ += found;
    return found;
  } catch (const InputError& error) {
    throw located(error, names.substr(start, 100));
  }
}

InputError SequenceReader::located(const InputError& error, const std::string& name) const {
  return InputError{fmt::format("{}, record {}{}: {}", source_, records_ + 1,
                                name.empty() ? "" : " (" + name + ")", error.what())};
}

Index SequenceReader::seekable_size() {
  if (stream_.seekable_size() == 0) return 0;
  try {
    if (format_ == Format::unknown) recognise();
  } catch (const InputError& error) {
    throw located(error, "");
  }
  return format_ == Format::bam ? 0 : stream_.seekable_size();
}

Index SequenceReader::offset() {
  while (peek() == '\n' || (peek() == '\r' && have(2) && rest_[1] == '\n')) rest_.remove_prefix(1);
  return position();
}

void SequenceReader::seek(Index begin, Index end, Index records) {
  if (seekable_size() == 0) throw InputError(source_ + " is not the same file for all who read it");
  stream_.seek(begin);
  rest_ = {};
  taken_ = begin;
  wanted_ = end;
  records_ = records;
}

Index SequenceReader::guess_record(Index from) {
  const char mark = format_ == Format::fasta ? '>' : '@';
  std::string ignored;
  seek(from - 1, from, 0);
  while (have(2)) {
    const std::size_t found = rest_.find(mark, 1);
    if (found == std::string_view::npos) {
      rest_.remove_prefix(rest_.size() - 1);
      wanted_ = 2 * taken_ - from;
      continue;
    }
    const bool starts_line = rest_[found - 1] == '\n';
    rest_.remove_prefix(found);
    if (!starts_line) continue;
    const Index start = position();
    try {
      if (format_ == Format::fasta || next_text(ignored, ignored)) return start;
    } catch (const InputError&) {
      seek(start, start, 0);
    }
  }
  return nowhere;
}

bool SequenceReader::next_text(std::string& names, std::string& bases) {
  std::string_view header;
  while (header.empty()) {
    if (peek() < 0) return false;
    header = line();
  }
  if (format_ == Format::fastq && header[0] != '@') {
    throw InputError("a FASTQ record must start with '@'");
  }
  header.remove_prefix(1);
  while (!header.empty() && is_blank(header[0])) header.remove_prefix(1);
  std::size_t length = 0;
  while (length < header.size() && static_cast<unsigned char>(header[length]) > ' ') ++length;
  names.append(header.substr(0, length));
  if (length < header.size() && header.find('\r', length) != std::string_view::npos) {
    throw InputError("its lines end with a carriage return alone; save it with LF or CRLF");
  }

  if (format_ == Format::fasta) {
    for (int first = peek(); first >= 0 && first != '>'; first = peek()) {
      if (first == '@') throw InputError("a FASTQ record follows it in a FASTA file");
      const std::string_view text = line();
      if (text.find('>') != std::string_view::npos) {
        throw InputError("'>' is among its bases; a line end is missing where files were joined");
      }
      if (text.find('\0') != std::string_view::npos) {
        throw InputError("zero bytes are among its bases; the file is damaged or unfinished");
      }
      if (first != ';') append_bases(text, bases);
    }
    return true;
  }
  const std::size_t start = bases.size();
  for (int first = peek(); first != '+'; first = peek()) {
    if (first < 0) throw cut_off();
    if (first == '@') throw InputError("the FASTQ record has no '+' line");
    bases.append(line());
  }
  if (rest_.starts_with("+\n")) {
    rest_.remove_prefix(2);
  } else {
    line();
  }
  const std::size_t count = bases.size() - start;
  std::size_t qualities = 0;
  while (qualities < count) {
    if (peek() < 0) throw cut_off();
    qualities += line().size();
  }
  if (qualities > count) {
    throw InputError(fmt::format("its qualities are not as many as its {} bases", count));
  }
  return true;
}

void SequenceReader::skip_bam_header() {
  const auto count = [&] { return number_at<std::uint32_t>(take(4)); };
  take(4);
  take(count());
  for (std::uint32_t references = count(); references > 0; --references) {
    take(std::size_t{count()} + 4);
  }
}

bool SequenceReader::next_bam(std::string& names, std::string& bases) {
  constexpr std::size_t fixed_part = 32;
  constexpr int secondary_or_supplementary = 0x900;
  while (peek() >= 0) {
    const std::string_view record = take(number_at<std::uint32_t>(take(4)));
    if (record.size() < fixed_part) throw InputError("the BAM record is damaged");
    const std::size_t name_size = number_at<std::uint8_t>(record, 8);
    const std::size_t packed = fixed_part + name_size + 4 * number_at<std::uint16_t>(record, 12);
    const std::size_t count = number_at<std::uint32_t>(record, 16);
    if (name_size == 0 || packed + (count + 1) / 2 + count > record.size()) {
      throw InputError("the BAM record is damaged");
    }
    if (number_at<std::uint16_t>(record, 14) & secondary_or_supplementary) continue;
    const std::string_view name = record.substr(fixed_part, name_size - 1);
    names.append(name.substr(0, name.find_first_of(" \t\r\n")));
    const std::size_t start = bases.size();
    bases.resize(start + count + 1);
    char* to = &bases[start];
    for (const unsigned char pair : record.substr(packed, (count + 1) / 2)) {
      constexpr const char* letters = "=ACMGRSVTWYHKDBN";
      *to++ = letters[pair >> 4];
      *to++ = letters[pair & 15];
    }
    bases.pop_back();
    return true;
  }
  return false;
}

}  // namespace skerry::io
