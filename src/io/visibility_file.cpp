#include "io/visibility_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "core/module.hpp"
#include "io/fits.hpp"
#include "io/formats.hpp"
#include "io/text.hpp"
#include "io/visibility_rows.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

/// Numbers and inclusive ranges. An empty list holds everything.
class NumberList {
 public:
  NumberList(const char* option, const std::string& text) {
    if (text.empty()) return;
    std::vector<std::string_view> items;
    split(text, ',', items);
    for (const std::string_view item : items) {
      const std::size_t dash = item.find_first_of("-~");
      const double first = parse_number(trimmed(item.substr(0, dash), " ")).value_or(NAN);
      const double last = parse_number(trimmed(item.substr(dash + 1), " ")).value_or(NAN);
      if (!(first <= last && last < 1e9) || first != std::floor(first) ||
          last != std::floor(last)) {
        throw InputError(fmt::format(
            "{} must be numbers from 0 and rising ranges, such as 0,2-3, not '{}'", option, text));
      }
      ranges_.push_back({static_cast<Index>(first), static_cast<Index>(last)});
    }
  }

  bool holds(Index number) const {
    return ranges_.empty() || std::ranges::any_of(ranges_, [&](const auto& range) {
             return range[0] <= number && number <= range[1];
           });
  }
  const std::vector<std::array<Index, 2>>& ranges() const { return ranges_; }

 private:
  std::vector<std::array<Index, 2>> ranges_;
};

}  // namespace

void RowSet::add(Index row, double time) {
  if (runs_.empty() || runs_.back().first + runs_.back().count != row) {
    runs_.push_back({row, 0});
    starts_.push_back(size_);
  }
  ++runs_.back().count;
  if (!latest_ || latest_->first != time) {
    if (!std::isfinite(time)) throw InputError(fmt::format("row {} has no valid time", row));
    latest_ = &*times_.try_emplace(time, Tally{0, {size_, size_}}).first;
  }
  ++latest_->second.count;
  latest_->second.range.end = ++size_;
}

casa::Runs RowSet::runs(Index first, Index count) const {
  casa::Runs result;
  for (Index i = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1; count > 0; ++i) {
    const Index skipped = std::max<Index>(0, first - starts_[i]);
    result.push_back({runs_[i].first + skipped, std::min(count, runs_[i].count - skipped)});
    count -= result.back().count;
  }
  return result;
}

void RowSet::describe(radio::Window& window) const {
  for (const auto& [time, tally] : times_) {
    window.times.push_back(time);
    window.row_counts.push_back(tally.count);
    window.row_ranges.push_back(tally.range);
  }
}

void RowFile::select_field(const std::map<Index, std::string>& fields, const std::string& wanted) {
  if (fields.empty()) throw InputError(fmt::format("{} has no rows of visibilities", name_));
  std::vector<std::string> choices;
  std::vector<Index> matches;
  const bool numbered = std::ranges::any_of(
      fields, [&](const auto& entry) { return std::to_string(entry.first) == wanted; });
  for (const auto& [number, name] : fields) {
    if (choices.size() < 20) choices.push_back(fmt::format("{} ({})", number, name));
    if (wanted.empty() || wanted == (numbered ? std::to_string(number) : name))
      matches.push_back(number);
  }
  if (fields.size() > choices.size()) choices.emplace_back("and more");
  if (matches.size() != 1) {
    const std::string problem = matches.empty()  ? fmt::format("no data in field '{}'", wanted)
                                : wanted.empty() ? "data in several fields"
                                                 : fmt::format("several fields named '{}'", wanted);
    throw InputError(fmt::format("{} has {}; give --field one of: {}", name_, problem,
                                 fmt::join(choices, ", ")));
  }
  field_ = matches[0];
  observation_.object = fields.at(field_);
}

void RowFile::select_windows(std::vector<Candidate>&& candidates,
                             const VisibilitySelection& selection) {
  const NumberList windows("--windows", selection.windows);
  const NumberList channels("--channels", selection.channels);
  std::vector<Index> present;
  present.reserve(candidates.size());
  for (const Candidate& candidate : candidates) present.push_back(candidate.first.id);
  for (const auto& range : windows.ranges()) {
    for (const Index end : range) {
      if (std::ranges::count(present, end) > 0) continue;
      throw InputError(fmt::format("{} has no data in window {}; field {} has windows {}", name_,
                                   end, field_, fmt::join(present, ", ")));
    }
  }
  Index widest = 0;
  for (auto& [whole, stored] : candidates) {
    if (!windows.holds(whole.id)) continue;
    radio::Window window = {whole.id, {}, {}, whole.correlations};
    stored.all_channels = whole.channels();
    widest = std::max(widest, whole.channels());
    for (Index channel = 0; channel < whole.channels(); ++channel) {
      if (!channels.holds(channel)) continue;
      const double frequency = whole.frequencies[channel];
      if (!(frequency > 0 && std::isfinite(frequency))) {
        throw InputError(fmt::format("channel {} of window {} of {} has the frequency {}", channel,
                                     whole.id, name_, frequency));
      }
      stored.channels.push_back(channel);
      window.frequencies.push_back(frequency);
      window.widths.push_back(std::abs(whole.widths.at(channel)));
    }
    if (window.row_size() == 0) continue;
    stored.rows->describe(window);
    observation_.windows.push_back(std::move(window));
    stored_.push_back(std::move(stored));
  }
  for (const auto& range : channels.ranges()) {
    if (range[1] < widest) continue;
    throw InputError(
        fmt::format("{} has no channel {}; its channels are 0 to {}", name_, range[1], widest - 1));
  }
  if (stored_.empty()) throw InputError(fmt::format("{} has no channels", name_));
  observation_.count_rows();
  rewind();
}

