#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "io/formats.hpp"
#include "io/sky_file.hpp"
#include "io/text.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

constexpr double degree = std::numbers::pi / 180;
constexpr std::string_view padding = " \t\"'";
constexpr auto nowhere = std::string_view::npos;

/// Splits at the separator, outside brackets and double quotes.
std::vector<std::string_view> cells_of(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  bool quoted = false, bracketed = false;
  for (std::size_t start = 0, i = 0; i <= line.size(); ++i) {
    if (i < line.size()) {
      quoted ^= line[i] == '"';
      bracketed = line[i] == '[' || (bracketed && line[i] != ']');
      if (quoted || bracketed || line[i] != separator) continue;
    }
    cells.push_back(trimmed(line.substr(start, i - start), padding));
    start = i + 1;
  }
  return cells;
}

class SourceList {
 public:
  explicit SourceList(const Path& path) : name_(path.string()) {}

  void read_line(std::string_view line) {
    ++line_number_;
    if (trimmed(line, " \t,;\"").empty() || read_format(line)) return;
    if (columns_.empty() || trimmed(line, padding).starts_with('#')) return;
    cells_ = cells_of(line, separator_);
    while (cells_.back().empty() && cells_.size() > defaults_.size()) cells_.pop_back();
    if (cells_.size() > defaults_.size()) {
      fail(fmt::format("has {} cells where the format names {}", cells_.size(), defaults_.size()));
    }
    // A line with neither a type nor a flux only declares a patch.
    if (given("type").empty() && given("i").empty() && !given("patch").empty()) return;
    const std::string patch(cell("patch"));
    const auto [entry, is_new] = patch_numbers_.try_emplace(patch, file_.patches.size());
    if (is_new) file_.patches.emplace_back(patch, radio::Sky());
    file_.patches[entry->second].second.components.push_back(component());
  }

  SkyFile finish() {
    if (columns_.empty()) {
      throw InputError(fmt::format(
          "{} is not a source list: it needs a line such as 'Format = Name, Type, Ra, Dec, I'",
          name_));
    }
    if (file_.patches.empty()) throw InputError(fmt::format("{} lists no sources", name_));
    return std::move(file_);
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    throw InputError(fmt::format("line {} of {} {}", line_number_, name_, problem));
  }

  /// "Format = names", "# (names) = format", or the names alone.
  bool read_format(std::string_view line) {
    const std::string lower = lower_case(std::string(line));
    std::string names(trimmed(lower, " \t#,;"));
    const std::size_t word = names.find("format");
    if (word <= 1 && names.find('=') != nowhere) {
      names.erase(word, names.find('=') + 1 - word);
    } else if (names.starts_with('(') && names.ends_with("format")) {
      names = names.substr(1, names.rfind(')') - 1);
    } else if (!columns_.empty() || trimmed(lower, padding).starts_with('#')) {
      return false;
    }
    const char separator = names.find(';') != nowhere   ? ';'
                           : names.find(',') != nowhere ? ','
                                                        : '\t';
    std::map<std::string, std::size_t> columns;
    std::vector<std::string> defaults;
    for (const std::string_view entry : cells_of(names, separator)) {
      const std::size_t equals = std::min(entry.find('='), entry.size());
      std::string name(trimmed(entry.substr(0, equals), padding));
      std::erase_if(name, [](char c) { return c == ' ' || c == '_' || c == '-'; });
      if (!columns.emplace(name, defaults.size()).second && columns.contains("ra") &&
          !entry.empty())
        fail(fmt::format("names the column '{}' twice", entry));
      defaults.emplace_back(trimmed(entry.substr(equals), "= \"'"));
    }
    if (!columns.contains("ra") || !columns.contains("dec")) return false;
    if (!columns.contains("i")) fail("has no column I, for the flux");
    columns_ = columns;
    defaults_ = defaults;
    separator_ = separator;
    return true;
  }

  std::string_view given(const std::string& column) const {
    const auto found = columns_.find(column);
    return found == columns_.end() || found->second >= cells_.size() ? "" : cells_[found->second];
  }

  std::string_view cell(const std::string& column) const {
    const std::string_view text = given(column);
    return !text.empty() || !columns_.contains(column) ? text : defaults_[columns_.at(column)];
  }

  double number_in(std::string_view text, std::string_view column) const {
    const double value = parse_number(text).value_or(NAN);
    if (!std::isfinite(value))
      fail(fmt::format("has '{:.40}' as its {}, not a number", text, column));
    return value;
  }

