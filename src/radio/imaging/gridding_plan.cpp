#include "radio/imaging/gridding_plan.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

constexpr Index widest_support = 13;
constexpr Index longest_side = 1 << 16;
constexpr double most_plane_pairs = 30000;

Index grid_length(Index pixels, const KaiserBessel& kernel) {
  return fast_length(std::max<Index>(4 * lanes, std::ceil(pixels * kernel.oversampling())));
}

struct Kernels {
  KaiserBessel uv;
  std::optional<KaiserBessel> w;
};

/// `w_cycles` is the most by which the w term turns, either way from the middle of its range.
template <class T>
Kernels cheapest_kernels(const Reach& reach, const ImageGrid& image, double w_cycles,
                         double accuracy) {
  const bool stacked = 2 * std::numbers::pi * w_cycles > 0.2 * accuracy;
  const double share = accuracy / std::sqrt(stacked ? 3.0 : 2.0);
  std::vector<KaiserBessel> along_uv;
  std::vector<std::optional<KaiserBessel>> along_w(stacked ? 0 : 1);
  for (Index support = 2; support <= widest_support; ++support) {
    if (const auto kernel = KaiserBessel::coarsest(support, share, 2.5))
      along_uv.push_back(*kernel);
    if (!stacked) continue;
    if (const auto kernel = KaiserBessel::coarsest(support, share, 8)) along_w.push_back(kernel);
  }
  // The widest oversampling magnifies rounding least.
  for (Index support = 6; support <= 8; ++support) {
    if (KaiserBessel(support, 2).error() > share) continue;
    along_uv.emplace_back(support, 2);
    if (stacked) along_w.emplace_back(KaiserBessel(support, 3));
  }

  std::optional<Kernels> best;
  double least_cost = HUGE_VAL;
  for (const KaiserBessel& uv : along_uv) {
    const auto columns = static_cast<double>(grid_length(image.width, uv));
    const auto rows = static_cast<double>(grid_length(image.height, uv));
    const double bands =
        1 + std::min(0.5, reach.v * image.cell) * rows / (lanes + 1 - uv.support());
    for (const auto& w : along_w) {
      const double magnification =
          std::pow(uv.transform(uv.edge()), -2) / (w ? w->transform(w->edge()) : 1);
      if (magnification * std::numeric_limits<T>::epsilon() > accuracy) continue;
      const double taps = w ? w->support() : 1;
      const double pairs = w ? std::ceil(w_cycles / w->edge() + taps / 2) : 1;
      if (pairs > most_plane_pairs) continue;
      // In cycles: a tap is a read and a write of a pack, and a transform takes 80 for each pack.
      const double cost =
          reach.count * taps * uv.support() * 2 +
          80 * pairs * ((w ? 1.5 : 1) * bands * columns + rows * image.width / lanes);
      if (cost >= least_cost) continue;
      least_cost = cost;
      best = Kernels{uv, w};
    }
  }
  if (!best) {
    throw InputError(fmt::format(
        "the w term turns {:.3g} times across this image, which is too many to correct. "
        "Check the cell size and the units of uvw",
        2 * w_cycles));
  }
  return *best;
}

template <class T>
TapPolynomials<T> tabulate(const KaiserBessel& kernel, double accuracy) {
  const Index support = kernel.support();
  std::vector<std::vector<double>> taps;
  TapPolynomials<T> table;
  for (Index tap = 0; tap < support; ++tap) {
    taps.push_back(fit_polynomial(
        [&](double place) { return kernel.value(tap + 0.5 * (1 - support - place)); },
        0.05 * accuracy * kernel.transform(kernel.edge())));
    table.terms = std::max(table.terms, std::ssize(taps.back()));
  }
  table.coefficients = Buffer<T>((lanes + 1 - support) * table.terms * lanes);
  for (Index first = 0; first + support <= lanes; ++first) {
    for (Index tap = 0; tap < support; ++tap) {
      for (Index power = 0; power < std::ssize(taps[tap]); ++power) {
        table.coefficients[((first + 1) * table.terms - 1 - power) * lanes + first + tap] =
            static_cast<T>(taps[tap][power]);
      }
    }
  }
  return table;
}

/// A stable counting sort by a key in [0, keys).
template <class Key>
void sort_by(std::span<const Run> from, Index keys, const Key& key, Run* to) {
  std::vector<Index> starts(keys + 1);
  for (const Run& run : from) ++starts[key(run) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (const Run& run : from) to[starts[key(run)]++] = run;
}

}  // namespace

