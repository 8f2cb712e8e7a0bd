#include "io/text.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/memory.hpp"
#include "io/formats.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

constexpr auto nowhere = std::string_view::npos;

/// In place, as `to` is no longer than `from`.
void replace_all(std::string& text, std::string_view from, std::string_view to) {
  std::size_t at = text.find(from);
  if (at == nowhere) return;
  std::size_t length = at;
  while (at < text.size()) {
    const std::size_t start = at + from.size();
    at = std::min(text.find(from, start), text.size());
    length += to.copy(&text[length], to.size());
    std::memmove(&text[length], &text[start], at - start);
    length += at - start;
  }
  text.resize(length);
}

void require_text(std::string_view bytes, const Path& path) {
  if (bytes.find('\0') == nowhere) return;
  throw InputError(
      fmt::format("{} is not UTF-8 text. Save UTF-16 text as UTF-8, unpack compressed text, and "
                  "give a binary file the extension .fits or .npy",
                  path.string()));
}

void make_plain(std::string& text) {
  replace_all(text, "\uFEFF", "");
  replace_all(text, "\u00A0", " ");
  replace_all(text, "\u2212", "-");
  replace_all(text, "\r\n", "\n");
  replace_all(text, "\r", "\n");
}

InputError unreadable(std::string_view action, const Path& path) {
  return InputError{fmt::format("cannot {} {}: {}", action, path.string(),
                                std::generic_category().message(errno))};
}

bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

/// The quote that closes the one at `start`.
std::size_t closing_quote(std::string_view text, std::size_t start) {
  std::size_t at = text.find('"', start + 1);
  while (at != nowhere && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

}  // namespace

std::string read_plain_text(const Path& path) {
  const File file(path, File::Mode::read);
  std::string text;
  std::error_code is_a_pipe;
  if (const auto size = std::filesystem::file_size(path, is_a_pipe); !is_a_pipe && size > 0) {
    require_memory(static_cast<double>(size), "reading " + path.string());
    text.resize(size);
    file.read(0, std::as_writable_bytes(std::span(text)));
  } else {
    text = file.read_rest();
  }
  require_text(text, path);
  make_plain(text);
  return text;
}

Lines::Lines(const Path& path) : path_(path), file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
  if (!file_) throw unreadable("open", path);
}

void Lines::read_block() {
  constexpr std::size_t step = 1 << 16;
  block_ = unfinished_;
  std::size_t whole = 0;
  while (whole == 0 && std::feof(file_.get()) == 0) {
    const std::size_t start = block_.size();
    block_.resize(start + step);
    block_.resize(start + std::fread(&block_[start], 1, step, file_.get()));
    if (std::ferror(file_.get()) != 0) throw unreadable("read", path_);
    std::string_view added = std::string_view(block_).substr(start);
    require_text(added, path_);
    // A line feed may yet follow.
    if (added.ends_with('\r')) added.remove_suffix(1);
    if (const auto end = added.find_last_of("\r\n"); end != nowhere) whole = start + end + 1;
  }
  if (whole == 0) whole = block_.size();
  unfinished_.assign(block_, whole);
  block_.resize(whole);
  make_plain(block_);
  rest_ = block_;
}

bool Lines::next(std::string_view& line) {
  if (rest_.empty()) read_block();
  if (rest_.empty()) return false;
  line = rest_.substr(0, rest_.find('\n'));
  rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
  ++number_;
  return true;
}

void Lines::fail(std::string_view problem) const {
  throw InputError(fmt::format("line {} of {} {}", number_, path_.string(), problem));
}