  double number(const std::string& column) const {
    const std::string_view text = cell(lower_case(column));
    return text.empty() && column != "I" ? 0 : number_in(text, column);
  }

  double coordinate(const std::string& column, Coordinate kind) const {
    const auto value = parse_coordinate(std::string(cell(lower_case(column))), kind);
    if (value) return *value;
    fail(fmt::format("has '{:.40}' as its {}; write it like {}, or with deg or rad",
                     cell(lower_case(column)), column,
                     kind == Coordinate::ra ? "08:28:05.1" : "-39.35.08.5"));
  }

  radio::Component component() const {
    radio::Component source = {
        .position = {coordinate("Ra", Coordinate::ra), coordinate("Dec", Coordinate::dec)},
        .flux = {number("I"), number("Q"), number("U"), number("V")},
        .reference_frequency = number("ReferenceFrequency")};
    const std::string_view terms = cell("spectralindex");
    if (terms.starts_with('[') != terms.ends_with(']')) fail("has a bracket that is not closed");
    if (!trimmed(terms, "[] ").empty()) {
      for (const std::string_view term : cells_of(trimmed(terms, "[] "), ','))
        source.spectrum.push_back(number_in(term, "SpectralIndex"));
      if (source.reference_frequency <= 0) fail("has a SpectralIndex but no ReferenceFrequency");
    }
    const std::string logarithmic = lower_case(std::string(cell("logarithmicsi")));
    source.logarithmic = logarithmic != "false";
    if (source.logarithmic && !logarithmic.empty() && logarithmic != "true")
      fail(fmt::format("has '{:.40}' as its LogarithmicSI, not true or false", logarithmic));
    if (number("RotationMeasure") != 0 || number("PolarizedFraction") != 0)
      fail("gives polarisation by a rotation measure or a fraction; give Q and U instead");
    const std::string type = lower_case(std::string(cell("type")));
    if (type == "gaussian" || (!columns_.contains("type") && number("MajorAxis") > 0)) {
      source.major = number_in(cell("majoraxis"), "MajorAxis") * degree / 3600;
      source.minor = number_in(cell("minoraxis"), "MinorAxis") * degree / 3600;
      source.orientation = number("Orientation") * degree;
      if (source.major < 0 || source.minor < 0) fail("has a negative size");
    } else if (type != "point" && columns_.contains("type")) {
      fail(fmt::format("has the type '{:.40}', not POINT or GAUSSIAN", cell("type")));
    }
    return source;
  }

  std::string name_;
  Index line_number_ = 0;
  char separator_ = ',';
  std::map<std::string, std::size_t> columns_, patch_numbers_;
  std::vector<std::string> defaults_;
  std::vector<std::string_view> cells_;
  SkyFile file_ = {{}, false};
};

std::optional<double> sexagesimal(std::string text, Coordinate kind) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.erase(0, 1);
  if (text.ends_with('s')) text.pop_back();
  const std::size_t first = text.find_first_of(":hd.");
  const std::size_t second = text.find_first_of(":m.", first + 1);
  if (first == nowhere || second == nowhere || (text[first] == '.') != (text[second] == '.'))
    return std::nullopt;
  const auto part = [&](std::size_t from, std::size_t to) {
    return parse_number(std::string_view(text).substr(from, to - from)).value_or(NAN);
  };
  const double whole = part(0, first), minutes = part(first + 1, second);
  const double seconds = part(second + 1, text.size());
  if (!(whole >= 0 && minutes >= 0 && minutes < 60 && seconds >= 0 && seconds <= 60))
    return std::nullopt;
  const bool hours = text[first] == 'h' || (text[first] == ':' && kind == Coordinate::ra);
  return (negative ? -degree : degree) * (hours ? 15 : 1) * (whole + minutes / 60 + seconds / 3600);
}

}  // namespace

std::optional<double> parse_coordinate(std::string text, Coordinate kind) {
  text = lower_case(text);
  std::optional<double> value;
  if (text.ends_with("deg") || text.ends_with("rad")) {
    value = parse_number(trimmed(std::string_view(text).substr(0, text.size() - 3), " "));
    if (value && text.ends_with("deg")) *value *= degree;
  } else {
    value = sexagesimal(text, kind);
  }
  const double limit = (kind == Coordinate::ra ? 360 : 90) * degree;
  return value && std::abs(*value) <= limit ? value : std::nullopt;
}

SkyFile read_source_list(const Path& path) {
  const std::string text = read_plain_text(path);
  SourceList list(path);
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    list.read_line(std::string_view(text).substr(start, end - start));
    start = end + 1;
  }
  return list.finish();
}

}  // namespace skerry::io
