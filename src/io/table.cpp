#include "io/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "io/formats.hpp"
#include "io/text.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

using RowVisit = std::function<bool(Cells& cells, Index line)>;

/// Calls `visit` on each row that is not blank, until it returns false. Returns the line of a row
/// whose quote is never closed, or else 0.
Index each_row(std::string_view text, char separator, const RowVisit& visit) {
  Cells cells;
  for (Index line = 1, taken = 0; !text.empty(); line += taken) {
    const std::size_t first = text.find_first_not_of(" \t");
    const bool blank = first == std::string_view::npos || text[first] == '\n';
    taken = take_row(text, separator, cells);
    if (taken == 0) return line;
    if (!blank && !visit(cells, line)) break;
  }
  return 0;
}

bool is_number(std::string_view cell) { return NumberReader().read(cell, 0).has_value(); }

Index filled_width(const Cells& cells) {
  return cells.rend() -
         std::find_if_not(cells.rbegin(), cells.rend(), std::mem_fn(&std::string_view::empty));
}

bool is_word(std::string_view cell) { return !is_number(cell) && !marks_missing(cell); }

bool starts_comment(std::string_view cell) {
  return !cell.empty() && without_comment(cell).empty();
}

struct Dialect {
  char separator = ',';
  /// The commonest number of cells in the first rows.
  Index width = 1;
};

/// Takes the separator that splits the first rows most evenly. Decimal commas can split rows
/// evenly too, so the comma comes after the tab and the semicolon.
Dialect dialect_of(std::string_view text) {
  Dialect best;
  double best_share = 0;
  for (const char separator : {'\t', ';', ',', '|', ' '}) {
    if (text.substr(0, 1 << 20).find(separator) == std::string_view::npos) continue;
    std::map<Index, Index> widths;
    Index rows = 0;
    Index comments = 0;
    each_row(text, separator, [&](const Cells& cells, Index) {
      if (filled_width(cells) == 0) return true;
      if (cells[0].starts_with('#')) return ++comments < 1000;
      ++widths[filled_width(cells)];
      return ++rows < 40;
    });
    for (const auto& [width, count] : widths) {
      const double share = static_cast<double>(count) / static_cast<double>(rows);
      const bool better =
          best_share == 0 ||
          (separator == best.separator ? share >= best_share : share > best_share + 0.3);
      if (width < 2 || share <= 0.3 || !better) continue;
      best = {separator, width};
      best_share = share;
    }
  }
  return best;
}

/// The line of the row of words that holds `name`, if it comes before the numbers; else 0.
Index line_naming(std::string_view text, char separator, const std::string& name) {
  Index found = 0;
  each_row(name.empty() ? "" : text, separator, [&](const Cells& cells, Index line) {
    if (std::ranges::any_of(cells, is_number)) return !is_number(cells[0]) && line < 40;
    if (std::ranges::count(cells, name, unquoted) > 0) found = line;
    return found == 0 && line < 40;
  });
  return found;
}

class TableBuilder {
 public:
  TableBuilder(const Path& path, std::string_view text, Dialect dialect, const TableHints& hints)
      : table_{path.string()}, text_(text), dialect_(dialect), hints_(hints) {}

  /// Reads the numbers. Text waits for a second pass, since most tables have none.
  void add_row(Cells& cells, Index line) {
    if (filled_width(cells) == 0) {
      if (table_.rows > 0 && empty_line_ == 0) empty_line_ = line;
      return;
    }
    if (table_.columns.empty() && !start(cells)) return;
    const std::size_t width = table_.columns.size();
    const bool ragged = cells.size() < width || filled_width(cells) > std::ssize(table_.columns);
    // A spreadsheet pads a comment to the table's width.
    const bool padded = width > 1 && filled_width(cells) == 1 && cells[0].starts_with("# ");
    if (padded || (ragged && starts_comment(cells[0]))) return;
    if (ragged) {
      throw InputError(fmt::format("line {} of {} has {} cells where the table has {} columns",
                                   line, table_.source, cells.size(), width));
    }
    for (std::size_t j = 0; j < width; ++j)
      waiting_.push_back(numbers_.read(cells[j], line).value_or(NAN));
    if (waiting_.size() == tile_rows * width) store_rows();
    table_.lines.push_back(line);
    table_.empty_line = empty_line_;
    ++table_.rows;
  }

  Table finish() {
    if (table_.rows == 0) throw InputError(fmt::format("{} holds no rows of data", table_.source));
    numbers_.check_marks(table_.source, dialect_.separator);
    store_rows();
    std::vector<std::size_t> with_text;
    for (std::size_t j = 0; j < table_.columns.size(); ++j) {
      const TableColumn& column = table_.columns[j];
      if (std::ranges::any_of(column.numbers, [](double value) { return std::isnan(value); }) ||
          std::ranges::count(hints_.text_columns, column.name) > 0) {
        with_text.push_back(j);
      }
    }
    Index row = 0;
    each_row(with_text.empty() ? "" : text_, dialect_.separator, [&](Cells& cells, Index line) {
      if (line != table_.lines[row]) return true;
      for (const std::size_t j : with_text) table_.columns[j].texts.push_back(unquoted(cells[j]));
      return ++row < table_.rows;
    });
    std::erase_if(table_.columns, [&](const TableColumn& column) {
      return column.name.empty() && std::ranges::count(column.texts, "") == table_.rows;
    });
    return std::move(table_);
  }

