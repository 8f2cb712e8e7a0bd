#include "field/large_scales.hpp"

#include <cmath>
#include <complex>
#include <numbers>
#include <utility>

#include "core/kernels/maths.hpp"
#include "field/kernels/gpu.hpp"

namespace skerry::field {
namespace {

using std::numbers::pi;

// H is a step blurred by a Gaussian, whose transform falls to 4e-5 across the padding.
// The other two are in units of that blur.
constexpr double blur_times_gap = 4.5;
constexpr double step_position = 5;
constexpr double window_end = 9.5;

constexpr Index block_width = 256;

/// Appends the Gauss-Legendre rule on [low, high].
void add_panel(double low, double high, int order, std::vector<double>& nodes,
               std::vector<double>& weights) {
  for (int i = order - 1; i >= 0; --i) {
    double x = std::cos(pi * (i + 0.75) / (order + 0.5));
    double slope = 1;
    for (int newton = 0; newton < 4; ++newton) {
      double value = x;
      double previous = 1;
      for (int n = 2; n <= order; ++n) {
        previous = std::exchange(value, ((2 * n - 1) * x * value - (n - 1) * previous) / n);
      }
      slope = order * (x * value - previous) / (x * x - 1);
      x -= value / slope;
    }
    nodes.push_back(low + (high - low) * (x + 1) / 2);
    weights.push_back((high - low) / ((1 - x * x) * slope * slope));
  }
}

/// Where the spectrum stops being flat, or for a table that starts at 0, its second row.
double first_bend(const SignalPower& power) {
  const std::vector<double> knots = power.knots();
  return knots[0] > 0 ? knots[0] : knots.size() > 1 ? knots[1] : pi;
}

template <class T>
MatrixView<const T> matrix(const Grid<T>& grid) {
  return {grid.row(0), grid.extents().rows(), grid.extents().x, grid.pitch()};
}

/// out[z, y, first + x] += sum of along_z[z, i] along_y[y, j] terms[i, j, k] along_x[k, x]
template <class T>
void expand_block(const auto& maths, const Grid<T>& terms, const Grid<T>& along_z,
                  const Grid<T>& along_y, const Grid<T>& along_x, const Grid<T>& out, Index first) {
  const Extents& size = terms.extents();
  const Index columns = std::min(along_x.extents().x, out.extents().x - first);
  const Index pitch = round_up(columns, lanes);
  const Index plane = size.y * pitch;
  const Index planes = out.extents().z;
  const Buffer<T> by_x(size.z * plane, out.gpu());
  const Buffer<T> by_z(planes * plane, out.gpu());
  maths.multiply_add(matrix(terms), matrix(along_x), {by_x.data(), size.rows(), columns, pitch});
  for (Index row = 0; !out.gpu() && row < size.rows(); ++row) {
    std::fill(&by_x[row * pitch + columns], &by_x[row * pitch] + pitch, T{0});
  }
  maths.multiply_add(matrix(along_z), {by_x.data(), size.z, plane, plane},
                     {by_z.data(), planes, plane, plane});
  for (Index z = 0; z < planes; ++z) {
    maths.multiply_add(
        matrix(along_y), {&by_z[z * plane], size.y, columns, pitch},
        {out.row(z * out.extents().y) + first, out.extents().y, columns, out.pitch()});
  }
}

template <class T, class Entry>
Grid<T> make_matrix(Index rows, Index columns, const Entry& entry) {
  Grid<T> result({1, rows, columns});
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; ++column) {
      result.row(row)[column] = static_cast<T>(entry(row, column));
    }
  }
  return result;
}

/// The transform of cos(k lag), for lags up to half of an even period, at the period's frequencies.
class TruncatedCosines {
 public:
  TruncatedCosines(const std::vector<double>& wavenumbers, Index period) : period_(period) {
    for (const double k : wavenumbers) {
      numerators_.push_back(std::sin(static_cast<double>(period) * k / 2) * std::sin(k) / 2);
      haversines_.push_back(haversine(k));
    }
    for (Index j = 0; 2 * j <= period; ++j) {
      grid_haversines_.push_back(
          haversine(2 * pi * static_cast<double>(j) / static_cast<double>(period)));
    }
  }

  Index nodes() const { return std::ssize(numerators_); }
  Index frequencies() const { return std::ssize(grid_haversines_); }
  double operator()(Index frequency, Index node) const {
    if (period_ == 1) return 1;
    const double sign = frequency % 2 == 0 ? 1 : -1;
    return sign * numerators_[node] / (haversines_[node] - grid_haversines_[frequency]);
  }

 private:
  static double haversine(double angle) { return std::pow(std::sin(angle / 2), 2); }

