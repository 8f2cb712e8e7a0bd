#include "cuda/passes.hpp"

namespace skerry::cuda {
namespace {

/// An array's rows, or without them the host's strips.
template <class T>
struct Pixels {
  T* array;
  const RowSpan* spans;
  int rows;

  /// The pixel at a real column, and how many more the row has from there.
  SKERRY_DEVICE RowSpan find(int row, int column) const {
    if (!spans) {
      const Index pack = column / strip_width * (rows + 1) + row;
      return {pack * strip_width + column % strip_width, strip_width};
    }
    const RowSpan span = constant(spans + row);
    return {span.offset + column, span.count - column};
  }
};

/// The lanes of a tile, as rows of a grid.
template <class T, class Tile>
struct Lines {
  const Geometry<T>& geometry;
  const Block& block;
  Tile tile;
  int first_pair;

  struct Both {
    Complex<T> plus;
    Complex<T> minus;
  };

  SKERRY_DEVICE int length() const { return geometry.along_x.length; }
  /// From a complex column's first real one to its second.
  SKERRY_DEVICE int to_second() const { return int{lanes + lanes / 8} << tile.shift; }
  /// A thread keeps to one lane.
  SKERRY_DEVICE RowPair rows_of(int item) const {
    return constant(geometry.pairs + first_pair + tile.lane_of(item));
  }

  /// Calls visit(pack, lane, value) on each element, with its place among the host's lines.
  template <class Visit>
  SKERRY_DEVICE void for_elements(const Visit& visit) const {
    share_out(block, length() << tile.shift, [&](int item) {
      const int pair = first_pair + tile.lane_of(item);
      visit(pair / lanes * length() + (item >> tile.shift), pair % lanes, tile[item]);
    });
  }

  SKERRY_DEVICE void rotate(T sign) const {
    if (!geometry.twiddles) return;
    for_elements([&](Index pack, Index lane, Complex<T>& value) {
      const Pack<T>& factors = geometry.twiddles[pack];
      value = value * Complex<T>{factors.re[lane], sign * factors.im[lane]};
    });
  }

  /// FftKernels::gather, and the transform along x.
  SKERRY_DEVICE void read(const Complex<T>* grid) const {
    const int columns = static_cast<int>(ceil_div(length(), strip_width) * lanes);
    block.each([&](int thread) {
      const RowPair rows = rows_of(thread);
      const int lane = tile.lane_of(thread);
      const int stored = rows.position < 0 ? 0 : geometry.columns;
      const Complex<T>* plus = grid + Index{rows.position} * geometry.columns;
      const Complex<T>* minus = grid + Index{rows.mirror} * geometry.columns;
      walk<4>(
          block, thread, tile, columns,
          [&](int column) {
            return column < stored ? Both{plus[column], minus[column]} : Both{};
          },
          [&](int column, const Complex<T>&, Both z) {
            Complex<T>* a = &tile(Geometry<T>::real_column(column), lane);
            a[0] = {z.plus.re + z.minus.re, z.plus.im - z.minus.im};
            a[to_second()] = {z.plus.im + z.minus.im, z.minus.re - z.plus.re};
          });
    });
    rotate(1);
    transform<false>(block, tile, length(), geometry.along_x);
  }

  SKERRY_DEVICE void write(Complex<T>* grid) const {
    transform<true>(block, tile, length(), geometry.along_x);
    rotate(-1);
    block.each([&](int thread) {
      const RowPair rows = rows_of(thread);
      if (rows.position < 0) return;
      const int lane = tile.lane_of(thread);
      const T distinct = rows.position != rows.mirror;
      Complex<T>* plus = grid + Index{rows.position} * geometry.columns;
      Complex<T>* minus = grid + Index{rows.mirror} * geometry.columns;
      walk<4>(
          block, thread, tile, geometry.columns,
          [&](int column) {
            const int x = Geometry<T>::real_column(column);
            const Complex<T>* a = &tile(x, lane);
            return Both{x < length() ? a[0] : Complex<T>{},
                        x + int{lanes} < length() ? a[to_second()] : Complex<T>{}};
          },
          [&](int column, const Complex<T>&, Both halves) {
            const auto [a, b] = halves;
            plus[column] = {a.re - distinct * b.im, b.re + distinct * a.im};
            minus[column] = {a.re + distinct * b.im, b.re - distinct * a.im};
          });
    });
  }

