// The Wiener solver's kernels and its pyramid's. A GPU's team always hands them all rows.

#include "field/kernels/wiener.hpp"

#include "cuda/cells.hpp"
#include "cuda/random.hpp"
#include "field/kernels/gpu.hpp"
#include "field/kernels/pyramid.hpp"
#include "solve/moments.hpp"

namespace skerry::cuda {

template <class T>
struct Vectors {
  View<T> noise;
  View<T> residual;
  View<T> direction;
  View<T> signal;
  View<T> work;
  T v;

  explicit Vectors(const field::WienerArrays<T>& arrays)
      : noise(arrays.noise),
        residual(arrays.residual),
        direction(arrays.direction),
        signal(arrays.signal),
        work(arrays.work),
        v(static_cast<T>(arrays.local_variance)) {}

  /// c
  SKERRY_DEVICE T weight(T variance) const {
    return variance > 0 ? 1 / (v + std::max<T>(variance - 1, 0)) : 0;
  }
};

template <class T>
class Wiener final : public field::WienerKernels<T> {
 public:
  using Arrays = field::WienerArrays<T>;

  void subtract_simulation(const Arrays& arrays, const Grid<T>& data, const Grid<T>& seen,
                           const StreamKey& key, Range /*rows*/) const override {
    const Extents& size = data.extents();
    // The host has a stream for each block of rows.
    const Index block = ceil_div(16384, size.x);
    const Index packs = ceil_div(size.x, 2 * lanes);
    for_normals<T>(
        key, ceil_div(size.rows(), block), 0, block, std::min(block, size.rows()) * packs,
        [block, packs = Divisor(packs), rows = size.rows(), pitch = data.pitch(),
         normals = arrays.direction.row(0)] SKERRY_KERNEL(Index stream, Index n, int lane,
                                                          Complex<T> pair) {
          const Index row = packs(static_cast<int>(n));
          if (stream * block + row >= rows) return;
          T* pack = normals + (stream * block + row) * pitch + (n - row * packs.value) * 2 * lanes;
          pack[lane] = pair.re;
          pack[lane + lanes] = pair.im;
        });
    for_cells(size, [a = Vectors<T>(arrays), real = View<T>(data),
                     simulated = View<T>(seen)] SKERRY_KERNEL(Cell at) {
      const T variance = a.noise[at];
      const T gap = real[at] - simulated[at] - std::sqrt(variance) * a.direction[at];
      a.residual[at] = variance > 0 ? gap : 0;
      a.direction[at] = 0;
    });
  }

  Sums step(const Arrays& arrays, const Grid<T>& change, double alpha,
            Range /*rows*/) const override {
    return sum_cells(arrays.noise.extents(),
                     [a = Vectors<T>(arrays), moves = View<T>(change),
                      length = static_cast<T>(alpha)] SKERRY_KERNEL(Cell at, Sums & sums) {
                       const T variance = a.noise[at];
                       const T move = moves[at];
                       const T product = variance * a.direction[at] + a.work[at];
                       const T r = variance > 0 ? a.residual[at] - length * product : 0;
                       const T s = a.signal[at] + length * move;
                       a.residual[at] = r;
                       a.signal[at] = s;
                       a.work[at] = a.weight(variance) * r;
                       sums[0] += s;
                       sums[1] += s * s;
                       sums[2] += move * move;
                       sums[3] += std::max<T>(r * r - variance * T(0.02 * 0.02), 0);
                     });
  }

  Sums inpaint(const Arrays& arrays, const Grid<T>& smooth, Range /*rows*/) const override {
    return sum_cells(
        arrays.work.extents(),
        [a = Vectors<T>(arrays), coarse = View<T>(smooth)] SKERRY_KERNEL(Cell at, Sums & sums) {
          T t = coarse.interpolated(at);
          if (a.noise.holds(at)) {
            const T c = a.weight(a.noise[at]);
            const T gap = a.residual[at] - t;
            t += c * a.v * gap;
            sums[0] += t * t;
            sums[1] += (c - c * a.v * c) * gap * gap;
          }
          a.work[at] = t;
        });
  }

  void begin_direction(const Arrays& arrays, const Grid<T>& smooth, double beta,
                       Range /*rows*/) const override {
    for_cells(arrays.noise.extents(), [a = Vectors<T>(arrays), coarse = View<T>(smooth),
                                       memory = static_cast<T>(beta)] SKERRY_KERNEL(Cell at) {
      const T c = a.weight(a.noise[at]);
      const T g = a.work[at];
      const T h = (c - c * a.v * c) * (a.residual[at] - coarse.interpolated(at));
      const T local = c * a.v * g + h;
      a.direction[at] = memory * a.direction[at] + local;
      a.work[at] = g - local;
    });
  }

  Sums finish_direction(const Arrays& arrays, const Grid<T>& smooth,
                        Range /*rows*/) const override {
    return sum_cells(
        arrays.noise.extents(),
        [a = Vectors<T>(arrays), coarse = View<T>(smooth)] SKERRY_KERNEL(Cell at, Sums & sums) {
          const T variance = a.noise[at];
          const T p = a.direction[at] + a.weight(variance) * coarse.interpolated(at);
          a.direction[at] = p;
          sums[0] += variance * p * p;
        });
  }

  void clear_padding(const Arrays& arrays, Range /*rows*/) const override {
    for_cells(arrays.work.extents(), [a = Vectors<T>(arrays)] SKERRY_KERNEL(Cell at) {
      if (!a.noise.holds(at)) a.work[at] = 0;
    });
  }

