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

  /// Such as "row 3 (line 4), column 'age' of data.csv".
  std::string place(Index row, const TableColumn& column) const;
};

/// CSV, TSV or a table split by semicolons or blanks, with any titles and blank rows skipped.
/// Columns for which `keeps_text(name)` holds keep their text even if it is all numbers.
Table read_table(const Path& path, const std::function<bool(const std::string&)>& keeps_text = {});

/// A CSV cell that a spreadsheet will show as this text, and never run as a formula.
std::string text_cell(std::string_view text);

/// A sparse matrix by rows, with its labels. Indices are as the file has them.
struct LibsvmData {
  std::vector<double> labels;
  Shape starts = {0};
  std::vector<std::int32_t> indices;
  std::vector<double> values;
};

LibsvmData read_libsvm(const Path& path);

}  // namespace skerry::io
