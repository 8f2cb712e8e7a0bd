// Gram matrices, products with a panel, and the Jacobi steps of fits, on float64 tensor cores.

#include "regress/kernels/gram.hpp"

#include "cuda/launch.hpp"

namespace skerry::cuda {
namespace {

using regress::batch;
using regress::GramSums;
using regress::GroupedRows;
using regress::Lanes;
using regress::Pace;
using regress::PathStep;
using regress::Strided;

/// A lane's four entries of a 16 × 8 matrix that a warp holds.
struct Fragment {
  static constexpr int rows = 16;
  static constexpr int columns = 8;
  static constexpr int depth = 4;

  double values[4] = {};

  static constexpr int row_of(int lane, int entry) { return lane / 4 + entry / 2 * 8; }
  static constexpr int column_of(int lane, int entry) { return lane % 4 * 2 + entry % 2; }

  /// Adds Σ a(row, k) b(k, column), for k below `Steps * depth`. All of a warp's lanes call it.
  template <int Steps = 1, class A, class B>
  SKERRY_DEVICE void add_product(int lane, const A& a, const B& b) {
#ifdef __CUDACC__
    double upper[Steps];
    double lower[Steps];
    double right[Steps];
    for (int step = 0; step < Steps; ++step) {
      const int k = step * depth + lane % 4;
      upper[step] = a(lane / 4, k);
      lower[step] = a(lane / 4 + 8, k);
      right[step] = b(k, lane / 4);
    }
    // The compiler would otherwise wait for each step's loads before it starts the next's.
    if (Steps > 1) __syncwarp();
    for (int step = 0; step < Steps; ++step) {
#if __CUDA_ARCH__ >= 900
      asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
          "{%0,%1,%2,%3};"
          : "+d"(values[0]), "+d"(values[1]), "+d"(values[2]), "+d"(values[3])
          : "d"(upper[step]), "d"(lower[step]), "d"(right[step]));
#else
      for (int half = 0; half < 2; ++half) {
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
            : "+d"(values[2 * half]), "+d"(values[2 * half + 1])
            : "d"(half == 0 ? upper[step] : lower[step]), "d"(right[step]));
      }
#endif
    }
#else
    for (int entry = 0; entry < 4; ++entry) {
      for (int k = 0; k < Steps * depth; ++k)
        values[entry] += a(row_of(lane, entry), k) * b(k, column_of(lane, entry));
    }
#endif
  }
};

/// A block's four warps share a square tile of the lower triangle, for one slice of a group's rows.
/// Each slice has sums of its own, so the order of additions is fixed.
struct Tiling {
  static constexpr int side = 64;
  static constexpr int area = side * side;

  Index width;
  Index tiles;
  Index slices;

  Tiling(Index length, Index groups)
      : width(round_up(length, side)),
        tiles(width / side * (width / side + 1) / 2),
        slices(ceil_div(Index{16} * processor_count(), tiles * groups)) {}
};

/// Writes the rows u, four side by side, as the tensor cores take them.
template <class T>
void pack(const Strided<T> x, const GroupedRows rows, Index width, double* packed) {
  constexpr int depth = Fragment::depth;
  for_each(rows.count * width, [=] SKERRY_KERNEL(Index index) {
    const GroupedRows::Place place = rows.places[index / (width * depth) * depth + index % depth];
    const Index j = index / depth % width;
    double value = j == x.columns ? place.target : j == x.columns + 1 ? 1 : 0;
    if (j < x.columns) value = x.data[place.row * x.row_step + j * x.column_step] - rows.shift[j];
    packed[index] = place.root * value;
  });
}

