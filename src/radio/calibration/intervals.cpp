#include "radio/calibration/intervals.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "radio/jones.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

/// Few enough that their values stay in the first cache, and their sum in float32 is accurate.
constexpr Index segment_channels = 32;

/// Copies one hand of a row into a lane.
void spread(const Complex* from, Index step, Index count, float sign, Lanes* to, Index pitch,
            Index lane) {
  for (Index i = 0; i < count; ++i, from += step, to += pitch) {
    to[0][lane] = from->real();
    to[1][lane] = sign * from->imag();
  }
}

/// Never empty.
std::vector<double> sorted_gaps(const std::vector<Gains::Span>& spans) {
  std::vector<double> gaps;
  for (std::size_t i = 1; i < spans.size(); ++i) gaps.push_back(spans[i][0] - spans[i - 1][1]);
  std::ranges::sort(gaps);
  return gaps.empty() ? std::vector<double>{1} : gaps;
}

/// The first and last time of each. Rounding, and averaging around flags, give the baselines of one
/// integration different times. So close times are joined while they have too few rows to be two.
std::vector<Gains::Span> integrations_of(const Observation& observation) {
  std::map<double, Index> rows;
  for (const Window& window : observation.windows) {
    for (std::size_t i = 0; i < window.times.size(); ++i)
      rows[window.times[i]] += window.row_counts[i];
  }
  std::vector<Gains::Span> times, integrations;
  Index most = 0, held = 0;
  for (const auto& [time, count] : rows) {
    times.push_back({time, time});
    most = std::max(most, count);
  }
  const std::vector<double> gaps = sorted_gaps(times);
  const double close = gaps[3 * gaps.size() / 4] / 4, rounding = 0.005;
  for (const auto& [time, count] : rows) {
    const double since = integrations.empty() ? HUGE_VAL : time - integrations.back()[0];
    if (since > rounding && (since > close || held + count > most)) {
      integrations.push_back({time, time});
      held = 0;
    }
    integrations.back()[1] = time;
    held += count;
  }
  return integrations;
}

}  // namespace

/// Adds rows to the intervals that are open, in float64, and closes each after its last row.
class Intervals::Gatherer {
 public:
  explicit Gatherer(Intervals& intervals)
      : intervals_(intervals),
        layout_(intervals.layout_),
        size_(layout_.baselines() * layout_.per_baseline()) {}

  void add(const Piece& piece) {
    const Chunk& chunk = piece.chunk;
    const Band& band = intervals_.bands_[chunk.window];
    const Index count = layout_.per_baseline(), segments = std::ssize(band.segments);
    auto open = open_.end();
    const RowRange own = intervals_.own_rows_[chunk.window];
    for (Index row = std::max<Index>(0, own.begin - chunk.first);
         row < std::min(chunk.rows(), own.end - chunk.first); ++row) {
      if (open == open_.end() || chunk.times[row] != chunk.times[row - 1]) {
        const Index time = intervals_.time_of(chunk.times[row]);
        const bool is_own = time >= band.own.begin && time < band.own.end;
        open = is_own ? find(chunk.window, time) : open_.end();
        if (!is_own) continue;
      }
      const auto [p, q] = std::minmax(chunk.antennas[row][0], chunk.antennas[row][1]);
      const float* from = &piece.results[row / lanes * segments * count * lanes + row % lanes];
      for (Index segment = 0; segment < segments && p != q; ++segment, from += count * lanes) {
        double* to =
            &open->second
                 .sums[band.segments[segment].interval * size_ + SumLayout::baseline(p, q) * count];
        for (Index i = 0; i < count; ++i) to[i] += from[i * lanes];
      }
      if (--open->second.rows_left > 0 || intervals_.shares_intervals_) continue;
      close(band, open->first.second, open->second.sums);
      open_.erase(std::exchange(open, open_.end()));
    }
  }

  /// Adds up the ranks' parts of the intervals, and deals out the cells.
  void close_shared() {
    for (Index window = 0; window < std::ssize(intervals_.bands_); ++window) {
      const Band& band = intervals_.bands_[window];
      for (Index time = 0; time < std::ssize(band.rows); ++time) {
        if (band.rows[time] == 0) continue;
        std::vector<double>& sums = find(window, time)->second.sums;
        intervals_.ranks_.sum(sums);
        close(band, time, sums);
      }
    }
  }

  std::vector<Cell> whole;

