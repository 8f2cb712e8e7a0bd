#include "io/text.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "io/formats.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

constexpr std::string_view blanks = " \t";
constexpr auto nowhere = std::string_view::npos;

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  std::string result;
  std::size_t done = 0;
  for (auto at = text.find(from); at != nowhere; at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  if (done > 0) text = result.append(text, done);
}

class TableReader {
 public:
  TableReader(const Path& path, TextKind kind)
      : name_(path.string()), is_image_(kind == TextKind::image) {}

  void read_line(std::string_view line) {
    ++line_number_;
    line = trimmed(without_comment(line), " ");
    if (trimmed(line, " \t,;\"").empty()) {
      if (is_image_ && !trimmed(line, blanks).empty()) ++empty_rows_;
      return;
    }
    if (columns_ == 0 && !starts_table(line)) return;
    if (values_.empty() && empty_rows_ > 0) refuse_empty_edge();
    values_.resize(values_.size() + std::exchange(empty_rows_, 0) * columns_, NAN);
    split(line, separator_, cells_);
    // Empty cells at the end of a line are only the mark of how it was saved.
    while (cells_.size() > columns_ && cells_.back().empty()) cells_.pop_back();
    if (cells_.size() != columns_) {
      fail(fmt::format("has {} values where earlier lines have {}; the file is ragged or cut off",
                       cells_.size(), columns_));
    }
    for (const std::string_view cell : cells_) {
      const std::optional<double> value = cell.empty() ? NAN : cell_value(cell);
      if (!value) fail(fmt::format("has '{:.40}' where a number should be", cell));
      values_.push_back(*value);
    }
    if (!cells_.back().empty()) last_column_used_ = true;
  }

  TextTable finish() const {
    if (values_.empty()) throw InputError(fmt::format("{} holds no numbers", name_));
    if (is_image_ && (empty_rows_ > 0 || !last_column_used_)) refuse_empty_edge();
    if (comma_seen_ && (point_seen_ || !comma_is_decimal_)) {
      throw InputError(fmt::format(
          "{} has commas within numbers that may be decimal marks or thousands separators; save "
          "it with decimal points and no separators",
          name_));
    }
    const auto rows = static_cast<Index>(values_.size() / columns_);
    const auto columns = static_cast<Index>(last_column_used_ ? columns_ : columns_ - 1);
    Array table({rows, columns}, DType::float64);
    for (Index row = 0; row < rows; ++row) {
      table.write(row * columns, std::span(values_).subspan(row * columns_, columns));
    }
    return {table, names_};
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw InputError(fmt::format("line {} of {} {}", line_number_, name_, problem));
  }

  [[noreturn]] void refuse_empty_edge() const {
    throw InputError(fmt::format(
        "{} has an empty row or column at its edge, which may or may not be missing pixels; write "
        "nan in its cells, or remove it",
        name_));
  }

  /// Titles and column names may come first, unless they could be a row of data with a fault.
  bool starts_table(std::string_view line) {
    separator_ = separator_of(line);
    split(line, separator_, cells_);
    const auto words = std::ranges::count_if(
        cells_, [](auto cell) { return !cell.empty() && !looks_numeric(cell); });
    if (words > 0 && !looks_numeric(cells_[0])) {
      names_.assign(cells_.begin(), cells_.end());
      empty_rows_ = 0;
      return false;
    }
    columns_ = cells_.size();
    if (names_.size() == columns_ &&
        std::ranges::any_of(names_, [](auto& name) { return parse_number(name).has_value(); })) {
      fail(fmt::format("follows a line with '{:.40}' beside numbers; mend that, or start it with #",
                       names_[0]));
    }
    const std::size_t first = cells_[0].empty() ? 1 : 0;
    bool counts_up = is_image_ && columns_ > 2;
    for (std::size_t i = first; i < columns_; ++i)
      counts_up = counts_up && cells_[i] == std::to_string(i - first);
    if (counts_up)
      fail("numbers the columns 0, 1, ... like a header; save the image with no header or index");
    return true;
  }

  std::optional<double> cell_value(std::string_view cell) {
    if (const auto value = parse_number(cell)) {
      point_seen_ = point_seen_ || cell.find('.') != nowhere;
      return value;
    }
    if (is_missing(cell)) return NAN;
    std::string plain(cell);
    if (const auto comma = plain.find(','); comma != nowhere) {
      const std::string_view whole = trimmed(cell.substr(0, comma), "+-");
      comma_seen_ = true;
      comma_is_decimal_ |= plain.size() != comma + 4 || whole.size() > 3 || whole.starts_with('0');
      plain[comma] = '.';
    }
    // Fortran writes a D for the exponent.
    std::ranges::replace_if(
        plain, [](char c) { return c == 'D' || c == 'd'; }, 'e');
    return parse_number(plain);
  }

