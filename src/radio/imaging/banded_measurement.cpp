#include "radio/imaging/banded_measurement.hpp"

#include <cstring>

#include "core/kernels/fft.hpp"

namespace skerry::radio {
namespace {

/// More pairs in a round would save little: each visibility is visited once for each that it meets.
constexpr Index most_pairs = 8;
/// Rows of the image lie a page or more apart, where hardware does not prefetch.
constexpr Index rows_ahead = 16;

/// The runs whose first plane is at least `plane`.
std::span<const Run> from_plane(std::span<const Run> runs, Index plane) {
  return {std::partition_point(runs.begin(), runs.end(),
                               [&](const Run& run) { return run.plane < plane; }),
          runs.end()};
}

template <class T>
void grow(Buffer<T>& buffer, Index size) {
  if (buffer.size() >= size) return;
  require_memory(static_cast<double>(size) * sizeof(T), "gridding");
  buffer = {};
  buffer = Buffer<T>(size);
}

}  // namespace

template <class T>
BandedMeasurement<T>::BandedMeasurement(std::span<const Segment> segments, GriddingPlan<T> plan,
                                        const ImageGrid& image, GriddingSpace<T>& space, Team& team)
    : space_(space),
      team_(team),
      image_(image),
      plan_(std::move(plan)),
      along_u_(plan_.geometry().columns),
      along_v_(plan_.geometry().rows),
      column_positions_(plan_.pixel_positions(along_u_, image.width)),
      row_positions_(plan_.pixel_positions(along_v_, image.height)) {
  plan_.sort_runs(segments, team);
  // Columns beyond the image use a spare pack at the end of the line.
  column_positions_.resize(round_up(image.width, lanes), along_u_.length);
  Index pairs = 0;
  for (const BandPiece& piece : plan_.pieces()) {
    pairs = std::max<Index>(
        {pairs, -piece.runs.front().plane, piece.runs.back().plane + plan_.geometry().w_support});
  }
  // A round's squares take at most as much as 12 images, unless one pair needs more.
  const Index most_slots = std::max<Index>(6 * image.height / lanes, 256);
  for (Index first = 0, last = 0; first < pairs; first = last) {
    last = std::min(pairs, first + most_pairs);
    Round round = plan_round({first, last});
    if (std::ssize(round.slots) > most_slots) {
      last = std::max(first + 1, round.slots[most_slots].pair);
      round = plan_round({first, last});
    }
    if (!round.slots.empty()) rounds_.push_back(std::move(round));
  }
}

template <class T>
typename BandedMeasurement<T>::Round BandedMeasurement<T>::plan_round(Range pairs) const {
  const Index taps = plan_.geometry().w_support;
  std::vector<Range> ranges = {{-pairs.end, -pairs.begin}, pairs};
  if (pairs.begin == 0) ranges = {{-pairs.end, pairs.end}};
  Round round;
  for (const BandPiece& piece : plan_.pieces()) {
    for (const Range range : ranges) {
      auto runs = from_plane(piece.runs, range.begin - taps + 1);
      runs = runs.first(runs.size() - from_plane(runs, range.end).size());
      if (runs.empty()) continue;
      round.stacks.push_back({&piece,
                              {std::max<Index>(range.begin, runs.front().plane),
                               std::min<Index>(range.end, runs.back().plane + taps)}});
      round.stacks.back().slots.resize(2 * most_pairs);
    }
  }
  for (Index pair = pairs.begin; pair < pairs.end; ++pair) {
    for (const Index plane : {pair, -1 - pair}) {
      for (Stack& stack : round.stacks) {
        if (plane < stack.planes.begin || plane >= stack.planes.end) continue;
        stack.slots[plane - stack.planes.begin] = std::ssize(round.slots);
        round.slots.push_back({pair, plane < 0, plan_.geometry().first_row(stack.piece->band)});
      }
    }
  }
  return round;
}

// There is room for taps beyond the end, and planes fall on different sets of the cache.
template <class T>
Index BandedMeasurement<T>::line_pitch() const {
  return round_up(along_u_.length + lanes, 32) + 7;
}

template <class T>
void BandedMeasurement<T>::reserve() {
  Index pitch = 0;
  Index planes = 0;
  for (const Round& round : rounds_) {
    pitch = std::max(pitch, round.pitch());
    for (const Stack& stack : round.stacks) {
      planes = std::max(planes, stack.planes.end - stack.planes.begin);
    }
  }
  grow(space_.squares, pitch * ceil_div(image_.width, lanes));
  space_.lines.resize(team_.size());
  for (auto& lines : space_.lines) grow(lines, std::max(planes * line_pitch(), along_v_.length));
}

template <class T>
template <class Visit>
void BandedMeasurement<T>::for_sweeps(const Stack& stack, Pack<T>* lines,
                                      const Visit& visit) const {
  const Index taps = plan_.geometry().w_support;
  auto rest = from_plane(stack.piece->runs, stack.planes.begin - taps + 1);
  while (!rest.empty() && rest.front().plane < stack.planes.end) {
    const Index plane = rest.front().plane;
    const auto later = from_plane(rest, plane + 1);
    const Index first = std::max(plane, stack.planes.begin);
    visit(Sweep<T>{.runs = rest.first(rest.size() - later.size()),
                   .taps = {first - plane, std::min(taps, stack.planes.end - plane)},
                   .lines = lines + (first - stack.planes.begin) * line_pitch(),
                   .pitch = line_pitch()});
    rest = later;
  }
}

template <class T>
template <class Visit>
void BandedMeasurement<T>::for_strips(const Visit& visit) {
  std::vector<std::optional<Screen<T>>> screens(team_.size());
  team_.for_each(ceil_div(image_.width, lanes), [&](Index strip, int worker) {
    if (!screens[worker]) screens[worker].emplace(image_.height);
    kernels_.plan_screen(plan_.screen(strip * lanes, lanes), *screens[worker]);
    visit(*screens[worker], strip * lanes, std::span(space_.lines[worker].data(), along_v_.length));
  });
}

template <class T>
template <class Visit>
void BandedMeasurement<T>::for_pairs(const Round& round, const Visit& visit) const {
  for (Index first = 0, last = 0; first < std::ssize(round.slots); first = last) {
    const Index pair = round.slots[first].pair;
    while (last < std::ssize(round.slots) && round.slots[last].pair == pair) ++last;
    visit(plan_.geometry().stacked() ? pair + 0.5 : 0.0, Range{first, last});
  }
}

template <class T>
void BandedMeasurement<T>::add_image(const std::complex<T>* values, const T* weights, T* image,
                                     const Execution& execution) {
  const FftKernels<T>& fft = FftKernels<T>::get();
  reserve();
  for (const Round& round : rounds_) {
    execution.progress("gridding", static_cast<double>(&round - rounds_.data()) / rounds_.size());
    team_.for_each(std::ssize(round.stacks), [&](Index index, int worker) {
      const Stack& stack = round.stacks[index];
      const Index planes = stack.planes.end - stack.planes.begin;
      Pack<T>* line = space_.lines[worker].data();
      std::memset(line, 0, planes * line_pitch() * sizeof(Pack<T>));
      for_sweeps(stack, line, [&](const Sweep<T>& sweep) {
        kernels_.spread(plan_.stencil(), sweep, values, weights);
      });
      for (Index plane = 0; plane < planes; ++plane, line += line_pitch()) {
        kernels_.add_square(line + along_u_.length, 0, false, {line, lanes});
        fft.forward(along_u_, line, 1, nullptr);
        kernels_.to_squares(line, column_positions_, &space_.squares[stack.slots[plane] * lanes],
                            round.pitch());
      }
    });
    for_strips([&](const Screen<T>& screen, Index column, std::span<Pack<T>> line) {
      const Pack<T>* squares = &space_.squares[column / lanes * round.pitch()];
      std::fill_n(screen.pixels.data(), screen.pixels.size(), T{0});
      for_pairs(round, [&](double plane, Range slots) {
        std::memset(line.data(), 0, line.size_bytes());
        for (Index i = slots.begin; i < slots.end; ++i) {
          kernels_.add_square(squares + i * lanes, round.slots[i].row, round.slots[i].mirrored,
                              line);
        }
        fft.forward(along_v_, line.data(), 1, nullptr);
        kernels_.project(line.data(), row_positions_, plane, screen);
      });
      const Index count = std::min(lanes, image_.width - column);
      for (Index y = 0; y < image_.height; ++y) {
        T* row = image + y * image_.width + column;
        if (y + rows_ahead < image_.height)
          __builtin_prefetch(row + rows_ahead * image_.width, 1, 2);
        for (Index x = 0; x < count; ++x) {
          row[x] += screen.pixels[y * lanes + x] * screen.corrections[y * lanes + x];
        }
      }
    });
  }
}

template <class T>
void BandedMeasurement<T>::add_visibilities(const T* image, std::complex<T>* values,
                                            const Execution& execution) {
  const FftKernels<T>& fft = FftKernels<T>::get();
  reserve();
  for (const Round& round : rounds_) {
    execution.progress("predicting", static_cast<double>(&round - rounds_.data()) / rounds_.size());
    for_strips([&](const Screen<T>& screen, Index column, std::span<Pack<T>> line) {
      const Index count = std::min(lanes, image_.width - column);
      if (count < lanes) std::fill_n(screen.pixels.data(), screen.pixels.size(), T{0});
      for (Index y = 0; y < image_.height; ++y) {
        const T* row = image + y * image_.width + column;
        if (y + rows_ahead < image_.height)
          __builtin_prefetch(row + rows_ahead * image_.width, 0, 2);
        for (Index x = 0; x < count; ++x) {
          screen.pixels[y * lanes + x] = row[x] * screen.corrections[y * lanes + x];
        }
      }
      Pack<T>* squares = &space_.squares[column / lanes * round.pitch()];
      for_pairs(round, [&](double plane, Range slots) {
        std::memset(line.data(), 0, line.size_bytes());
        kernels_.lift(screen, plane, row_positions_, line.data());
        fft.inverse(along_v_, line.data(), 1, nullptr);
        for (Index i = slots.begin; i < slots.end; ++i) {
          kernels_.take_square(line, round.slots[i].row, round.slots[i].mirrored,
                               squares + i * lanes);
        }
      });
    });
    team_.for_each(std::ssize(round.stacks), [&](Index index, int worker) {
      const Stack& stack = round.stacks[index];
      Pack<T>* lines = space_.lines[worker].data();
      for (Index plane = 0; plane < stack.planes.end - stack.planes.begin; ++plane) {
        Pack<T>* line = lines + plane * line_pitch();
        std::memset(line, 0, along_u_.length * sizeof(Pack<T>));
        kernels_.from_squares(&space_.squares[stack.slots[plane] * lanes], round.pitch(),
                              column_positions_, line);
        fft.inverse(along_u_, line, 1, nullptr);
        std::copy_n(line, lanes, line + along_u_.length);
      }
      for_sweeps(stack, lines, [&](const Sweep<T>& sweep) {
        kernels_.interpolate(plan_.stencil(), sweep, values);
      });
    });
  }
}

template class BandedMeasurement<float>;
template class BandedMeasurement<double>;

}  // namespace skerry::radio