  Sums dot(const Grid<T>& a, const Grid<T>& b, Range /*rows*/) const override {
    return sum_cells(a.extents(), [x = View<T>(a), y = View<T>(b)] SKERRY_KERNEL(
                                      Cell at, Sums & sums) { sums[0] += x[at] * y[at]; });
  }

  void add(const Grid<T>& in, T factor, T offset, const Grid<T>& out,
           Range /*rows*/) const override {
    for_cells(in.extents(), [factor, offset, x = View<T>(in), y = View<T>(out)] SKERRY_KERNEL(
                                Cell at) { y[at] += factor * x[at] + offset; });
  }
};

template <class T>
struct Level {
  View<T> mass[8] = {};
  View<T> step;
  View<T> values;
  View<T> guess;
  /// How far the neighbours reach along y and z: 0 or 1.
  int reach_y;
  int reach_z;

  explicit Level(const field::PyramidLevel<T>& level)
      : step(level.step),
        values(level.values),
        guess(level.guess),
        reach_y(level.mass.size() > 2),
        reach_z(level.mass.size() > 4) {
    for (std::size_t kind = 0; kind < level.mass.size(); ++kind)
      mass[kind] = View<T>(level.mass[kind]);
  }

  /// values - mass guess
  SKERRY_DEVICE T misfit(Cell at) const {
    T sum = 0;
#pragma unroll
    for (int i = 0; i < 27; ++i) {
      const Cell by = {i / 9 - 1, i / 3 % 3 - 1, i % 3 - 1};
      if (by.z * by.z > reach_z || by.y * by.y > reach_y) continue;
      const Cell lower = {at.z + std::min(by.z, 0), at.y + std::min(by.y, 0),
                          at.x + std::min(by.x, 0)};
      sum += mass[4 * by.z * by.z + 2 * by.y * by.y + by.x * by.x].wrapped(lower) *
             guess.wrapped({at.z + by.z, at.y + by.y, at.x + by.x});
    }
    return values[at] - sum;
  }
};

template <class T>
class Pyramid final : public field::PyramidKernels<T> {
 public:
  using Arrays = field::PyramidLevel<T>;

  void coarsen(const Grid<T>& fine, const field::Stencils& stencils, const Grid<T>& coarse,
               bool add, Range /*rows*/) const override {
    for_cells(coarse.extents(),
              [stencils, add, from = View<T>(fine), to = View<T>(coarse)] SKERRY_KERNEL(Cell at) {
                T sum = add ? to[at] : 0;
                stencils[0].for_taps(at.z, from.size.z, [&](int z, double z_weight) {
                  stencils[1].for_taps(at.y, from.size.y, [&](int y, double y_weight) {
                    stencils[2].for_taps(at.x, from.size.x, [&](int x, double x_weight) {
                      sum += static_cast<T>(z_weight * y_weight * x_weight) * from[{z, y, x}];
                    });
                  });
                });
                to[at] = sum;
              });
  }

  void guess_from(const Grid<T>& coarse, const Arrays& level, Range /*rows*/) const override {
    for_cells(level.guess.extents(),
              [above = View<T>(coarse), guess = View<T>(level.guess)] SKERRY_KERNEL(Cell at) {
                guess[at] = above.interpolated(at);
              });
  }

  void relax(const Arrays& level, Range /*rows*/) const override {
    for_cells(level.guess.extents(), [a = Level<T>(level)] SKERRY_KERNEL(Cell at) {
      a.values[at] = a.guess[at] + a.step[at] * a.misfit(at);
    });
  }

  void guess_by_step(const Arrays& level, Range /*rows*/) const override {
    for_cells(level.guess.extents(), [a = Level<T>(level)] SKERRY_KERNEL(Cell at) {
      a.guess[at] = a.step[at] * a.values[at];
    });
  }

  void subtract_guess(const Arrays& level, Range /*rows*/) const override {
    for_cells(level.guess.extents(),
              [a = Level<T>(level)] SKERRY_KERNEL(Cell at) { a.values[at] = a.misfit(at); });
  }

  void correct_from(const Grid<T>& coarse, const Arrays& level, Range /*rows*/) const override {
    for_cells(level.guess.extents(),
              [above = View<T>(coarse), a = Level<T>(level)] SKERRY_KERNEL(Cell at) {
                a.values[at] = a.guess[at] + above.interpolated(at);
              });
  }
};

template <class T>
class Images final : public field::GpuImageKernels<T> {
 public:
  void welford(const Grid<T>& sample, double share, Index pitch, double* moments) const override {
    for_cells(sample.extents(),
              [share, pitch, moments, image = View<T>(sample)] SKERRY_KERNEL(Cell at) {
                const Index index = (at.z * image.size.y + at.y) * pitch + at.x;
                double* mean = moments + index + index / Moments::block * Moments::block;
                const double value = image[at];
                const double gap = value - *mean;
                *mean += gap * share;
                mean[Moments::block] += gap * (value - *mean);
              });
  }

  void multiply_add(MatrixView<const T> a, MatrixView<const T> b, MatrixView<T> c) const override {
    for_cells({1, c.rows, c.columns}, [=] SKERRY_KERNEL(Cell at) {
      T sum = 0;
      for (Index i = 0; i < a.columns; ++i)
        sum += a.values[at.y * a.pitch + i] * b.values[i * b.pitch + at.x];
      c.values[at.y * c.pitch + at.x] += sum;
    });
  }
};

SKERRY_OFFER_GPU_KERNELS(wiener, Wiener<float>, Wiener<double>)
SKERRY_OFFER_GPU_KERNELS(pyramid, Pyramid<float>, Pyramid<double>)
SKERRY_OFFER_GPU_KERNELS(images, Images<float>, Images<double>)

}  // namespace skerry::cuda
