// Images and spectra as text.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "io/formats.hpp"
#include "io/text.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

constexpr std::string_view blanks = " \t";
constexpr auto nowhere = std::string_view::npos;

/// A comma separates cells only where nothing else does.
char separator_of(std::string_view line) {
  if (line.find(';') != nowhere) return ';';
  Cells cells;
  const auto cleanly_splits = [&](char separator) {
    split(line, separator, cells);
    return cells.size() > 1 && std::ranges::none_of(cells, [](std::string_view cell) {
             return cell.find_first_of(blanks) != nowhere;
           });
  };
  return cleanly_splits(',') ? ',' : cleanly_splits('\t') ? '\t' : ' ';
}

class ArrayReader {
 public:
  ArrayReader(const Path& path, TextKind kind)
      : path_(path), lines_(path), is_image_(kind == TextKind::image) {}

  TextTable read() {
    for (std::string_view line; lines_.next(line);) read_line(line);
    return finish();
  }

 private:
  void read_line(std::string_view line) {
    line = trimmed(without_comment(line), " ");
    if (is_empty_row(line)) {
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
      lines_.fail(
          fmt::format("has {} values where earlier lines have {}; the file is ragged or cut off",
                      cells_.size(), columns_));
    }
    for (const std::string_view cell : cells_) values_.push_back(numbers_.require(cell, lines_));
    if (!cells_.back().empty()) last_column_used_ = true;
  }

  TextTable finish() const {
    if (values_.empty()) throw InputError(fmt::format("{} holds no numbers", path_.string()));
    if (is_image_ && (empty_rows_ > 0 || !last_column_used_)) refuse_empty_edge();
    numbers_.check_marks(path_, separator_);
    const auto rows = static_cast<Index>(values_.size() / columns_);
    const auto columns = static_cast<Index>(last_column_used_ ? columns_ : columns_ - 1);
    Array table({rows, columns}, DType::float64);
    for (Index row = 0; row < rows; ++row) {
      table.write(row * columns, std::span(values_).subspan(row * columns_, columns));
    }
    return {table, names_};
  }

  [[noreturn]] void refuse_empty_edge() const {
    throw InputError(fmt::format(
        "{} has an empty row or column at its edge, which may or may not be missing pixels; write "
        "nan in its cells, or remove it",
        path_.string()));
  }

  /// Titles and column names may come first, unless they could be a row of data with a fault.
  bool starts_table(std::string_view line) {
    separator_ = separator_of(line);
    split(line, separator_, cells_);
    const auto words = std::ranges::count_if(
        cells_, [](auto cell) { return !cell.empty() && !looks_numeric(cell); });
    if (words > 0 && !looks_numeric(cells_[0])) {
      title_ = line;
      empty_rows_ = 0;
      return false;
    }
    columns_ = cells_.size();
    Cells names;
    split(title_, separator_, names);
    if (names.size() != columns_) split(title_, separator_of(title_), names);
    names_.assign(names.begin(), names.end());
    if (names_.size() == columns_ &&
        std::ranges::any_of(names_, [](auto& name) { return parse_number(name).has_value(); })) {
      lines_.fail(fmt::format(
          "follows a line with '{:.40}' beside numbers; mend that, or start it with #", names_[0]));
    }
    const std::size_t first = cells_[0].empty() ? 1 : 0;
    bool counts_up = is_image_ && columns_ > 2;
    for (std::size_t i = first; i < columns_; ++i)
      counts_up = counts_up && cells_[i] == std::to_string(i - first);
    if (counts_up)
      lines_.fail(
          "numbers the columns 0, 1, ... like a header; save the image with no header or index");
    return true;
  }

  Path path_;
  Lines lines_;
  NumberReader numbers_;
  bool is_image_;
  std::size_t empty_rows_ = 0;
  /// The last line of words above the table, and its cells.
  std::string title_;
  std::vector<std::string> names_;
  char separator_ = ' ';
  std::size_t columns_ = 0;
  Cells cells_;
  std::vector<double> values_;
  bool last_column_used_ = false;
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

TextTable read_text(const Path& path, TextKind kind) { return ArrayReader(path, kind).read(); }

std::unique_ptr<ImageWriter> text_writer(const Path& path, const Shape& shape,
                                         const ImageHeader& header) {
  return std::make_unique<TextWriter>(path, shape, header.provenance);
}

}  // namespace skerry::io