Reach reach_of(std::span<const Segment> segments) {
  Reach reach;
  for (const Segment& segment : segments) {
    double highest = 0;
    for (const double frequency : segment.frequencies) {
      if (!std::isfinite(frequency) || frequency <= 0) {
        throw InputError(fmt::format("a frequency is {}; it must be positive, in Hz", frequency));
      }
      highest = std::max(highest, frequency / speed_of_light);
    }
    for (const auto& [u, v, w] : segment.uvw) {
      if (!std::isfinite(u + v + w)) throw InputError("a baseline's uvw is not finite");
      reach.uv = std::max(reach.uv, (std::abs(u) + std::abs(v)) * highest);
      reach.v = std::max(reach.v, std::abs(v) * highest);
      reach.w = std::max(reach.w, std::abs(w) * highest);
    }
    reach.count += static_cast<double>(segment.uvw.size() * segment.frequencies.size());
  }
  return reach;
}

void check_gridding(const ImageGrid& image, const GriddingOptions& options) {
  if (std::min(image.width, image.height) < 1 ||
      std::max(image.width, image.height) > longest_side) {
    throw InputError(fmt::format("an image's sides must be from 1 to {} pixels, not {}x{}",
                                 longest_side, image.width, image.height));
  }
  if (!(image.cell > 0 && image.cell < 1)) {
    throw InputError(fmt::format("the cell must be between 0 and 1 radian, not {}", image.cell));
  }
  if (!(options.accuracy >= 1e-10 && options.accuracy <= 0.1)) {
    throw InputError(
        fmt::format("the accuracy must be from 1e-10 to 0.1, not {}", options.accuracy));
  }
}

template <class T>
GriddingPlan<T>::GriddingPlan(const Reach& reach, const ImageGrid& image,
                              const GriddingOptions& options) {
  check_gridding(image, options);
  if (sizeof(T) == 4 && options.accuracy < finest_float_accuracy) {
    throw InputError("an accuracy finer than 1e-5 needs float64");
  }
  if (reach.uv * image.cell > 1e5) {
    throw InputError(
        fmt::format("a baseline's fringe turns {:.3g} times in one pixel. Check the cell size and "
                    "the units of uvw",
                    reach.uv * image.cell));
  }

  // Pixels that pad the last strip repeat the edge, so that they stay in the kernels' range.
  for (Index x = 0; x < round_up(image.width, lanes); ++x) {
    l_.push_back((image.width / 2 - std::min(x, image.width - 1)) * image.cell);  // NOLINT
  }
  for (Index y = 0; y < image.height; ++y)
    m_.push_back((y - image.height / 2) * image.cell);  // NOLINT
  const double corner = std::min(1.0, l_[0] * l_[0] + m_[0] * m_[0]);
  const double half_range = 0.5 * corner / (1 + std::sqrt(1 - corner));
  const Kernels kernels = cheapest_kernels<T>(
      reach, image, options.w_correction ? reach.w * half_range : 0, options.accuracy);

  GridGeometry& grid = stencil_.geometry;
  grid = {.uv_scale = image.cell / speed_of_light,
          .columns = grid_length(image.width, kernels.uv),
          .rows = grid_length(image.height, kernels.uv),
          .support = kernels.uv.support()};
  // Rounding the grid up to a fast length leaves room for a better kernel.
  const KaiserBessel uv(grid.support,
                        std::min({static_cast<double>(grid.columns) / image.width,
                                  static_cast<double>(grid.rows) / image.height, 8.0}));
  stencil_.uv = tabulate<T>(uv, options.accuracy);
  for (const double l : l_)
    column_corrections_.push_back(1 / uv.transform(l / image.cell / grid.columns));
  for (const double m : m_)
    row_corrections_.push_back(1 / uv.transform(m / image.cell / grid.rows));
  if (kernels.w) {
    w_edge_ = kernels.w->edge();
    central_n_ = 1 - half_range;
    plane_spacing_ = w_edge_ / half_range;
    grid.w_scale = 1 / (plane_spacing_ * speed_of_light);
    grid.w_turns = -half_range / speed_of_light;
    grid.w_support = kernels.w->support();
    plane_pairs_ = static_cast<Index>(reach.w / plane_spacing_ + 0.5 * (grid.w_support + 1) + 1e-6);
    stencil_.w = tabulate<T>(*kernels.w, options.accuracy);
    w_transform_ = fit_polynomial(
        [&](double place) { return kernels.w->transform(w_edge_ * std::sqrt(0.5 + 0.5 * place)); },
        0.02 * options.accuracy * kernels.w->transform(w_edge_));
  }
}

