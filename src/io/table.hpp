#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "io/file.hpp"

namespace skerry::io {

/// A column of numbers, of text, or of both.
struct TableColumn {
  std::string name;
  /// NaN where a cell is not a number.
  std::vector<double> numbers = {};
  /// Empty if every cell is a number; else every cell's text.
  std::vector<std::string> texts = {};
};

struct Table {
  std::string source;
  Index rows = 0;
  bool has_header = true;
  /// Without a header, the names are x1, x2 and so on.
  std::vector<TableColumn> columns = {};
  /// The line of the file on which each row starts, if it came from a file.
  Shape lines = {};
  /// The first line between rows of data that has only empty cells, and was skipped; else 0.
  Index empty_line = 0;

  /// Such as "row 3 (line 4), column 'age' of data.csv".
  std::string place(Index row, const TableColumn& column) const;
};

/// What the caller knows of a table.
struct TableHints {
  /// Columns that keep their text even if it is all numbers.
  std::vector<std::string> text_columns = {};
  /// By default, the first row is a header if it has a word.
  std::optional<bool> has_header = {};
  /// The likely name of a column, which tells the header from a title that is as wide.
  std::string name = {};
  /// Called now and then with the share that has been read. It may throw.
  std::function<void(double)> progress = {};
};

/// Whether a cell is empty, a mark such as NA, or a spreadsheet's error.
bool marks_missing(std::string_view cell);

/// CSV, TSV or a table split by semicolons or blanks, with any titles and blank rows skipped.
Table read_table(const Path& path, const TableHints& hints = {});

/// A CSV cell that a spreadsheet will show as this text, and never run as a formula.
std::string text_cell(std::string_view text);

/// A sparse matrix by rows, with its labels. Indices are as the file has them.
struct LibsvmData {
  std::vector<double> labels;
  Shape starts = {0};
  std::vector<std::int32_t> indices;
  std::vector<double> values;
};

LibsvmData read_libsvm(const Path& path, const std::function<void(double)>& progress = {});

}  // namespace skerry::io
