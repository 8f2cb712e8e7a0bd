#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "io/formats.hpp"
#include "io/table.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

std::string_view take_word(std::string_view& line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(word.size());
  return word;
}

}  // namespace

LibsvmData read_libsvm(const Path& path) {
  const std::string text = read_plain_text(path);
  LibsvmData data;
  std::vector<std::pair<std::int32_t, double>> entries;
  Index line_number = 0;
  const auto fail = [&](std::string_view found, std::string_view wanted) {
    throw InputError(fmt::format("line {} of {} has '{:.40}' where {} should be", line_number,
                                 path.string(), found, wanted));
  };
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    ++line_number;
    line = line.substr(0, line.find('#'));
    std::string_view word = take_word(line);
    if (word.empty()) continue;
    data.labels.push_back(parse_number(word).value_or(NAN));
    if (!std::isfinite(data.labels.back())) fail(word, "a finite label");
    entries.clear();
    while (!(word = take_word(line)).empty()) {
      if (word.starts_with("qid:")) continue;
      const std::size_t colon = word.find(':');
      const double index = parse_number(word.substr(0, colon)).value_or(-1);
      const double value = parse_number(word.substr(colon + 1)).value_or(NAN);
      const bool whole = index >= 0 && index < INT32_MAX && index == std::floor(index);
      if (colon == std::string_view::npos || !whole || !std::isfinite(value)) {
        fail(word, "INDEX:VALUE, with a finite value,");
      }
      entries.emplace_back(static_cast<std::int32_t>(index), value);
    }
    std::ranges::sort(entries);
    for (std::size_t k = 0; k < entries.size(); ++k) {
      if (k > 0 && entries[k].first == entries[k - 1].first) {
        fail(std::to_string(entries[k].first), "an index that is not repeated");
      }
      data.indices.push_back(entries[k].first);
      data.values.push_back(entries[k].second);
    }
    data.starts.push_back(std::ssize(data.indices));
  }
  if (data.indices.empty()) throw InputError(fmt::format("{} holds no features", path.string()));
  return data;
}

}  // namespace skerry::io