  Index period_;
  std::vector<double> numerators_;
  std::vector<double> haversines_;
  std::vector<double> grid_haversines_;
};

/// Row i holds cos(k i), sin(k i) for each k. An absent axis has the one term 1.
template <class T>
Grid<T> waves(const std::vector<double>& wavenumbers, Index length) {
  Grid<T> result({1, length, length == 1 ? 1 : 2 * std::ssize(wavenumbers)});
  for (Index node = 0; node < std::ssize(wavenumbers); ++node) {
    const std::complex<double> step = std::polar(1.0, wavenumbers[node]);
    std::complex<double> phase = 1;
    for (Index i = 0; i < length; ++i, phase *= step) {
      result.row(i)[2 * node] = static_cast<T>(phase.real());
      result.row(i)[2 * node + 1] = static_cast<T>(phase.imag());
    }
  }
  return result;
}

}  // namespace

LargeScales::LargeScales(const SignalPower& power, Index gap) : power_(power), gap_(gap) {
  const Extents& image = power.window();
  const double end = window_end * blur_times_gap / static_cast<double>(gap);
  // Bends in the spectrum limit the accuracy, so take more nodes where they are cheap.
  // An even order keeps the nodes off the grid's own frequencies.
  const int order = image.dimensions() == 3   ? 6
                    : image.size() > 4096     ? 8
                    : image.dimensions() == 2 ? 12
                                              : 32;
  const int halved_order = image.dimensions() == 3 ? 2 : order / 2;
  const double bend = first_bend(power);
  AxisValues weights;
  for (int axis = 0; axis < 3; ++axis) {
    const auto length = static_cast<double>(image.axes()[axis]);
    std::vector<double>& nodes = wavenumbers_[axis];
    if (length == 1) {
      nodes = {0};
      weights[axis] = {1};
      continue;
    }
    // A panel spans at most one turn of the longest lag. The first is halved down to the bend.
    const int panels = std::max(5, static_cast<int>(std::ceil(end * length / (2 * pi))));
    const double width = end / panels;
    const int halvings =
        std::clamp(static_cast<int>(std::ceil(std::log2(width / bend))) + 1, 1, 24);
    for (int level = halvings; level >= 0; --level) {
      const double high = std::ldexp(width, -level);
      add_panel(level == halvings ? 0 : high / 2, high, level < 2 ? order : halved_order, nodes,
                weights[axis]);
    }
    for (int panel = 1; panel < panels; ++panel) {
      add_panel(panel * width, (panel + 1) * width, order, nodes, weights[axis]);
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) weights[axis][i] *= window(nodes[i]) / pi;
  }
  variances_.resize(weights[0].size() * weights[1].size() * weights[2].size());
  power.evaluate(wavenumbers_, variances_);
  multiply_separable(weights, variances_);
}

double LargeScales::reach(Index gap) {
  return step_position * blur_times_gap / static_cast<double>(gap);
}

double LargeScales::window(double k) const {
  const double position = k * static_cast<double>(gap_) / blur_times_gap;
  if (position == 0 || position > window_end) return position == 0 ? 1 : 0;
  return std::erfc((position - step_position) / std::numbers::sqrt2) / 2;
}

void LargeScales::remove_from(ModeValues& modes) const {
  AxisValues windows = wavenumbers_of(modes);
  for (auto& axis : windows) {
    for (double& k : axis) k = window(k);
  }
  for (Index row = 0; row < modes.stored().rows(); ++row) {
    const double across = windows[0][row / modes.stored().y] * windows[1][row % modes.stored().y];
    for (Index x = 0; x < modes.stored().x && across * windows[2][x] > 0; ++x) {
      modes.row(row)[x] *= 1 - across * windows[2][x];
    }
  }
}

std::vector<double> LargeScales::variances(int beam_exponent) const {
  std::vector<double> result = variances_;
  multiply_separable(power_.beam(wavenumbers_, beam_exponent), result);
  return result;
}