 private:
  struct Open {
    Index rows_left;
    std::vector<double> sums;
  };
  using OpenByPlace = std::map<std::pair<Index, Index>, Open>;

  OpenByPlace::iterator find(Index window, Index time) {
    const auto [found, is_new] = open_.try_emplace({window, time});
    if (is_new) {
      const Band& band = intervals_.bands_[window];
      const Index count = std::ssize(band.columns) * size_;
      require_memory(12.0 * static_cast<double>(count) * static_cast<double>(open_.size()),
                     "the solution intervals that are open at once");
      found->second = {band.rows[time], std::exchange(spare_, {})};
      found->second.sums.assign(count, 0);
    }
    return found;
  }

  void close(const Band& band, Index time, std::vector<double>& sums) {
    const Index count = layout_.per_baseline();
    double* totals = intervals_.totals_.data();
    for (Index interval = 0; interval < std::ssize(band.columns); ++interval) {
      if (intervals_.shares_intervals_ && !intervals_.ranks_.owns(band.columns[interval])) continue;
      const double* first = &sums[interval * size_];
      for (Index start = 0; start < size_; start += count) {
        for (Index i = 0; i < count; ++i) totals[i] += first[start + i];
      }
      whole.push_back({time, band.columns[interval], {first, first + size_}});
    }
    spare_ = std::move(sums);
  }

  Intervals& intervals_;
  SumLayout layout_;
  Index size_;
  OpenByPlace open_;
  std::vector<double> spare_;
};

Intervals::Intervals(const Observation& observation, const Model& model,
                     const CalibrationOptions& options, Ranks& ranks)
    : observation_(observation), model_(model), ranks_(ranks), bands_(observation.windows.size()) {
  axes_.antennas = observation.antennas;
  axes_.polarisations = polarisations_for(observation, options.kind);
  for (const auto& predictor : model) axes_.directions.push_back(predictor->patch());
  layout_ = {std::ssize(observation.antennas), std::ssize(model), std::ssize(axes_.polarisations)};
  bool has_hand = false;
  for (std::size_t window = 0; window < bands_.size(); ++window) {
    const std::vector<Correlation>& present = observation.windows[window].correlations;
    for (Index hand = 0; hand < layout_.hands; ++hand) {
      const auto found = std::ranges::find(present, axes_.polarisations[hand]);
      bands_[window].places[hand] =
          found == present.end() ? -1 : static_cast<int>(found - present.begin());
      has_hand = has_hand || found != present.end();
    }
  }
  if (!has_hand) {
    throw InputError(fmt::format("calibration needs a parallel hand, but the data have only {}",
                                 name_of(observation.windows[0].correlations[0])));
  }
  divide_times(options.times);
  divide_channels(options);
  share_times();
  require_memory(32.0 * static_cast<double>(element_count(axes_.shape())), "the gains");
}

void Intervals::divide_times(Index length) {
  const std::vector<Gains::Span> integrations = integrations_of(observation_);
  const std::vector<double> gaps = sorted_gaps(integrations);
  std::vector<Gains::Span>& spans = axes_.time_spans;
  for (Index members = 0; const Gains::Span& next : integrations) {
    // An interval of a given length does not reach across a break between scans.
    const bool is_break =
        spans.empty() || next[0] - spans.back()[1] > 5 * gaps[(gaps.size() - 1) / 2];
    if (spans.empty() || (length > 0 && (members == length || is_break))) {
      spans.push_back(next);
      members = 0;
    }
    spans.back()[1] = next[1];
    ++members;
  }
  const double margin = 0.45 * gaps[0];
  for (Gains::Span& span : spans) {
    axes_.times.push_back((span[0] + span[1]) / 2);
    span = {span[0] - margin, span[1] + margin};
  }
  for (std::size_t number = 0; number < bands_.size(); ++number) {
    const Window& window = observation_.windows[number];
    bands_[number].rows.resize(spans.size());
    for (std::size_t i = 0; i < window.times.size(); ++i)
      bands_[number].rows[time_of(window.times[i])] += window.row_counts[i];
  }
}