/// Adds a quarter of a tile to `out`, from `count` packed rows of its two runs of columns.
SKERRY_DEVICE void add_quarter(const double* a, const double* b, Index count, Index width, int lane,
                               double* out) {
  constexpr int depth = Fragment::depth;
  constexpr int across = Tiling::side / 2 / Fragment::columns;
  constexpr int fragments = Tiling::side / 2 / Fragment::rows * across;
  Fragment sums[fragments];
  for (; count > 0; count -= GroupedRows::unit) {
#pragma unroll
    for (int part = 0; part < GroupedRows::unit / depth; ++part) {
#pragma unroll
      for (int f = 0; f < fragments; ++f) {
        sums[f].add_product(
            lane, [&](int i, int k) { return a[(f / across * Fragment::rows + i) * depth + k]; },
            [&](int k, int j) { return b[(f % across * Fragment::columns + j) * depth + k]; });
      }
      a += width * depth;
      b += width * depth;
    }
  }
#pragma unroll
  for (int k = 0; k < 4 * fragments; ++k) {
    const int i = k / 4 / across * Fragment::rows + Fragment::row_of(lane, k % 4);
    const int j = k / 4 % across * Fragment::columns + Fragment::column_of(lane, k % 4);
    out[i * Tiling::side + j] += sums[k / 4].values[k % 4];
  }
}

void add_squares(const double* packed, const Index* starts, const GramSums sums) {
  constexpr int threads = 4 * warp_size;
  constexpr Index unit = GroupedRows::unit;
  const Tiling tiling(sums.length, sums.groups);
  const auto task = [=] SKERRY_KERNEL(const Block& block) {
    Index down = 0;
    Index across = block.index % tiling.tiles;
    while (across > down) across -= ++down;
    const Index slice = block.index / tiling.tiles % tiling.slices;
    const Index* const group = starts + block.index / tiling.tiles / tiling.slices;
    const Index units = (group[1] - group[0]) / unit;
    const Index begin = group[0] + units * slice / tiling.slices * unit;
    const Index end = group[0] + units * (slice + 1) / tiling.slices * unit;
    block.each([&](int thread) {
      const int top = thread / warp_size / 2 * Tiling::side / 2;
      const int left = thread / warp_size % 2 * Tiling::side / 2;
      const Index row = down * Tiling::side + top;
      const Index column = across * Tiling::side + left;
      if (begin == end || column > row || row >= sums.length) return;
      const double* const rows = packed + begin * tiling.width;
      add_quarter(rows + row * Fragment::depth, rows + column * Fragment::depth, end - begin,
                  tiling.width, thread % warp_size,
                  sums.parts + block.index * Tiling::area + top * Tiling::side + left);
    });
  };
  for_blocks<threads, 3>(sums.groups * tiling.slices * tiling.tiles, threads, 0, task);
}

void read_triangle(const GramSums sums, Index group, double* out, Index step) {
  constexpr int side = Tiling::side;
  const Tiling tiling(sums.length, sums.groups);
  for_each(sums.length * sums.length, [=] SKERRY_KERNEL(Index index) {
    const Index i = index / sums.length;
    const Index j = index % sums.length;
    if (j > i) return;
    const Index tile = i / side * (i / side + 1) / 2 + j / side;
    double sum = 0;
    for (Index slice = group * tiling.slices; slice < (group + 1) * tiling.slices; ++slice)
      sum += sums.parts[(slice * tiling.tiles + tile) * Tiling::area + i % side * side + j % side];
    out[i * step + j] = sum;
  });
}

/// The product of a matrix and a panel, as sums over slices of the matrix's columns.
struct SlicedProduct {
  static constexpr int run = 32;

  Index rows;
  Index length;
  Index slices;
  double* parts = nullptr;

  SlicedProduct(Index row_count, Index columns) : rows(row_count) {
    const Index wanted = ceil_div(Index{32} * processor_count(), ceil_div(rows, Fragment::rows));
    length = round_up(std::max<Index>(4 * run, ceil_div(columns, wanted)), run);
    slices = ceil_div(columns, length);
  }

  Index size() const { return slices * batch * rows; }
  SKERRY_DEVICE double at(Index row, Index lane) const {
    double sum = 0;
    for (Index slice = 0; slice < slices; ++slice)
      sum += parts[(slice * batch + lane) * rows + row];
    return sum;
  }
};

