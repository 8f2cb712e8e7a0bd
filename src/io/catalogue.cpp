#include "io/catalogue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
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
  explicit TextCatalogue(const Path& path) : name_(path.string()), stream_(path) {
    const File readable(path, File::Mode::read);
    std::vector<std::string_view> cells;
    std::string previous(1 << 16, ' ');
    previous.resize(stream_.rdbuf()->sgetn(previous.data(), std::ssize(previous)));
    if (previous.find('\n') == std::string::npos && previous.find('\r') != std::string::npos)
      line_end_ = '\r';
    stream_.seekg(0);
    previous.clear();
    std::string before_previous;
    for (std::string line; start_ = stream_.tellg(), next_line(line); ++skipped_lines_) {
      if (line.find('\0') != std::string::npos) {
        throw InputError(
            fmt::format("{} is not UTF-8 text, and its name does not end in .fits", name_));
      }
      std::string_view text = trimmed(line, " \r");
      if (text.starts_with("\uFEFF")) text.remove_prefix(3);
      const bool comment = text.starts_with('#');
      text = trimmed(text, "# ");
      if (trimmed(text, " \t,;\"-=").empty()) continue;
      for (const char separator : {';', ',', '\t', ' '}) {
        split(text, separator, cells);
        if (comment || cells.size() < 4 || std::ranges::count_if(cells, looks_numeric) < 2)
          continue;
        const std::size_t width = cells.size();
        split(previous, separator, cells);
        if (take_units(cells, width)) split(before_previous, separator, cells);
        if (cells.size() != width || std::ranges::count_if(cells, looks_numeric) >= 2) continue;
        names_.assign(cells.begin(), cells.end());
        separator_ = separator;
        return;
      }
      before_previous = std::exchange(previous, text);
    }
    throw InputError(
        fmt::format("{} needs a line that names every column, and then rows of numbers", name_));
  }

  void read(std::span<const std::size_t> columns,
            const std::function<void(const Columns&)>& visit) override {
    stream_.clear();
    stream_.seekg(start_);
    Columns part(columns.size());
    std::vector<std::string_view> cells;
    Index number = skipped_lines_;
    for (std::string line; next_line(line);) {
      ++number;
      const std::string_view text = trimmed(without_comment(line), " \r");
      if (trimmed(text, " \t,;\"").empty()) continue;
      split(text, separator_, cells);
      if (cells.size() != names_.size()) {
        throw InputError(
            fmt::format("line {} of {} has {} values for {} columns; the file is ragged or cut off",
                        number, name_, cells.size(), names_.size()));
      }
      for (std::size_t i = 0; i < columns.size(); ++i)
        part[i].push_back(value_of(cells[columns[i]], number) * factors_[columns[i]]);
      if (part[0].size() < 4096) continue;
      visit(part);
      for (auto& column : part) column.clear();
    }
    visit(part);
  }

 private:
  bool next_line(std::string& line) {
    if (!std::getline(stream_, line, line_end_)) return false;
    constexpr std::string_view minus = "\u2212";
    for (auto at = line.find(minus); at != std::string::npos; at = line.find(minus, at))
      line.erase(at, minus.size() - 1)[at] = '-';
    return true;
  }

  /// Sets each column's factor. Returns whether the cells are units, as those of RA and Dec show.
  bool take_units(const std::vector<std::string_view>& cells, std::size_t width) {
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
            name_, cells.size(), width, cells[i]));
      }
      factors_[i] = degrees;
    }
    return true;
  }

  double value_of(std::string_view cell, Index line) const {
    if (const auto value = parse_number(cell)) return *value;
    if (cell.empty() || is_missing(cell)) return NAN;
    std::string plain(cell);
    std::ranges::replace(plain, ',', '.');
    if (const auto value = parse_number(plain)) return *value;
    throw InputError(
        fmt::format("line {} of {} has '{:.40}' where a number should be", line, name_, cell));
  }

  std::string name_;
  std::ifstream stream_;
  std::streampos start_;
  Index skipped_lines_ = 0;
  char separator_ = ',';
  char line_end_ = '\n';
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