  std::string name_;
  bool is_image_;
  Index line_number_ = 0;
  std::size_t empty_rows_ = 0;
  std::vector<std::string> names_;
  char separator_ = ' ';
  std::size_t columns_ = 0;
  std::vector<std::string_view> cells_;
  std::vector<double> values_;
  bool last_column_used_ = false;
  bool point_seen_ = false;
  bool comma_seen_ = false;
  bool comma_is_decimal_ = false;
};

class TextWriter final : public ImageWriter {
 public:
  TextWriter(const Path& path, Shape shape, std::string_view provenance)
      : file_(path, File::Mode::replace) {
    const std::string extension = extension_of(path);
    separator_ = extension == ".csv" ? ',' : extension == ".tsv" ? '\t' : ' ';
    std::erase(shape, 1);
    columns_ = shape.size() > 1 ? shape.back() : 1;
    // The comment holds users' file names, which must not start a spreadsheet cell of their own.
    std::string comment(provenance);
    std::ranges::replace_if(
        comment, [](char c) { return c == ',' || c == ';'; }, ' ');
    std::ranges::replace(comment, '"', '\'');
    file_.append("# " + comment + "\n");
  }

  void append(const Array& values) override {
    std::string text;
    for (Index i = 0; i < values.size(); ++i) {
      if (values.dtype() == DType::float32) {
        fmt::format_to(std::back_inserter(text), "{}", values.data<float>()[i]);
      } else {
        fmt::format_to(std::back_inserter(text), "{}", values[i]);
      }
      text += (i + 1) % columns_ == 0 ? '\n' : separator_;
      if (text.size() > 1 << 16 || i + 1 == values.size()) {
        file_.append(text);
        text.clear();
      }
    }
  }

 private:
  File file_;
  char separator_;
  Index columns_;
};

}  // namespace

std::string_view trimmed(std::string_view text, std::string_view padding) {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

void split(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  bool quoted = false;
  for (std::size_t start = 0, i = 0; i <= line.size(); ++i) {
    if (i < line.size()) {
      quoted ^= line[i] == '"';
      if (quoted || !(line[i] == separator || (separator == ' ' && line[i] == '\t'))) continue;
    }
    if (separator != ' ' || i > start)
      cells.push_back(trimmed(line.substr(start, i - start), " \t\""));
    start = i + 1;
  }
}

char separator_of(std::string_view line) {
  if (line.find(';') != nowhere) return ';';
  std::vector<std::string_view> cells;
  const auto cleanly_splits = [&](char separator) {
    split(line, separator, cells);
    return cells.size() > 1 && std::ranges::none_of(cells, [](std::string_view cell) {
             return cell.find_first_of(blanks) != nowhere;
           });
  };
  return cleanly_splits(',') ? ',' : cleanly_splits('\t') ? '\t' : ' ';
}

bool is_missing(std::string_view cell) {
  return cell == "NA" || cell == "N/A" || cell == "n/a" || cell == "#N/A";
}

bool looks_numeric(std::string_view cell) {
  if (cell.empty()) return false;
  return parse_number(cell) || is_missing(cell) ||
         (cell.find_first_of("0123456789") < 2 &&
          !std::isalpha(static_cast<unsigned char>(cell[0])));
}

std::string_view without_comment(std::string_view line) {
  const auto start = line.find('#');
  if (start == nowhere) return line;
  for (const char* error : {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}) {
    if (line.substr(start).starts_with(error)) return line;
  }
  return line.substr(0, start);
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string read_plain_text(const Path& path) {
  std::string text = File(path, File::Mode::read).read_rest();
  if (text.find('\0') != nowhere) {
    throw InputError(
        fmt::format("{} is not UTF-8 text. Save UTF-16 text as UTF-8, unpack compressed text, and "
                    "give a binary image the extension .fits or .npy",
                    path.string()));
  }
  replace_all(text, "\uFEFF", "");
  replace_all(text, "\u00A0", " ");
  replace_all(text, "\u2212", "-");
  replace_all(text, "\r\n", "\n");
  std::ranges::replace(text, '\r', '\n');
  return text;
}

TextTable read_text(const Path& path, TextKind kind) {
  const std::string text = read_plain_text(path);
  TableReader reader(path, kind);
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    reader.read_line(std::string_view(text).substr(start, end - start));
    start = end + 1;
  }
  return reader.finish();
}

std::unique_ptr<ImageWriter> text_writer(const Path& path, const Shape& shape,
                                         const ImageHeader& header) {
  return std::make_unique<TextWriter>(path, shape, header.provenance);
}

}  // namespace skerry::io
