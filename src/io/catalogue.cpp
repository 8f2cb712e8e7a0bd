#include "io/catalogue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "io/fits.hpp"
#include "io/formats.hpp"
#include "io/text.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

class TextCatalogue final : public CatalogueFile {
 public:
  /// The names are on the last line, commented or not, before the first row of data. A row of
  /// units and a rule of dashes may come between.
  explicit TextCatalogue(const Path& path) : path_(path) {
    Lines lines(path);
    if (std::filesystem::is_fifo(path)) {
      throw InputError(fmt::format("{} is a pipe, but a catalogue is read twice; save it to a file",
                                   path.string()));
    }
    Cells cells;
    std::string previous;
    std::string before_previous;
    for (std::string_view line; lines.next(line);) {
      const bool comment = is_empty_row(without_comment(line));
      const std::string_view text =
          comment ? trimmed(line, "# ") : trimmed(without_comment(line), " ");
      if (trimmed(text, " \t,;|\"-=").empty()) continue;
      for (const char separator : {';', ',', '\t', '|', ' '}) {
        split(text, separator, cells);
        if (comment || cells.size() < 4 || std::ranges::count_if(cells, looks_numeric) < 2)
          continue;
        const std::size_t width = cells.size();
        split(previous, separator, cells);
        if (take_units(cells, width)) split(before_previous, separator, cells);
        if (cells.size() != width || std::ranges::count_if(cells, looks_numeric) >= 2) continue;
        names_.assign(cells.begin(), cells.end());
        separator_ = separator;
        first_line_ = lines.number();
        return;
      }
      before_previous = std::exchange(previous, text);
    }
    throw InputError(fmt::format(
        "{} needs a line that names every column, and then rows of numbers", path_.string()));
  }

  void read(std::span<const std::size_t> columns,
            const std::function<void(const Columns&)>& visit) override {
    Lines lines(path_);
    NumberReader numbers;
    Columns part(columns.size());
    Cells cells;
    for (std::string_view line; lines.next(line);) {
      line = without_comment(line);
      if (lines.number() < first_line_ || is_empty_row(line)) continue;
      split(line, separator_, cells);
      if (cells.size() != names_.size()) {
        lines.fail(fmt::format("has {} values for {} columns; the file is ragged or cut off",
                               cells.size(), names_.size()));
      }
      for (std::size_t i = 0; i < columns.size(); ++i)
        part[i].push_back(numbers.require(cells[columns[i]], lines) * factors_[columns[i]]);
      if (part[0].size() < 4096) continue;
      visit(part);
      for (auto& column : part) column.clear();
    }
    // Positions alone may not show which mark is decimal, and are never in thousands.
    if (columns.size() > 2) numbers.check_marks(path_, separator_);
    visit(part);
  }

 private:
  /// Sets each column's factor. Returns whether the cells are units, as those of RA and Dec show.
  bool take_units(const Cells& cells, std::size_t width) {
    factors_.assign(width, 1);
    const auto is_angle = [](std::string_view cell) { return degrees_in(cell) > 0; };
    const auto is_position = [](std::string_view cell) {
      return lower_case(std::string(cell)) == "ra";
    };
    if (std::ranges::count_if(cells, is_angle) < 2 || std::ranges::any_of(cells, is_position))
      return false;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const double degrees = degrees_in(cells[i]);
      if (degrees == 0 || degrees == 1) continue;
      if (cells.size() != width) {
        throw InputError(fmt::format(
            "{} has {} units for {} columns, so it is unclear which is in {}; give each a unit",
            path_.string(), cells.size(), width, cells[i]));
      }
      factors_[i] = degrees;
    }
    return true;
  }

  Path path_;
  Index first_line_ = 0;
  char separator_ = ',';
  std::vector<double> factors_;
};

}  // namespace

double degrees_in(std::string_view unit) {
  const std::string name = lower_case(std::string(trimmed(unit, "[]() ")));
  if (name == "deg" || name.starts_with("degree") || name == "\u00B0") return 1;
  if (name == "rad" || name.starts_with("radian")) return 180 / std::numbers::pi;
  return name == "h" || name.starts_with("hour") ? 15 : 0;
}

std::unique_ptr<CatalogueFile> CatalogueFile::open(const Path& path) {
  if (format_of(path) == ImageFormat::fits) return fits().open_catalogue(path);
  return std::make_unique<TextCatalogue>(path);
}

}  // namespace skerry::io