 private:
  /// Skips titles, and takes the header if there is one. Returns whether the row is data.
  bool start(Cells& cells) {
    const Index width = filled_width(cells);
    const auto numbers = std::ranges::count_if(cells, is_number);
    const auto words = std::ranges::count_if(cells, is_word);
    const auto filled = std::ssize(cells) - std::ranges::count(cells, "");
    const bool comment = starts_comment(cells[0]);
    if ((comment && width != dialect_.width) ||
        (width < dialect_.width && !is_number(cells[0]) &&
         (std::ssize(cells) < dialect_.width || 2 * filled <= dialect_.width))) {
      title_ = comment || words < width ? Cells{} : cells;
      return false;
    }
    // R's write.table gives the column of row names no cell in the header.
    if (hints_.has_header.value_or(true) && !title_.empty() && std::ssize(title_) + 1 == width &&
        (cells[0] == "1" || (is_word(cells[0]) && numbers > 0))) {
      table_.columns.push_back({""});
      for (const std::string_view name : title_) table_.columns.push_back({unquoted(name)});
      return true;
    }
    table_.has_header = hints_.has_header.value_or(
        words > 0 || (cells[0].empty() && numbers + 1 == width && cells[1] == "0"));
    // NumPy writes its header as a comment.
    if (cells[0].starts_with("# ")) cells[0].remove_prefix(2);
    for (Index j = 0; j < std::max(width, std::min(std::ssize(cells), dialect_.width)); ++j) {
      table_.columns.push_back(
          {table_.has_header ? unquoted(cells[j]) : fmt::format("x{}", j + 1)});
    }
    return !table_.has_header;
  }

  /// Rows go to their columns in tiles, since a wide table's columns do not stay in the cache.
  void store_rows() {
    const std::size_t width = table_.columns.size();
    if (table_.columns[0].numbers.empty()) {
      const std::size_t most_rows =
          std::min<std::size_t>(std::ranges::count(text_, '\n'), text_.size() / width) + 1;
      for (TableColumn& column : table_.columns) column.numbers.reserve(most_rows);
    }
    for (std::size_t j = 0; j < width; ++j) {
      for (std::size_t i = j; i < waiting_.size(); i += width)
        table_.columns[j].numbers.push_back(waiting_[i]);
    }
    waiting_.clear();
  }

  static constexpr std::size_t tile_rows = 16;

  Table table_;
  std::string_view text_;
  Dialect dialect_;
  const TableHints& hints_;
  /// The last row skipped before the table, if it was all words.
  Cells title_;
  Index empty_line_ = 0;
  NumberReader numbers_;
  std::vector<double> waiting_;
};

}  // namespace

std::string Table::place(Index row, const TableColumn& column) const {
  const std::string line = lines.empty() ? "" : fmt::format(" (line {})", lines[row]);
  return fmt::format("row {}{}, column '{}' of {}", row + 1, line, column.name, source);
}

bool marks_missing(std::string_view cell) {
  constexpr std::string_view marks[] = {"", "NaN", "nan", "NULL", "null", "?"};
  return is_missing(cell) || std::ranges::find(marks, cell) != std::end(marks) ||
         (cell.starts_with('#') && !without_comment(cell).empty());
}

Table read_table(const Path& path, const TableHints& hints) {
  const std::string text = read_plain_text(path);
  const Dialect dialect = dialect_of(text);
  TableBuilder builder(path, text, dialect, hints);
  const Index first_line =
      hints.has_header.value_or(true) ? line_naming(text, dialect.separator, hints.name) : 0;
  std::size_t unreported = 0;
  const Index open = each_row(text, dialect.separator, [&](Cells& cells, Index line) {
    unreported += cells.size();
    if (hints.progress && unreported >= 1 << 18) {
      hints.progress(static_cast<double>(cells[0].data() - text.data()) /
                     static_cast<double>(text.size()));
      unreported = 0;
    }
    if (line >= first_line) builder.add_row(cells, line);
    return true;
  });
  if (open > 0) {
    throw InputError(
        fmt::format("line {} of {} has a quote that is never closed", open, path.string()));
  }
  return builder.finish();
}

std::string text_cell(std::string_view text) {
  std::string cell(text);
  const std::size_t first = cell.find_first_not_of(' ');
  if (first != std::string::npos && cell.find_first_of("=+-@\t\r") == first)
    cell.insert(cell.begin(), '\'');
  if (cell.find_first_of(",;\"\t\r\n") == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace skerry::io