  /// One run of one lane. Returns the sum of gain |mode|² over k and -k. A `Sampling` run is
  /// whole, has a gain and noise but no blur, and needs no sum.
  template <bool Sampling>
  SKERRY_DEVICE T update_run(int item, const ModeStep<T>& step, Index chain) const {
    const int runs = static_cast<int>(ceil_div(length(), run_length));
    const int run = item >> tile.shift;
    const int lane = tile.lane_of(item);
    const int pair = first_pair + lane;
    const int count = Sampling ? run_length : length() - run * run_length;
    const bool scaled = Sampling || step.gain;
    const bool noisy = Sampling || step.noise;
    Generator generator{};
    if (noisy) generator = constant(step.seeds + (chain * runs + run) * geometry.lane_count + pair);
    T energy = 0;
    using Factors = std::array<T, 16 / sizeof(T)>;
    constexpr int width = std::tuple_size_v<Factors>;
    const Index first = (Index{pair} * runs + run) * run_length;
    const auto read = [&](const T* table, int i) {
      return constant(reinterpret_cast<const Factors*>(table + first + i));
    };
    Complex<T>* const modes = &tile(run * run_length, lane);
#pragma unroll
    for (int i = 0; i < run_length; i += width) {
      const Factors gains = scaled ? read(step.gain, i) : Factors{};
      const Factors widths = noisy ? read(step.noise, i) : Factors{};
      const Factors blurs = !Sampling && step.blur ? read(step.blur, i) : Factors{};
#pragma unroll
      for (int k = 0; k < width; ++k) {
        if (i + k >= count) break;
        Complex<T>& place = modes[(i + k + (i + k) / 8) << tile.shift];
        const Complex<T> before = scaled ? place : Complex<T>{};
        Complex<T> mode = before.scaled(gains[k]);
        if (!Sampling) energy += before.re * mode.re + before.im * mode.im;
        if (noisy) mode = mode.plus_scaled(generator.template pair<T>(), widths[k]);
        place = !Sampling && step.blur ? mode.scaled(blurs[k]) : mode;
      }
    }
    const RowPair rows = rows_of(item);
    return rows.position == rows.mirror ? energy : 2 * energy;
  }
};

template <class T>
std::vector<RowPair> pairs_of(const FourierPlan<T>& plan) {
  std::vector<RowPair> pairs;
  for (Index i = 0; i < plan.groups() * lanes; ++i) {
    const RowGroup<T>& group = plan.group(i / lanes);
    const bool idle = group.position[i % lanes] == plan.layout().rows();
    pairs.push_back(idle ? RowPair{-1, -1}
                         : RowPair{static_cast<int>(group.position[i % lanes]),
                                   static_cast<int>(group.mirror[i % lanes])});
  }
  return pairs;
}

}  // namespace

template <class T>
Passes<T>::Passes(const FourierPlan<T>& plan, Index strips)
    : along_z_(*plan.axes()[0], plan.layout().y),
      along_y_(*plan.axes()[1]),
      along_x_(*plan.axes()[2]),
      twiddles_(plan.line_twiddles().copy_on(gpu())) {
  const Extents& layout = plan.layout();
  const Index rows = layout.rows();
  // Four columns fill a sector of memory. Rows are contiguous, so lines keep two blocks resident.
  down_ = Tiling::of<T>(rows, std::max(along_z_.scratch_for(rows), along_y_.scratch_for(rows)),
                        layout.z == 1 && along_y_.is_plain(), shared_limit());
  across_ = Tiling::of<T>(round_up(layout.x, strip_width), along_x_.scratch_for(layout.x),
                          along_x_.is_plain(), 75 << 10);
  const std::vector<RowPair> pairs = pairs_of(plan);
  pairs_ = Buffer<RowPair>(pairs, gpu());
  const auto used = std::ranges::count_if(pairs, [](RowPair pair) { return pair.position >= 0; });
  geometry_ = {along_z_.axis(),
               along_y_.axis(),
               along_x_.axis(),
               static_cast<int>(rows),
               static_cast<int>(strips * lanes),
               static_cast<int>(used),
               static_cast<int>(pairs.size()),
               pairs_.data(),
               twiddles_.data()};
}

template <class T>
void Passes<T>::load(const T* array, const RowSpan* rows, Complex<T>* grid) const {
  const Geometry<T> geometry = geometry_;
  const Pixels<const T> pixels = {array, rows, geometry.rows};
  for_tiles<T>(down_, geometry.columns >> down_.shift,
               [=] SKERRY_KERNEL(const Block& block, auto tile, Index index) {
                 const int first = static_cast<int>(index) << tile.shift;
                 block.each([&](int thread) {
                   const int column = geometry.real_column(first) + tile.lane_of(thread);
                   walk<8>(
                       block, thread, tile, geometry.rows,
                       [&](int row) {
                         const auto [at, left] = pixels.find(row, column);
                         return Complex<T>{left > 0 ? pixels.array[at] : 0,
                                           left > lanes ? pixels.array[at + lanes] : 0};
                       },
                       [](int, Complex<T>& element, Complex<T> value) { element = value; });
                 });
                 geometry.write_pixels(block, tile, grid + first);
               });
}

template <class T>
void Passes<T>::store(const Complex<T>* grid, T* array, const RowSpan* rows) const {
  const Geometry<T> geometry = geometry_;
  const Pixels<T> pixels = {array, rows, geometry.rows};
  for_tiles<T>(down_, geometry.columns >> down_.shift,
               [=] SKERRY_KERNEL(const Block& block, auto tile, Index index) {
                 const int first = static_cast<int>(index) << tile.shift;
                 geometry.read_pixels(block, tile, grid + first);
                 block.each([&](int thread) {
                   const int column = geometry.real_column(first) + tile.lane_of(thread);
                   walk<4>(
                       block, thread, tile, geometry.rows,
                       [&](int row) { return pixels.find(row, column); },
                       [&](int, const Complex<T>& element, RowSpan place) {
                         if (place.count > 0) pixels.array[place.offset] = element.re;
                         if (place.count > lanes) pixels.array[place.offset + lanes] = element.im;
                       });
                 });
               });
}

template <class T>
void Passes<T>::to_lines(const Complex<T>* grid, Pack<T>* lines) const {
  const Geometry<T> geometry = geometry_;
  for_tiles<T>(across_, geometry.lane_count >> across_.shift,
               [=] SKERRY_KERNEL(const Block& block, auto tile, Index index) {
                 const Lines<T, decltype(tile)> own = {geometry, block, tile,
                                                       static_cast<int>(index) << tile.shift};
                 own.read(grid);
                 own.for_elements([&](Index pack, Index lane, Complex<T> value) {
                   lines[pack].re[lane] = value.re;
                   lines[pack].im[lane] = value.im;
                 });
               });
}

template <class T>
void Passes<T>::from_lines(const Pack<T>* lines, Complex<T>* grid) const {
  const Geometry<T> geometry = geometry_;
  for_tiles<T>(across_, ceil_div(geometry.pair_count, 1 << across_.shift),
               [=] SKERRY_KERNEL(const Block& block, auto tile, Index index) {
                 const Lines<T, decltype(tile)> own = {geometry, block, tile,
                                                       static_cast<int>(index) << tile.shift};
                 own.for_elements([&](Index pack, Index lane, Complex<T>& value) {
                   value = {constant(&lines[pack].re[lane]), constant(&lines[pack].im[lane])};
                 });
                 own.write(grid);
               });
}

template <class T>
void Passes<T>::update_modes(const Complex<T>* in, Complex<T>* out, Index count, ModeStep<T> step,
                             double* energies) const {
  const Geometry<T> geometry = geometry_;
  const Divisor tiles(ceil_div(geometry.pair_count, 1 << across_.shift));
  const int runs = static_cast<int>(ceil_div(geometry.along_x.length, run_length));
  const bool sampling = step.gain && step.noise && !step.blur && !energies;
  const int sampling_runs = sampling ? geometry.along_x.length / run_length : 0;
  for_tiles<T>(across_, count * tiles.value,
               [=] SKERRY_KERNEL(const Block& block, auto tile, Index index) {
                 const int chain = tiles(static_cast<int>(index));
                 const int first = (static_cast<int>(index) - chain * tiles.value) << tile.shift;
                 const Lines<T, decltype(tile)> own = {geometry, block, tile, first};
                 if (step.gain) own.read(in + chain * geometry.size());
                 PerThread<T> energy;
                 block.each([&](int thread) {
                   for (int item = thread; item < runs << tile.shift; item += block.threads) {
                     if (item < sampling_runs << tile.shift) {
                       own.template update_run<true>(item, step, chain);
                     } else {
                       energy[thread] += own.template update_run<false>(item, step, chain);
                     }
                   }
                 });
                 if (energies) {
                   const double total = block.sum([&](int thread) { return energy[thread]; });
                   block.once([&] { energies[index] = total; });
                 }
                 own.write(out + chain * geometry.size());
               });
}

template <class T>
Buffer<T> arranged(const ModeTable<T>& table) {
  if (!table) return {};
  const Buffer<T> original = table.values.copy_on(gpu());
  const Buffer<std::int32_t> positions(table.columns, gpu());
  const Index length = positions.size();
  const Index runs = ceil_div(length, run_length);
  const Index width = table.width;
  Buffer<T> result(original.size() / width * run_length * runs, gpu());
  const T* const from = original.data();
  const std::int32_t* const columns = positions.data();
  T* const to = result.data();
  for_each(result.size(), [=] SKERRY_KERNEL(Index i) {
    const Index pair = i / (run_length * runs);
    const Index n = i % (run_length * runs);
    if (n < length) to[i] = from[(pair / lanes * width + columns[n]) * lanes + pair % lanes];
  });
  return result;
}

template class Passes<float>;
template class Passes<double>;
template Buffer<float> arranged(const ModeTable<float>&);
template Buffer<double> arranged(const ModeTable<double>&);

}  // namespace skerry::cuda