void Intervals::divide_channels(const CalibrationOptions& options) {
  struct Column {
    double centre;
    Gains::Span span;
    std::size_t window, interval;
  };
  std::vector<Column> columns;
  for (std::size_t number = 0; number < bands_.size(); ++number) {
    const Window& window = observation_.windows[number];
    Band& band = bands_[number];
    const Index usual =
        options.method == CalibrationMethod::mgvi ? ceil_div(window.channels(), 8) : 0;
    const Index length =
        options.channels.value_or(usual) > 0 ? options.channels.value_or(usual) : window.channels();
    for (Index first = 0; first < window.channels(); first += length) {
      const Index end = std::min(first + length, window.channels());
      for (Index start = first; start < end; start += segment_channels)
        band.segments.push_back({{start, std::min(start + segment_channels, end)}, first / length});
      const auto [low, high] =
          std::ranges::minmax(std::span(window.frequencies).subspan(first, end - first));
      const double margin = 0.45 * window.widths[first];
      columns.push_back(
          {(low + high) / 2, {low - margin, high + margin}, number, band.columns.size()});
      band.columns.push_back(0);
    }
  }
  std::ranges::stable_sort(columns, {}, &Column::centre);
  for (const Column& column : columns) {
    bands_[column.window].columns[column.interval] = std::ssize(axes_.frequencies);
    axes_.frequencies.push_back(column.centre);
    axes_.frequency_spans.push_back(column.span);
    axes_.windows.push_back(observation_.windows[column.window].id);
  }
}

// Intervals are taken by time and then by window, in runs of about equally many visibilities.
void Intervals::share_times() {
  shares_intervals_ = std::ssize(axes_.times) * std::ssize(bands_) < ranks_.size();
  if (shares_intervals_) {
    for (Band& band : bands_) band.own = {0, std::ssize(axes_.times)};
    for (const Window& window : observation_.windows) {
      own_rows_.push_back({ranks_.first_of(window.rows(), ranks_.rank()),
                           ranks_.first_of(window.rows(), ranks_.rank() + 1)});
    }
    return;
  }
  Index before = 0;
  for (Index time = 0; time < std::ssize(axes_.times); ++time) {
    for (std::size_t number = 0; number < bands_.size(); ++number) {
      Band& band = bands_[number];
      const Index size = band.rows[time] * observation_.windows[number].channels();
      const Index owner = (before + size / 2) * ranks_.size() / (observation_.visibilities + 1);
      if (owner < ranks_.rank()) band.own.begin = time + 1;
      if (owner <= ranks_.rank()) band.own.end = time + 1;
      before += size;
    }
  }
  for (std::size_t number = 0; number < bands_.size(); ++number) {
    const Window& window = observation_.windows[number];
    const Range own = bands_[number].own;
    RowRange rows = {window.row_ranges.empty() ? 0 : window.rows(), 0};
    for (std::size_t i = 0; i < window.row_ranges.size(); ++i) {
      if (const Index time = time_of(window.times[i]); time < own.begin || time >= own.end)
        continue;
      rows = {std::min(rows.begin, window.row_ranges[i].begin),
              std::max(rows.end, window.row_ranges[i].end)};
    }
    own_rows_.push_back(
        {rows.begin, window.row_ranges.empty() ? window.rows() : std::max(rows.begin, rows.end)});
  }
}

Index Intervals::time_of(double time) const {
  const auto end_of = [](const Gains::Span& span) { return span[1]; };
  return std::ranges::lower_bound(axes_.time_spans, time, {}, end_of) - axes_.time_spans.begin();
}

Gains Intervals::flagged_gains() const {
  Gains gains = axes_;
  gains.values.assign(element_count(gains.shape()), {NAN, NAN});
  gains.amplitude_errors.assign(gains.values.size(), NAN);
  gains.phase_errors = gains.amplitude_errors;
  return gains;
}

std::vector<Index> Intervals::columns_of(Index window) const {
  std::vector<Index> columns = bands_[window].columns;
  std::ranges::sort(columns);
  return columns;
}