template <class T>
void GriddingPlan<T>::sort_runs(std::span<const Segment> segments, Team& team) {
  struct Task {
    std::span<const Uvw> rows;
    Range channels;
    Index first;
    /// The runs in each band, and then where they go.
    std::vector<Index> places = {};
  };
  std::vector<Task> tasks;
  std::vector<double>& frequencies = stencil_.frequencies;
  Index first = 0;
  for (const Segment& segment : segments) {
    const Index channels = std::ssize(segment.frequencies);
    const Range range = {std::ssize(frequencies), std::ssize(frequencies) + channels};
    frequencies.insert(frequencies.end(), segment.frequencies.begin(), segment.frequencies.end());
    for (auto rest = segment.uvw; channels > 0 && !rest.empty();) {
      const auto rows = rest.first(std::min(std::ssize(rest), ceil_div(1 << 16, channels)));
      tasks.push_back({rows, range, first});
      first += std::ssize(rows) * channels;
      rest = rest.subspan(rows.size());
    }
  }
  frequencies.resize(frequencies.size() + lanes);
  if (first > std::numeric_limits<std::int32_t>::max()) {
    throw InputError("a gridder takes at most 2^31 visibilities at once");
  }

  // Finding the runs twice is cheaper than the memory to keep them in between.
  const Index bands = geometry().rows / 2 / geometry().band_stride() + 2;
  std::vector<std::vector<Run>> scratch(team.size());
  const auto for_runs = [&](const auto& visit) {
    team.for_each(std::ssize(tasks), [&](Index index, int worker) {
      Task& task = tasks[index];
      task.places.resize(bands);
      std::vector<Run> runs = std::move(scratch[worker]);
      runs.clear();
      GriddingKernels<T>::get().find_runs(stencil_, task.rows, task.channels, task.first, runs);
      for (const Run& run : runs) visit(run, task.places[run.band]);
      scratch[worker] = std::move(runs);
    });
  };
  for_runs([](const Run&, Index& count) { ++count; });
  std::vector<Index> starts(bands + 1);
  for (Index band = 0, total = 0; band < bands; starts[++band] = total) {
    for (Task& task : tasks) total += std::exchange(task.places[band], total);
  }
  runs_ = Buffer<Run>(starts.back());
  for_runs([&](const Run& run, Index& place) { runs_[place++] = run; });

  std::vector<std::vector<BandPiece>> pieces(bands);
  const Index most_in_piece = std::clamp<Index>(first / 32, 1 << 17, 1 << 20);
  team.for_each(bands, [&](Index band, int worker) {
    const std::span<Run> runs(runs_.data() + starts[band], runs_.data() + starts[band + 1]);
    if (runs.empty()) return;
    scratch[worker].resize(runs.size());
    const auto [lowest, highest] = std::minmax_element(
        runs.begin(), runs.end(), [](const Run& a, const Run& b) { return a.plane < b.plane; });
    const Index base = lowest->plane;
    const Index planes = highest->plane - base + 1;
    sort_by(
        runs, geometry().columns / lanes + 1, [](const Run& run) { return run.tile; },
        scratch[worker].data());
    sort_by(
        scratch[worker], planes, [&](const Run& run) { return run.plane - base; }, runs.data());
    for (Index start = 0, end = 0; start < std::ssize(runs); start = end) {
      for (Index count = 0; end < std::ssize(runs) && count < most_in_piece;)
        count += runs[end++].count;
      pieces[band].push_back({band, runs.subspan(start, end - start)});
    }
  });
  for (const auto& of_band : pieces) pieces_.insert(pieces_.end(), of_band.begin(), of_band.end());
}

template <class T>
ScreenGeometry GriddingPlan<T>::screen(Index column, Index count) const {
  return {.l = std::span(l_).subspan(column, count),
          .m = m_,
          .column_corrections = std::span(column_corrections_).subspan(column, count),
          .row_corrections = row_corrections_,
          .centre = central_n_,
          .spacing = plane_spacing_,
          .w_transform = w_transform_,
          .edge = w_edge_};
}

template <class T>
std::vector<Index> GriddingPlan<T>::pixel_positions(const FftPlan<T>& along, Index pixels) {
  const std::vector<Index> position_of = along.positions();
  std::vector<Index> positions(pixels);
  for (Index i = 0; i < pixels; ++i) {
    positions[i] = position_of[(i - pixels / 2 + along.length) % along.length];
  }
  return positions;
}

template class GriddingPlan<float>;
template class GriddingPlan<double>;

}  // namespace skerry::radio