Index take_row(std::string_view& text, char separator, Cells& cells) {
  cells.clear();
  const bool by_blanks = separator == ' ';
  const std::string_view all = text;
  std::string_view row = all.substr(0, all.find('\n'));
  Index lines = 1;
  for (std::size_t at = 0; at <= row.size(); ++at) {
    while (at < row.size() && is_blank(row[at]) && (by_blanks || row[at] != separator)) ++at;
    if (by_blanks && at == row.size()) break;
    const std::size_t start = at;
    const bool quoted = at < row.size() && row[at] == '"';
    if (quoted) {
      at = std::min(closing_quote(all, start), all.size());
      if (at >= row.size()) {
        lines = at == all.size() ? 0 : lines + std::count(&all[row.size()], &all[at], '\n');
        row = all.substr(0, all.find('\n', at));
      }
    }
    at = by_blanks ? std::find_if(row.begin() + at, row.end(), is_blank) - row.begin()
                   : std::min(row.find(separator, at), row.size());
    std::string_view cell(row.data() + start, at - start);
    while (!cell.empty() && is_blank(cell.back())) cell.remove_suffix(1);
    if (quoted && cell.find('"', 1) == cell.size() - 1)
      cell = trimmed(cell.substr(1, cell.size() - 2), " \t");
    cells.push_back(cell);
  }
  text.remove_prefix(std::min(row.size() + 1, all.size()));
  return lines;
}

std::string unquoted(std::string_view cell) {
  if (cell.size() < 2 || cell.front() != '"' || cell.back() != '"') return std::string(cell);
  std::string text(trimmed(cell.substr(1, cell.size() - 2), " "));
  replace_all(text, "\"\"", "\"");
  return text;
}

std::string_view trimmed(std::string_view text, std::string_view padding) {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

std::string_view without_comment(std::string_view line) {
  const auto start = line.find('#');
  if (start == nowhere) return line;
  for (const char* error : {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}) {
    if (line.substr(start).starts_with(error)) return line;
  }
  const std::string_view before = line.substr(0, start);
  const bool is_quoted = std::ranges::count(before, '"') % 2 == 1 && !is_empty_row(before);
  return is_quoted ? line : before;
}

bool is_empty_row(std::string_view line) { return line.find_first_not_of(" \t,;\"") == nowhere; }

bool is_missing(std::string_view cell) {
  return cell == "NA" || cell == "N/A" || cell == "n/a" || cell == "#N/A";
}

bool looks_numeric(std::string_view cell) {
  if (cell.empty()) return false;
  return parse_number(cell) || is_missing(cell) ||
         (cell.find_first_of("0123456789") < 2 &&
          !std::isalpha(static_cast<unsigned char>(cell[0])));
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

void NumberReader::Mark::note(std::string_view cell, Index line) {
  const std::size_t at = is_decimal ? nowhere : cell.find(sign);
  if (at == nowhere) return;
  if (first_line == 0) first_line = line;
  // A thousands separator is placed as in 12,500.
  const std::size_t first = cell.find_first_not_of("+-");
  is_decimal = cell.size() != at + 4 || at == first || at > first + 3 || cell[first] == '0' ||
               cell.find_first_of("eE") != nowhere;
}

std::optional<double> NumberReader::read(std::string_view cell, Index line) {
  if (const auto value = parse_number(cell)) {
    point_.note(cell, line);
    return value;
  }
  const std::size_t comma = cell.find(',');
  if (comma == nowhere) return std::nullopt;
  std::string with_point(cell);
  with_point[comma] = '.';
  const auto value = parse_number(with_point);
  if (value) comma_.note(cell, line);
  return value;
}

double NumberReader::require(std::string_view cell, const Lines& lines) {
  if (const auto value = read(cell, lines.number())) return *value;
  if (cell.empty() || is_missing(cell)) return NAN;
  std::string with_e(cell);
  if (const auto exponent = cell.find_first_of("Dd"); exponent != nowhere) with_e[exponent] = 'e';
  if (const auto value = read(with_e, lines.number())) return *value;
  lines.fail(fmt::format("has '{:.40}' where a number should be", cell));
}

void NumberReader::check_marks(const Path& path, char separator) const {
  const auto refuse = [&](const Mark& mark, std::string_view name, std::string_view remedy) {
    return InputError(fmt::format(
        "line {} of {} has a {} within a number that may be a decimal mark or a thousands "
        "separator; save it with {}",
        mark.first_line, path.string(), name, remedy));
  };
  if (comma_.first_line > 0 && (point_.first_line > 0 || !comma_.is_decimal))
    throw refuse(comma_, "comma", "decimal points and no separators");
  if (separator == ';' && point_.first_line > 0 && !point_.is_decimal)
    throw refuse(point_, "point", "no thousands separators, or with commas between the cells");
}

}  // namespace skerry::io
