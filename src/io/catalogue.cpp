#include "io/catalogue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "io/formats.hpp"
#include "io/text.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

class TextCatalogue final : public CatalogueFile {
 public:
  /// The names are on the last line, commented or not, before the first row of data.
  explicit TextCatalogue(const Path& path) : name_(path.string()), stream_(path) {
    const File readable(path, File::Mode::read);
    std::vector<std::string_view> cells;
    std::string previous;
    for (std::string line; start_ = stream_.tellg(), std::getline(stream_, line);
         ++skipped_lines_) {
      if (line.find('\0') != std::string::npos) {
        throw InputError(
            fmt::format("{} is not UTF-8 text, and its name does not end in .fits", name_));
      }
      std::string_view text = trimmed(line, " \r");
      if (text.starts_with("\uFEFF")) text.remove_prefix(3);
      const bool comment = text.starts_with('#');
      text = trimmed(text, "# ");
      if (trimmed(text, " \t,;\"").empty()) continue;
      for (const char separator : {';', ',', '\t', ' '}) {
        split(text, separator, cells);
        if (comment || cells.size() < 4 || std::ranges::count_if(cells, looks_numeric) < 2)
          continue;
        const std::size_t width = cells.size();
        split(previous, separator, cells);
        if (cells.size() != width || std::ranges::count_if(cells, looks_numeric) >= 2) continue;
        names_.assign(cells.begin(), cells.end());
        separator_ = separator;
        return;
      }
      previous = text;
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
    for (std::string line; std::getline(stream_, line);) {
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
        part[i].push_back(value_of(cells[columns[i]], number));
      if (part[0].size() < 4096) continue;
      visit(part);
      for (auto& column : part) column.clear();
    }
    visit(part);
  }

 private:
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
};

}  // namespace

std::unique_ptr<CatalogueFile> CatalogueFile::open(const Path& path) {
  if (format_of(path) == ImageFormat::fits) return open_fits_catalogue(path);
  return std::make_unique<TextCatalogue>(path);
}

}  // namespace skerry::io