void LargeScales::add_covariance(ModeValues& eigenvalues, int beam_exponent) const {
  // Only the last axis is taken in blocks, and first, so a far longer one takes its place.
  const auto lengths = eigenvalues.stored().axes();
  std::array<Index, 3> axes = {0, 1, 2};
  if (const auto longest = std::ranges::max_element(lengths); *longest > 2 * lengths[2])
    std::swap(axes[longest - lengths.begin()], axes[2]);
  const auto cosines = [&](Index axis) {
    return TruncatedCosines(wavenumbers_[axis], eigenvalues.grid().axes()[axis]);
  };
  const auto steps_in = [&](Index rows, Index columns) {
    const std::array<Index, 3> steps = {rows * columns, columns, 1};
    return Extents{steps[axes[0]], steps[axes[1]], steps[axes[2]]};
  };
  const TruncatedCosines z = cosines(axes[0]);
  const TruncatedCosines y = cosines(axes[1]);
  const TruncatedCosines x = cosines(axes[2]);
  const auto along_z = make_matrix<double>(z.frequencies(), z.nodes(), z);
  const auto along_y = make_matrix<double>(y.frequencies(), y.nodes(), y);
  const Grid<double> terms({z.nodes(), y.nodes(), x.nodes()});
  const std::vector<double> values = variances(beam_exponent);
  const Extents from = steps_in(std::ssize(wavenumbers_[1]), std::ssize(wavenumbers_[2]));
  for (Index row = 0; row < terms.extents().rows(); ++row) {
    const double* line = &values[row / y.nodes() * from.z + row % y.nodes() * from.y];
    for (Index i = 0; i < x.nodes(); ++i) terms.row(row)[i] = line[i * from.x];
  }
  const Extents to = steps_in(lengths[1], lengths[2]);
  const Index height = y.frequencies();
  for (Index first = 0; first < x.frequencies(); first += block_width) {
    const Index columns = std::min(block_width, x.frequencies() - first);
    const auto along_x = make_matrix<double>(
        x.nodes(), columns, [&](Index node, Index column) { return x(first + column, node); });
    const Grid<double> block({z.frequencies(), height, columns});
    expand_block(MathsKernels<double>::get(), terms, along_z, along_y, along_x, block, 0);
    for (Index row = 0; row < block.extents().rows(); ++row) {
      double* sums =
          &eigenvalues.values()[row / height * to.z + row % height * to.y + first * to.x];
      for (Index i = 0; i < columns; ++i) sums[i * to.x] += block.row(row)[i];
    }
  }
}

template <class T>
LargeScaleWaves<T>::LargeScaleWaves(const LargeScales& scales, const Extents& window,
                                    int beam_exponent, double unit)
    : wavenumbers_x_(scales.wavenumbers()[2]),
      along_z_(waves<T>(scales.wavenumbers()[0], window.z)),
      along_y_(waves<T>(scales.wavenumbers()[1], window.y)) {
  const Grid<T> first_block = waves<T>(wavenumbers_x_, std::min(block_width, window.x));
  const Extents terms = {along_z_.extents().x, along_y_.extents().x, first_block.extents().x};
  along_x_ = make_matrix<T>(terms.x, first_block.extents().y,
                            [&](Index term, Index x) { return first_block.row(x)[term]; });
  const std::vector<double> variances = scales.variances(beam_exponent);
  const Index nodes_y = std::ssize(scales.wavenumbers()[1]);
  amplitudes_ = Grid<T>(terms);
  for (Index row = 0; row < terms.rows(); ++row) {
    const Index first = (row / terms.y / 2 * nodes_y + row % terms.y / 2) * (terms.x / 2);
    for (Index term = 0; term < terms.x; ++term) {
      const double amplitude = std::sqrt(variances[first + term / 2]) / unit;
      amplitudes_.row(row)[term] = static_cast<T>(amplitude < 1e-20 ? 0 : amplitude);
    }
  }
}

template <class T>
void LargeScaleWaves<T>::add_draw(const StreamKey& key, const Grid<T>& field, Team& team) const {
  const Extents& size = amplitudes_.extents();
  const Grid<T> terms(size);
  NormalStream stream(key, 0);
  for (Index row = 0; row < size.rows(); ++row) {
    T* values = terms.row(row);
    const T* amplitudes = amplitudes_.row(row);
    stream.fill(values, size.x);
    for (Index i = 0; i < size.x; ++i) values[i] *= amplitudes[i];
  }
  team.for_each(ceil_div(field.extents().x, block_width), [&](Index block, int) {
    Grid<T> shifted(size);
    for (Index i = 0; i < size.x; i += 2) {
      const auto phase = static_cast<std::complex<T>>(
          std::polar(1.0, wavenumbers_x_[i / 2] * static_cast<double>(block * block_width)));
      for (Index row = 0; row < size.rows(); ++row) {
        const T* term = terms.row(row) + i;
        shifted.row(row)[i] = term[0] * phase.real() + term[1] * phase.imag();
        shifted.row(row)[i + 1] = term[1] * phase.real() - term[0] * phase.imag();
      }
    }
    shifted.move_to(team.gpu());
    const auto expand = [&](const auto& maths) {
      expand_block(maths, shifted, along_z_, along_y_, along_x_, field, block * block_width);
    };
    team.gpu() ? expand(GpuImageKernels<T>::get(*team.gpu())) : expand(MathsKernels<T>::get());
  });
}

template class LargeScaleWaves<float>;
template class LargeScaleWaves<double>;

}  // namespace skerry::field
