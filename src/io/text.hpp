#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "io/file.hpp"

// What all readers of delimited text share: its lines, their cells, and the numbers in those.
namespace skerry::io {

/// The lines of a file or a pipe, as `read_plain_text` would give them, in constant memory.
class Lines {
 public:
  explicit Lines(const Path& path);

  /// False at the end. The line is valid until the next call.
  bool next(std::string_view& line);
  Index number() const { return number_; }
  /// Throws InputError, for the current line.
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  void read_block();

  Path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  /// Whole lines, those of them still to come, and the start of the line that follows them.
  std::string block_;
  std::string_view rest_;
  std::string unfinished_;
  Index number_ = 0;
};

using Cells = std::vector<std::string_view>;

/// Takes the first row off `text`, and splits it at `separator`; a space stands for any run of
/// blanks. Cells lose their padding, and their quotes unless they hold more. Returns the lines
/// that the row took, since a quoted cell may span several, or 0 if a quote is never closed.
Index take_row(std::string_view& text, char separator, Cells& cells);
inline void split(std::string_view line, char separator, Cells& cells) {
  take_row(line, separator, cells);
}
/// A cell as text, with doubled quotes made single.
std::string unquoted(std::string_view cell);

std::string_view trimmed(std::string_view text, std::string_view padding);
/// Keeps a spreadsheet's errors, which start with # too and must not vanish.
std::string_view without_comment(std::string_view line);
/// Whether a line has nothing but separators and quotes.
bool is_empty_row(std::string_view line);

bool is_missing(std::string_view cell);
/// Whether the cell is meant as a number, even if it is not a valid one.
bool looks_numeric(std::string_view cell);

/// Reads the numbers of one file, whose decimal mark may be a point or a comma.
class NumberReader {
 public:
  std::optional<double> read(std::string_view cell, Index line);
  /// For a cell that cannot be text. It is NaN if it is missing, and may have Fortran's exponent.
  double require(std::string_view cell, const Lines& lines);
  /// Throws InputError if the marks that it has seen could be thousands separators.
  void check_marks(const Path& path, char separator) const;

 private:
  struct Mark {
    char sign;
    Index first_line = 0;
    bool is_decimal = false;

    void note(std::string_view cell, Index line);
  };

  Mark point_ = {'.'};
  Mark comma_ = {','};
};

}  // namespace skerry::io