void RowFile::rewind() {
  for (Stored& stored : stored_) {
    stored.done = 0;
    stored.end = stored.rows->size();
  }
}

void RowFile::rewind_to(std::span<const radio::RowRange> rows) {
  for (std::size_t window = 0; window < stored_.size(); ++window) {
    Stored& stored = stored_[window];
    const auto [begin, end] = rows[window];
    const Index step = radio::chunk_rows(stored.cost);
    stored.done = begin / step * step;
    stored.end =
        begin < end ? std::min(stored.rows->size(), (end + step - 1) / step * step) : stored.done;
  }
}

bool RowFile::read(radio::Chunk& chunk) {
  const auto next_row = [](const Stored& stored) {
    return stored.done == stored.end ? INT64_MAX : stored.rows->runs(stored.done, 1)[0].first;
  };
  Stored& next = *std::ranges::min_element(stored_, {}, next_row);
  const Index rows = std::min(radio::chunk_rows(next.cost), next.end - next.done);
  if (rows == 0) return false;
  chunk.window = &next - stored_.data();
  chunk.first = next.done;
  chunk.resize(rows, observation_.windows[chunk.window].row_size());
  read_rows(next.rows->runs(next.done, rows), chunk);
  chunk.drop_invalid();
  next.done += rows;
  return true;
}

radio::Correlation correlation_of(double code, std::span<const int> codes,
                                  const std::string& file) {
  const auto found = std::find(codes.begin(), codes.end(), code);
  if (found == codes.end()) {
    throw InputError(fmt::format(
        "{} has a correlation of type {}, which is not linear, circular or Stokes", file, code));
  }
  return static_cast<radio::Correlation>(found - codes.begin());
}

double integration_time(const radio::Observation& observation) {
  std::vector<double> steps;
  for (const radio::Window& window : observation.windows) {
    for (std::size_t i = 1; i < window.times.size(); ++i)
      steps.push_back(window.times[i] - window.times[i - 1]);
  }
  std::ranges::sort(steps);
  return steps.empty() ? 1 : steps[(steps.size() - 1) / 2];
}

void require_space(const Path& folder, double bytes) {
  constexpr std::size_t description = 1 << 16, margin = 1 << 20;
  const auto available = static_cast<double>(std::filesystem::space(folder).available);
  if (available < bytes + margin) {
    throw Error(
        fmt::format("cannot write {}: that needs {:.0f} MB, but its disk has {:.0f} MB free",
                    folder.string(), std::ceil((bytes + margin) / 1e6), available / 1e6));
  }
  if (access(folder.c_str(), W_OK) != 0) {
    throw InputError(fmt::format("cannot write in {}: {}", folder.string(),
                                 std::generic_category().message(errno)));
  }
  // Only a write shows a quota.
  File probe(folder / fmt::format(".space-{}", getpid()), File::Mode::replace);
  std::filesystem::remove(probe.path());
  probe.append(std::string(description, 'x'));
}

std::unique_ptr<casa::Table> open_table(const Path& path, bool writable, bool create) {
  const auto open =
      reinterpret_cast<decltype(&skerry_open_table)>(module_symbol("tables", "skerry_open_table"));
  std::unique_ptr<casa::Table> table;
  open(std::filesystem::weakly_canonical(std::filesystem::absolute(path)), writable, create, table);
  return table;
}

std::unique_ptr<VisibilityFile> open_visibilities(const Path& path,
                                                  const VisibilitySelection& selection,
                                                  Purpose purpose, bool writable) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    if (!std::filesystem::exists(path / "table.dat", error)) {
      throw InputError(fmt::format("{} is a folder, but not a Measurement Set: it has no table.dat",
                                   path.string()));
    }
    if (writable) require_space(path, 0);
    return open_measurement_set(path, selection, purpose, writable);
  }
  const std::string name = lower_case(path.filename().string());
  for (const char* ending : {".tar", ".tar.gz", ".tgz", ".zip"}) {
    if (name.ends_with(ending))
      throw InputError(fmt::format("{} is an archive; unpack it first", path.string()));
  }
  return fits().open_uvfits(path, selection);
}

void refuse_to_replace(const Path& path) {
  throw InputError(fmt::format("another program wrote {}; choose another name, or give --overwrite",
                               path.string()));
}

std::unique_ptr<radio::VisibilitySink> create_visibilities(const Path& path,
                                                           const radio::Observation& observation,
                                                           const std::string& provenance,
                                                           const std::vector<Path>& inputs,
                                                           bool overwrite) {
  namespace fs = std::filesystem;
  const Path named = path.has_filename() ? path : path.parent_path();
  const Path target = fs::weakly_canonical(fs::absolute(named));
  for (const Path& input : inputs) {
    std::error_code absent;
    const std::string within = fs::weakly_canonical(fs::absolute(input)).string() + "/";
    if (fs::equivalent(input, target, absent) || within.starts_with(target.string() + "/"))
      throw InputError(fmt::format("the output would overwrite the input {}", input.string()));
  }
  const std::string extension = extension_of(named);
  if (extension == ".ms") return create_measurement_set(target, observation, provenance, overwrite);
  if (extension == ".uvfits" || extension == ".uvf" || extension == ".fits")
    return fits().create_uvfits(target, observation, provenance, overwrite);
  throw InputError(fmt::format("the output {} must end in .ms or .uvfits", path.string()));
}

}  // namespace skerry::io