void Intervals::sum_rows(Piece& piece, std::vector<Lanes>& space) const {
  const Chunk& chunk = piece.chunk;
  const Band& band = bands_[chunk.window];
  const Window& window = observation_.windows[chunk.window];
  const Index hands = layout_.hands, step = std::ssize(window.correlations);
  const Index pitch = (2 * layout_.directions + 3) * hands, count = layout_.per_baseline();
  space.assign(segment_channels * pitch + count, {});
  Lanes* sums = &space[segment_channels * pitch];
  piece.results.resize(round_up(chunk.rows(), lanes) * band.segments.size() * count);
  float* results = piece.results.data();
  for (Index first = 0; first < chunk.rows(); first += lanes) {
    for (const Segment& segment : band.segments) {
      const Index channels = segment.channels.end - segment.channels.begin;
      for (Index lane = 0; lane < std::min(lanes, chunk.rows() - first); ++lane) {
        // A row whose antennas descend holds the adjoint.
        const bool reversed = chunk.antennas[first + lane][0] > chunk.antennas[first + lane][1];
        for (Index hand = 0; hand < hands; ++hand) {
          const int place = band.places[reversed && hands == 4 ? hand / 2 + hand % 2 * 2 : hand];
          if (place < 0) continue;
          const Index start =
              (first + lane) * window.row_size() + segment.channels.begin * step + place;
          for (Index slot = 0; slot <= layout_.directions; ++slot) {
            const Values& values = slot < layout_.directions ? piece.models[slot] : chunk.values;
            spread(&values[start], step, channels, reversed ? -1 : 1,
                   &space[2 * (slot * hands + hand)], pitch, lane);
          }
          for (Index i = 0; i < channels; ++i)
            space[(i + 1) * pitch - hands + hand][lane] = chunk.weights[start + i * step];
        }
      }
      CalibrationKernels::get().sum_channels(layout_, space.data(), channels, sums);
      std::memcpy(results, sums, count * sizeof(Lanes));
      results += count * lanes;
    }
  }
}

void Intervals::gather(VisibilitySource& source, Team& team, const Execution& execution,
                       const ChunkStream::Work& prepare,
                       const std::function<void(std::span<Cell>)>& take) {
  const Index cell_bytes = 4 * std::max<Index>(1, layout_.baselines()) * layout_.per_baseline();
  const Index enough = std::max(lanes * team.size(), (Index{1} << 22) / cell_bytes);
  require_memory(2.0 * static_cast<double>(enough) * static_cast<double>(cell_bytes),
                 "the sums of the solution intervals");
  totals_.assign(layout_.per_baseline(), 0);
  Gatherer gatherer(*this);
  std::vector<std::vector<Lanes>> spaces(team.size());
  const auto work = [&](Piece& piece, int worker) {
    if (prepare) prepare(piece, worker);
    sum_rows(piece, spaces[worker]);
  };
  const auto finish = [&](const Piece& piece) {
    gatherer.add(piece);
    return std::ssize(gatherer.whole) < enough;
  };
  std::vector<Cell>& whole = gatherer.whole;
  for (ChunkStream stream(source, model_, team, execution, "calibrating", own_rows_);
       stream.run(work, finish);) {
    const Index count = std::ssize(whole) / lanes * lanes;
    take(std::span(whole).first(count));
    whole.erase(whole.begin(), whole.begin() + count);
  }
  if (shares_intervals_) gatherer.close_shared();
  ranks_.sum(totals_);
  check_totals();
  take(whole);
}

void Intervals::check_totals() const {
  const auto total = [&](Index place) {
    double sum = 0;
    for (Index hand = 0; hand < layout_.hands; ++hand)
      sum += totals_[hand * layout_.per_hand() + place];
    return sum;
  };
  if (total(layout_.per_hand() - 1) == 0) {
    throw InputError(
        "there is nothing to calibrate: every visibility is flagged, has no weight, has no valid "
        "model, or is an autocorrelation");
  }
  if (total(layout_.per_hand() - 2) == 0) throw InputError("the data are all 0");
  const Index terms = layout_.terms() / layout_.directions;
  for (Index direction = 0; direction < layout_.directions; ++direction) {
    double power = 0;
    for (Index k = direction * terms; k < (direction + 1) * terms; ++k)
      power += total(SumLayout::entry(k, k));
    const std::string& name = axes_.directions[direction].name;
    if (power == 0) throw InputError(fmt::format("the sky model '{}' has no flux", name));
    if (!std::isfinite(power + total(layout_.per_hand() - 2)))
      throw InputError("the data, the model or the weights are too large for single precision");
  }
}

Intervals::Polarisation Intervals::polarisation(Index direction) const {
  if (layout_.hands < 4) return Polarisation::parallel_hands;
  const auto sum = [&](Index k, Index l) {
    return totals_[SumLayout::entry(4 * direction + k, 4 * direction + l)];
  };
  const double parallel = sum(0, 0) + sum(3, 3), slight = 1e-6 * parallel;
  if (sum(1, 1) + sum(2, 2) > slight) return Polarisation::cross_hands;
  return parallel - 2 * sum(0, 3) > slight ? Polarisation::parallel_hands : Polarisation::none;
}

}  // namespace skerry::radio