template <class T>
void multiply_slices(const Strided<T> a, const Lanes* b, const SlicedProduct product) {
  const Index bands = ceil_div(a.rows, Fragment::rows);
  for_warps(bands * product.slices, [=] SKERRY_KERNEL(const Warp& warp) {
    const Index top = warp.index % bands * Fragment::rows;
    const Index slice = warp.index / bands;
    const Index end = std::min(a.columns, (slice + 1) * product.length);
    warp.each([&](int lane) {
      Fragment sum;
      Index first = slice * product.length;
      const auto left = [&](int i, int k) -> double {
        return a.data[std::min(top + i, a.rows - 1) * a.row_step + (first + k) * a.column_step];
      };
      const auto right = [&](int k, int j) { return b[first + k][j]; };
      for (; first + SlicedProduct::run <= end; first += SlicedProduct::run)
        sum.add_product<SlicedProduct::run / Fragment::depth>(lane, left, right);
      for (; first < end; first += Fragment::depth) {
        sum.add_product(
            lane, [&](int i, int k) { return first + k < end ? left(i, k) : 0; },
            [&](int k, int j) { return first + k < end ? right(k, j) : 0; });
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const Index row = top + Fragment::row_of(lane, k);
        const Index list = slice * batch + Fragment::column_of(lane, k);
        if (row < a.rows) product.parts[list * a.rows + row] = sum.values[k];
      }
    });
  });
}

template <class T>
void add_panel_product(const Strided<T>& a, const Lanes* b, Lanes* c) {
  SlicedProduct product(a.rows, a.columns);
  const Buffer<double> parts(product.size(), gpu());
  product.parts = parts.data();
  multiply_slices(a, b, product);
  for_each(a.rows * batch, [=] SKERRY_KERNEL(Index index) {
    c[index / batch][index % batch] += product.at(index / batch, index % batch);
  });
}

void take_step(const Strided<double>& gram, const double* correlations, const PathStep step,
               Pace* paces, const SlicedProduct product) {
  constexpr int threads = 1024;
  for_each(product.rows * batch, [=] SKERRY_KERNEL(Index index) {
    step.advance(index / batch, index % batch, paces[index % batch]);
  });
  multiply_slices(gram, step.b, product);
  for_blocks<threads>(batch, threads, 0, [=] SKERRY_KERNEL(const Block& block) {
    const Index lane = block.index;
    PerThread<double> explained;
    const double alignment = block.sum([&](int thread) {
      double sum = 0;
      for (Index j = thread; j < product.rows; j += threads) {
        const double g = correlations[j] - product.at(j, lane);
        explained[thread] += step.b[j][lane] * (correlations[j] + g);
        step.b[j][lane] = step.rule.thetas ? step.relaxed<true>(j, lane, g, sum)
                                           : step.relaxed<false>(j, lane, g, sum);
      }
      return sum;
    });
    const double square =
        step.target_square - block.sum([&](int thread) { return explained[thread]; });
    block.once([&] { paces[lane].steer(square, alignment, step.target_square); });
  });
}

class Kernels final : public regress::GramKernels {
 public:
  Index parts_size(Index length, Index groups) const override {
    const Tiling tiling(length, groups);
    return groups * tiling.slices * tiling.tiles * Tiling::area;
  }

  void add_rows(const regress::Block& x, const GroupedRows& rows,
                const GramSums& sums) const override {
    const Index width = Tiling(sums.length, sums.groups).width;
    const Buffer<double> packed(rows.count * width, gpu());
    std::visit([&](const auto& block) { pack(block, rows, width, packed.data()); }, x);
    add_squares(packed.data(), rows.starts, sums);
  }

  void read_sums(const GramSums& sums, Index group, double* out, Index step) const override {
    read_triangle(sums, group, out, step);
  }

  void multiply(const regress::Block& a, const Lanes* b, Lanes* c) const override {
    std::visit([&](const auto& block) { add_panel_product(block, b, c); }, a);
  }

  void take_steps(const Strided<double>& gram, const double* correlations, const PathStep& step,
                  Pace* paces, Index count) const override {
    SlicedProduct product(gram.rows, gram.columns);
    const Buffer<double> parts(product.size(), gpu());
    product.parts = parts.data();
    for (; count > 0; --count) take_step(gram, correlations, step, paces, product);
  }
};

}  // namespace

SKERRY_OFFER_GPU_KERNELS(gram, Kernels, Kernels)

}  // namespace skerry::cuda
