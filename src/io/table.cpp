#include "io/table.hpp"

#include <csv.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "io/formats.hpp"
#include "io/text.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

using Cells = std::vector<std::string>;
using RowVisit = std::function<bool(Cells& cells, Index line)>;

/// Calls `visit` on each row that is not blank, until it returns false. A space as the separator
/// stands for any run of blanks. Returns false if a quote was left open.
bool each_row(std::string_view text, char separator, const RowVisit& visit) {
  struct State {
    csv_parser parser{};
    Cells cells;
    bool ended = false;
    ~State() { csv_free(&parser); }
  } state;
  csv_init(&state.parser, 0);
  csv_set_delim(&state.parser, separator);
  const auto add_cell = [](void* bytes, std::size_t size, void* context) {
    std::string& cell =
        static_cast<State*>(context)->cells.emplace_back(static_cast<char*>(bytes), size);
    cell.erase(cell.find_last_not_of(' ') + 1).erase(0, cell.find_first_not_of(' '));
  };
  const auto end_row = [](int, void* context) { static_cast<State*>(context)->ended = true; };
  bool open = false;
  for (Index line = 1, first_line = 1; !text.empty(); ++line) {
    const std::string_view part = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
    if (!open && part.find_first_not_of(" \t") == std::string_view::npos) continue;
    if (!open) first_line = line;
    csv_parse(&state.parser, part.data(), part.size(), add_cell, end_row, &state);
    csv_parse(&state.parser, "\n", 1, add_cell, end_row, &state);
    open = !std::exchange(state.ended, false);
    if (open) continue;
    if (separator == ' ') std::erase(state.cells, "");
    if (!state.cells.empty() && !visit(state.cells, first_line)) break;
    state.cells.clear();
  }
  return !open;
}

std::optional<double> with_decimal_comma(std::string cell) {
  const std::size_t comma = cell.find(',');
  if (comma == std::string::npos) return std::nullopt;
  cell[comma] = '.';
  return parse_number(cell);
}

bool is_number(const std::string& cell) { return parse_number(cell) || with_decimal_comma(cell); }

Index filled_width(const Cells& cells) {
  return cells.rend() -
         std::find_if_not(cells.rbegin(), cells.rend(), std::mem_fn(&std::string::empty));
}

bool is_word(const std::string& cell) { return !is_number(cell) && !marks_missing(cell); }

bool starts_comment(const std::string& cell) {
  return !cell.empty() && without_comment(cell).empty();
}

/// Whether the mark at `mark` is placed as a thousands separator would be, as in 12,500.
bool may_group_thousands(const std::string& cell, std::size_t mark) {
  const std::size_t first = cell.find_first_not_of("+-");
  return cell.size() == mark + 4 && mark - first <= 3 && mark > first && cell[first] != '0' &&
         cell.find_first_of("eE") == std::string::npos;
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
    each_row(text, separator, [&](const Cells& cells, Index) {
      if (filled_width(cells) == 0) return true;
      if (!cells[0].starts_with('#')) ++widths[filled_width(cells)];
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
    if (std::ranges::count(cells, name) > 0) found = line;
    return found == 0 && line < 40;
  });
  return found;
}

class TableBuilder {
 public:
  TableBuilder(const Path& path, Dialect dialect, const TableHints& hints)
      : table_{path.string()}, dialect_(dialect), hints_(hints) {}

  /// Reads the numbers. Text is only noted here, since most columns have none.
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
      table_.columns[j].numbers.push_back(number_in(cells[j], j, line));
    table_.lines.push_back(line);
    table_.empty_line = empty_line_;
    ++table_.rows;
  }

  Table finish(std::string_view text) {
    if (table_.rows == 0) throw InputError(fmt::format("{} holds no rows of data", table_.source));
    if (comma_line_ > 0 && (point_line_ > 0 || !comma_is_decimal_)) {
      throw InputError(fmt::format(
          "line {} of {} has a comma within a number that may be a decimal mark or a thousands "
          "separator; save it with decimal points and no separators",
          comma_line_, table_.source));
    }
    if (dialect_.separator == ';' && point_line_ > 0 && !point_is_decimal_) {
      throw InputError(fmt::format(
          "line {} of {} has a point within a number that may be a decimal mark or a thousands "
          "separator; save it with no thousands separators, or with commas between the cells",
          point_line_, table_.source));
    }
    for (std::size_t j = 0; j < table_.columns.size(); ++j) {
      if (std::ranges::count(hints_.text_columns, table_.columns[j].name) > 0) with_text_.insert(j);
    }
    Index row = 0;
    each_row(with_text_.empty() ? "" : text, dialect_.separator, [&](Cells& cells, Index line) {
      if (line != table_.lines[row]) return true;
      for (const std::size_t j : with_text_) table_.columns[j].texts.push_back(std::move(cells[j]));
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
      for (const std::string& name : title_) table_.columns.push_back({name});
      return true;
    }
    table_.has_header = hints_.has_header.value_or(
        words > 0 || (cells[0].empty() && numbers + 1 == width && cells[1] == "0"));
    // NumPy writes its header as a comment.
    if (cells[0].starts_with("# ")) cells[0].erase(0, 2);
    for (Index j = 0; j < std::max(width, std::min(std::ssize(cells), dialect_.width)); ++j) {
      table_.columns.push_back({table_.has_header ? cells[j] : fmt::format("x{}", j + 1)});
    }
    return !table_.has_header;
  }

  double number_in(const std::string& cell, std::size_t column, Index line) {
    if (const auto value = parse_number(cell)) {
      if (const auto point = point_is_decimal_ ? std::string::npos : cell.find('.');
          point != std::string::npos) {
        point_is_decimal_ = !may_group_thousands(cell, point);
        if (point_line_ == 0) point_line_ = line;
      }
      if (std::isnan(*value)) with_text_.insert(column);
      return *value;
    }
    if (const auto value = with_decimal_comma(cell)) {
      comma_is_decimal_ |= !may_group_thousands(cell, cell.find(','));
      if (comma_line_ == 0) comma_line_ = line;
      return *value;
    }
    with_text_.insert(column);
    return NAN;
  }

  Table table_;
  Dialect dialect_;
  const TableHints& hints_;
  /// The last row skipped before the table, if it was all words.
  Cells title_;
  Index empty_line_ = 0;
  std::set<std::size_t> with_text_;
  Index comma_line_ = 0;
  Index point_line_ = 0;
  bool point_is_decimal_ = false;
  bool comma_is_decimal_ = false;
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
  TableBuilder builder(path, dialect, hints);
  const Index first_line =
      hints.has_header.value_or(true) ? line_naming(text, dialect.separator, hints.name) : 0;
  const bool closed = each_row(text, dialect.separator, [&](Cells& cells, Index line) {
    if (line >= first_line) builder.add_row(cells, line);
    return true;
  });
  if (!closed) throw InputError(fmt::format("{} has a quote that is never closed", path.string()));
  return builder.finish(text);
}

std::string text_cell(std::string_view text) {
  std::string cell(text);
  const std::size_t first = cell.find_first_not_of(' ');
  if (first != std::string::npos && cell.find_first_of("=+-@\t\r") == first)
    cell.insert(cell.begin(), '\'');
  if (cell.find_first_of(",;\"\t\r\n") == std::string::npos) return cell;
  std::string quoted(2 * cell.size() + 2, ' ');
  quoted.resize(csv_write(quoted.data(), quoted.size(), cell.data(), cell.size()));
  return quoted;
}

}  // namespace skerry::io
