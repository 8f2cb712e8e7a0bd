#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "io/formats.hpp"
#include "io/table.hpp"
#include "io/text.hpp"
#include "skerry/error.hpp"

namespace skerry::io {

LibsvmData read_libsvm(const Path& path, const std::function<void(double)>& progress) {
  Lines lines(path);
  LibsvmData data;
  std::vector<std::pair<std::int32_t, double>> entries;
  const auto fail = [&](std::string_view found, std::string_view wanted) {
    lines.fail(fmt::format("has '{:.40}' where {} should be", found, wanted));
  };
  Cells words;
  for (std::string_view line; lines.next(line);) {
    if (progress && lines.number() % 1024 == 0) progress(0);
    split(line.substr(0, line.find('#')), ' ', words);
    if (words.empty()) continue;
    data.labels.push_back(parse_number(words[0]).value_or(NAN));
    if (!std::isfinite(data.labels.back())) fail(words[0], "a finite label");
    entries.clear();
    for (const std::string_view word : std::span(words).subspan(1)) {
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
    if (!std::ranges::is_sorted(entries)) std::ranges::sort(entries);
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
