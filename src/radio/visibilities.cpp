#include "skerry/visibilities.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

void require_shape(const char* name, const Array& array, const Shape& shape) {
  if (array.shape() != shape) {
    throw InputError(fmt::format("the {} have the shape {}, where {} is needed", name,
                                 to_string(array.shape()), to_string(shape)));
  }
}

void check_rows(const VisibilityArrays::Rows& data, const Window& window, Index antennas) {
  const Index rows = data.times.size();
  const Index correlations = std::ssize(window.correlations);
  if (rows == 0 || window.row_size() == 0) throw InputError("there are no visibilities");
  require_shape("uvw", data.uvw, {rows, 3});
  require_shape("antennas", data.antennas, {rows, 2});
  require_shape("weights", data.weights, {rows, window.channels(), correlations});
  require_shape("values", data.values, {rows, window.channels(), correlations, 2});
  if (data.values.dtype() != DType::float32 || data.weights.dtype() != DType::float32) {
    throw InputError("visibilities and their weights must be in single precision");
  }
  if (window.widths.size() != window.frequencies.size()) {
    throw InputError("each channel needs one width");
  }
  for (const double frequency : window.frequencies) {
    if (!(frequency > 0 && std::isfinite(frequency)))
      throw InputError(fmt::format("frequencies must be positive, not {}", frequency));
  }
  for (Index i = 0; i < 2 * rows; ++i) {
    if (!std::isfinite(data.times[i / 2])) throw InputError("the times must be finite");
    if (!(data.antennas[i] >= 0 && data.antennas[i] < static_cast<double>(antennas))) {
      throw InputError(fmt::format("row {} has antenna {}, but there are {} antennas", i / 2,
                                   data.antennas[i], antennas));
    }
  }
}

class ArraySource final : public VisibilitySource {
 public:
  explicit ArraySource(VisibilityArrays arrays) : arrays_(std::move(arrays)) {
    Observation& observation = arrays_.observation;
    if (arrays_.windows.empty() || arrays_.windows.size() != observation.windows.size()) {
      throw InputError("there must be one set of arrays for each window, and at least one");
    }
    for (std::size_t i = 0; i < arrays_.windows.size(); ++i) {
      Window& window = observation.windows[i];
      const Array& times = arrays_.windows[i].times;
      check_rows(arrays_.windows[i], window, std::ssize(observation.antennas));
      std::map<double, Index> counts;
      for (Index row = 0; row < times.size(); ++row) ++counts[times[row]];
      window.times.clear();
      window.row_counts.clear();
      window.row_ranges.clear();
      for (const auto& [time, count] : counts) {
        window.times.push_back(time);
        window.row_counts.push_back(count);
      }
    }
    observation.count_rows();
  }

  const Observation& observation() const override { return arrays_.observation; }
  void rewind() override { window_ = row_ = 0; }

  bool read(Chunk& chunk) override {
    if (window_ == std::ssize(arrays_.windows)) return false;
    const VisibilityArrays::Rows& data = arrays_.windows[window_];
    const Index size = observation().windows[window_].row_size();
    const Index rows = std::min(chunk_rows(size), data.times.size() - row_);
    chunk.window = window_;
    chunk.first = row_;
    chunk.resize(rows, size);
    data.times.read(row_, chunk.times);
    data.uvw.read(3 * row_, {chunk.uvw.data()->data(), 3 * chunk.uvw.size()});
    for (Index i = 0; i < 2 * rows; ++i) {
      chunk.antennas[i / 2][i % 2] = static_cast<std::int32_t>(data.antennas[2 * row_ + i]);
    }
    std::copy_n(data.values.data<std::complex<float>>() + row_ * size, rows * size,
                chunk.values.data());
    std::copy_n(data.weights.data<float>() + row_ * size, rows * size, chunk.weights.data());
    chunk.drop_invalid();
    row_ += rows;
    if (row_ == data.times.size()) {
      ++window_;
      row_ = 0;
    }
    return true;
  }

 private:
  VisibilityArrays arrays_;
  Index window_ = 0;
  Index row_ = 0;
};

class ArraySink final : public VisibilitySink {
 public:
  explicit ArraySink(std::vector<VisibilityArrays::Rows> windows) : windows_(std::move(windows)) {}

  void write(const Chunk& chunk) override {
    const VisibilityArrays::Rows& data = windows_[chunk.window];
    const Index start = chunk.first * std::ssize(chunk.values) / chunk.rows();
    data.times.write(chunk.first, chunk.times);
    data.uvw.write(3 * chunk.first, {chunk.uvw.data()->data(), 3 * chunk.uvw.size()});
    std::copy_n(chunk.antennas.data()->data(), 2 * chunk.rows(),
                data.antennas.data<double>() + 2 * chunk.first);
    std::ranges::copy(chunk.values, data.values.data<std::complex<float>>() + start);
    std::ranges::copy(chunk.weights, data.weights.data<float>() + start);
  }

 private:
  std::vector<VisibilityArrays::Rows> windows_;
};

}  // namespace

Index Window::rows() const { return std::reduce(row_counts.begin(), row_counts.end()); }

void Observation::count_rows() {
  start = HUGE_VAL;
  visibilities = 0;
  for (const Window& window : windows) {
    start = std::min(start, window.times.front());
    visibilities += window.rows() * window.channels();
  }
}

void Chunk::resize(Index rows, Index row_size) {
  times.resize(rows);
  antennas.resize(rows);
  uvw.resize(rows);
  values.resize(rows * row_size);
  weights.resize(rows * row_size);
}

void Chunk::drop_invalid() {
  const float* parts = reinterpret_cast<const float*>(values.data());
  float* kept = weights.data();
  const Index count = std::ssize(weights);
  for (Index i = 0; i < count; ++i) {
    const float size = std::abs(parts[2 * i]) + std::abs(parts[2 * i + 1]) + kept[i];
    const float positive = kept[i] > 0 ? kept[i] : 0;
    kept[i] = size < HUGE_VALF ? positive : 0;
  }
  for (Index row = 0; row < rows(); ++row) {
    if (std::isfinite(uvw[row][0] + uvw[row][1] + uvw[row][2])) continue;
    uvw[row] = {};
    std::fill_n(kept + row * (count / rows()), count / rows(), 0.0F);
  }
}

std::unique_ptr<VisibilitySource> array_source(const VisibilityArrays& arrays) {
  return std::make_unique<ArraySource>(arrays);
}

std::unique_ptr<VisibilitySink> array_sink(const Observation& observation,
                                           VisibilityArrays& arrays) {
  arrays = {observation, {}};
  for (const Window& window : observation.windows) {
    const Index rows = window.rows();
    const Index correlations = std::ssize(window.correlations);
    arrays.windows.push_back({Array({rows}, DType::float64), Array({rows, 2}, DType::float64),
                              Array({rows, 3}, DType::float64),
                              Array({rows, window.channels(), correlations, 2}, DType::float32),
                              Array({rows, window.channels(), correlations}, DType::float32)});
  }
  return std::make_unique<ArraySink>(arrays.windows);
}

}  // namespace skerry::radio
