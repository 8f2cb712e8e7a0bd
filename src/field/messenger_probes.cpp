#include "field/messenger_probes.hpp"

#include <fmt/format.h>

#include <numbers>

namespace skerry::field {
namespace {

constexpr std::array<const char*, patterns> pattern_names = {"mean", "cosine", "sine"};

double pattern(Index which, Index position, Index length) {
  const auto wave = root_of_unity(-position, length);
  return which == 0 ? 1 : which == 1 ? wave.real() : wave.imag();
}

template <class T>
double root_mean_square(const Grid<T>& image) {
  double squares = 0;
  for (Index row = 0; row < image.extents().rows(); ++row) {
    for (const double value : std::span(image.row(row), image.extents().x))
      squares += value * value;
  }
  return std::sqrt(squares / static_cast<double>(image.extents().size()));
}

template <class T>
std::vector<Index> largest_pixels(const Grid<T>& image) {
  const Extents& size = image.extents();
  const Index part = ceil_div(size.size(), 8);
  std::vector<std::pair<T, Index>> largest(ceil_div(size.size(), part), {-1, 0});
  for (Index row = 0, pixel = 0, index = 0; row < size.rows(); ++row) {
    for (Index x = 0; x < size.x; ++x, ++pixel) {
      if (pixel == (index + 1) * part) ++index;
      const T magnitude = std::abs(image.row(row)[x]);
      if (magnitude > largest[index].first) largest[index] = {magnitude, pixel};
    }
  }
  std::ranges::sort(largest, std::greater());
  std::vector<Index> pixels;
  pixels.reserve(largest.size());
  for (const auto& entry : largest) pixels.push_back(entry.second);
  return pixels;
}

}  // namespace

template <class T>
Relaxation measure_relaxation(const MessengerModel<T>& model, Index limit,
                              const Execution& execution, Team& team) {
  // No pixel's posterior is much narrower than this root, so the start is then lost in it.
  const double goal = 0.03 * std::sqrt(std::min(model.variance, model.pixel_variance));
  QuietChain<T> chain(model, Gpu::of(execution), team);
  chain.start();
  const Grid<T> remainder(model.image);
  double progress = 0;
  for (Index steps = 0, check = 4;; ++steps) {
    execution.progress("measuring burn-in", progress);
    chain.step(false, steps == check ? &remainder : nullptr);
    if (steps < check) continue;
    const double size = root_mean_square(remainder);
    if (size <= goal) return {steps, largest_pixels(remainder)};
    if (steps >= limit) return {std::nullopt, largest_pixels(remainder)};
    progress =
        std::max(0.0, 1 - std::log(size / goal) / std::log(std::sqrt(model.pixel_variance) / goal));
    check = std::min(limit, check + check / 4);
  }
}

template <class T>
MessengerProbes<T>::MessengerProbes(const MessengerModel<T>& model, std::vector<Index> pixels,
                                    const Shape& shape)
    : pixels_(std::move(pixels)),
      strips_(ceil_div(model.spans[0].count, strip_width)),
      column_patterns_(model.image.rows() > 1 ? patterns : 1),
      tables_{{},
              Buffer<T[patterns]>(model.plan.layout().rows()),
              Buffer<Pack<T>>(strips_ * patterns)} {
  const Extents& image = model.image;
  const Extents& layout = model.plan.layout();
  const bool folded = image.rows() == 1;
  const Index columns = model.spans[0].count;
  for (const Index pixel : pixels_) {
    const Index row = folded ? pixel / columns : layout.row_from(image, pixel / columns);
    const Index column = pixel % columns;
    tables_.places.push_back({column / strip_width, row * strip_width + column % strip_width});
    names_.push_back("pixel " + pixel_name(pixel, shape));
  }
  for (Index j = 0; j < column_patterns_; ++j) {
    for (Index i = 0; i < patterns; ++i) {
      names_.push_back(folded ? fmt::format("mode ({})", pattern_names[i])
                              : fmt::format("mode ({}, {})", pattern_names[i], pattern_names[j]));
    }
  }
  for (Index row = 0; row < layout.rows(); ++row) {
    if (model.spans[row].count == 0) continue;
    if (runs_.empty() || runs_.back().end != row) runs_.push_back({row, row});
    ++runs_.back().end;
    for (Index i = 0; i < patterns; ++i) {
      tables_.along_rows[row][i] =
          static_cast<T>(folded              ? pattern(i, row * columns, image.x)
                         : image.z > image.y ? pattern(i, row / layout.y, image.z)
                                             : pattern(i, row % layout.y, image.y));
    }
  }
  for (Index column = 0; column < columns; ++column) {
    for (Index j = 0; j < patterns; ++j) {
      T* entries =
          reinterpret_cast<T*>(&tables_.along_columns[column / strip_width * patterns + j]);
      entries[column % strip_width] = static_cast<T>(pattern(j, column, columns));
    }
  }
}

template <class T>
typename MessengerProbes<T>::Readings MessengerProbes<T>::blank_readings() const {
  return {std::vector<double>(names_.size()), std::vector<typename Readings::Waves>(strips_)};
}

template <class T>
void MessengerProbes<T>::read_strip(Index strip, const Pack<T>* signal, Readings& readings) const {
  for (std::size_t i = 0; i < tables_.places.size(); ++i) {
    if (tables_.places[i].strip != strip) continue;
    readings.values[i] = reinterpret_cast<const T*>(signal)[tables_.places[i].offset];
  }
  readings.strips[strip] = {};
  for (const Range& run : runs_) {
    kernels_.project(signal + run.begin, run.end - run.begin, &tables_.along_rows[run.begin],
                     &tables_.along_columns[strip * patterns], readings.strips[strip].sums);
  }
}

template <class T>
void MessengerProbes<T>::finish(Readings& readings) const {
  auto value = readings.values.begin() + std::ssize(tables_.places);
  for (Index j = 0; j < column_patterns_; ++j) {
    for (Index i = 0; i < patterns; ++i, ++value) {
      *value = 0;
      for (const auto& strip : readings.strips) *value += strip.sums[i][j];
    }
  }
}

template Relaxation measure_relaxation(const MessengerModel<float>&, Index, const Execution&,
                                       Team&);
template Relaxation measure_relaxation(const MessengerModel<double>&, Index, const Execution&,
                                       Team&);
template class MessengerProbes<float>;
template class MessengerProbes<double>;

}  // namespace skerry::field
