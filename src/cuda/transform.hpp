#pragma once

// An FftPlan's transform of a tile of elements that one block holds, in shared memory if it fits.

#include "cuda/complex.hpp"
#include "cuda/divisor.hpp"
#include "skerry/error.hpp"

#ifdef __CUDACC__
/// The transforms are slow to compile, so only plain tiles have them inlined.
#define SKERRY_SUBROUTINE __device__ __noinline__
#else
#define SKERRY_SUBROUTINE
#endif

namespace skerry::cuda {

/// Elements of 1, 2 or 4 transforms side by side. A gap after every eighth spreads the banks.
/// A `Plain` one is the usual kind, which gets faster code: see Tiling.
template <class T, bool Plain = false>
struct Tile {
  Complex<T>* values;
  /// The logarithm of the lanes.
  int shift;

  static constexpr Index room_for(Index length) { return length + length / 8 + 1; }
  SKERRY_DEVICE int lane_of(int item) const { return item & ((1 << shift) - 1); }
  SKERRY_DEVICE Complex<T>& operator()(int n, int lane) const {
    return values[((n + (n >> 3)) << shift) + lane];
  }
  /// The same by item, which counts the lanes fastest.
  SKERRY_DEVICE Complex<T>& operator[](int item) const {
    return (*this)(item >> shift, lane_of(item));
  }
};

template <class T>
struct alignas(16) Stage {
  int radix;
  /// From one of a butterfly's elements to the next.
  Divisor span;
  /// By power, then by the first element's place in its span.
  const Complex<T>* twiddles;
  const std::complex<T>* roots;
};

/// One axis of a tile, whose elements are `stride` apart. With Bluestein's method, the stages are
/// those of the padded length.
template <class T>
struct Axis {
  const Stage<T>* stages;
  int count;
  int length;
  int stride;
  int padded;
  const Complex<T>* chirp;
  const Complex<T>* chirp_spectrum;
};

/// An FftPlan's tables on the GPU.
template <class T>
class AxisPlan {
 public:
  explicit AxisPlan(const FftPlan<T>& plan, Index stride = 1) : plain_(!plan.padded) {
    const FftPlan<T>& staged = plan.padded ? *plan.padded : plan;
    std::vector<std::complex<T>> factors = plan.chirp;
    factors.insert(factors.end(), plan.chirp_spectrum.begin(), plan.chirp_spectrum.end());
    Index size = std::ssize(factors);
    for (const auto& stage : staged.stages)
      size += std::ssize(stage.twiddles) * stride + stage.radix;
    factors_ = Buffer<std::complex<T>>(size, gpu());
    const auto at = [&](std::size_t offset) {
      return reinterpret_cast<const Complex<T>*>(factors_.data() + offset);
    };
    std::vector<Stage<T>> stages;
    for (const auto& stage : staged.stages) {
      const Index part = stage.length / stage.radix;
      const std::size_t first = factors.size();
      for (Index power = 0; power + 1 < stage.radix; ++power) {
        for (Index j = 0; j < part; ++j)
          factors.insert(factors.end(), stride, stage.twiddles[j * (stage.radix - 1) + power]);
      }
      stages.push_back({static_cast<int>(stage.radix), Divisor(part * stride), at(first),
                        factors_.data() + factors.size()});
      plain_ = plain_ && (stage.radix <= 5 || stage.radix == 8);
      factors.insert(factors.end(), stage.roots.begin(), stage.roots.end());
    }
    factors_.write(factors);
    stages_ = Buffer<Stage<T>>(stages, gpu());
    axis_ = {stages_.data(),
             static_cast<int>(stages.size()),
             static_cast<int>(plan.length),
             static_cast<int>(stride),
             static_cast<int>(plan.scratch_size()),
             at(0),
             at(plan.chirp.size())};
  }

  const Axis<T>& axis() const { return axis_; }
  /// The elements that a tile needs beyond its own `length`.
  Index scratch_for(Index length) const { return length / axis_.length * axis_.padded; }

  /// Whether the length has no factor above 5.
  bool is_plain() const { return plain_; }

 private:
  bool plain_;
  Buffer<std::complex<T>> factors_;
  Buffer<Stage<T>> stages_;
  Axis<T> axis_;
};

/// Decimates in frequency going forward and in time coming back, as the host does.
/// The stage is `Even` if the gaps in the tile leave a butterfly's elements evenly spaced.
template <Index Radix, bool Inverse, bool Even = false, class T>
SKERRY_DEVICE void run_radix(const Block& block, Tile<T> tile, int length, const Stage<T>& stage) {
  const int radix = Radix == 0 ? stage.radix : static_cast<int>(Radix);
  const int span = stage.span.value;
  share_out(block, length / radix << tile.shift, [&](int item) {
    const int lane = tile.lane_of(item);
    const int run = stage.span(item >> tile.shift);
    const int offset = (item >> tile.shift) - run * span;
    const int first = run * radix * span + offset;
    Complex<T> x[Radix == 0 ? largest_radix : Radix];
    const auto element = [&](int q) -> Complex<T>& {
      if constexpr (Even) return (&tile(first, lane))[q * ((span + span / 8) << tile.shift)];
      return tile(first + q * span, lane);
    };
    const auto twiddle = [&] {
      if (span == 1) return;
      const Complex<T>* factors = stage.twiddles + offset;
#pragma unroll
      for (int q = 1; q < radix; ++q) x[q] = x[q] * constant(factors + (q - 1) * span);
    };
#pragma unroll
    for (int q = 0; q < radix; ++q) x[q] = element(q).swapped_if(Inverse);
    if constexpr (Inverse) twiddle();
    butterfly<Radix>(x, radix, stage.roots);
    if constexpr (!Inverse) twiddle();
#pragma unroll
    for (int q = 0; q < radix; ++q) element(q) = x[q].swapped_if(Inverse);
  });
}

template <bool Inverse, bool Plain, class T>
SKERRY_DEVICE void run_stages(const Block& block, Tile<T> tile, int length, const Stage<T>* stages,
                              int count) {
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const Stage<T> stage = constant(stages + (Inverse ? count - 1 - i : i));
    if (Plain && stage.radix == 8 && (stage.span.value % 8 == 0 || stage.span.value == 1)) {
      run_radix<8, Inverse, true>(block, tile, length, stage);
    } else if (stage.radix == 8) {
      run_radix<8, Inverse>(block, tile, length, stage);
    } else if (stage.radix == 4) {
      run_radix<4, Inverse>(block, tile, length, stage);
    } else if (stage.radix == 2) {
      run_radix<2, Inverse>(block, tile, length, stage);
    } else if (stage.radix == 3) {
      run_radix<3, Inverse>(block, tile, length, stage);
    } else if (stage.radix == 5) {
      run_radix<5, Inverse>(block, tile, length, stage);
    } else if constexpr (!Plain) {
      run_radix<0, Inverse>(block, tile, length, stage);
    }
  }
}

template <bool Inverse, class T>
SKERRY_SUBROUTINE void run_axis(Block block, Tile<T> tile, int length, Axis<T> axis) {
  run_stages<Inverse, false>(block, tile, length, axis.stages, axis.count);
}

/// The transform as a convolution with a chirp, in the room after the tile's own elements.
template <class T>
SKERRY_SUBROUTINE void run_bluestein(Block block, Tile<T> tile, int length, Axis<T> axis,
                                     bool inverse) {
  const Tile<T> padded = {tile.values + (Tile<T>::room_for(length) << tile.shift), tile.shift};
  const int size = length / axis.length * axis.padded;
  const int stride = axis.stride;
  const auto for_padded = [&](const auto& visit) {
    share_out(block, size << tile.shift, [&](int item) {
      const int n = item >> tile.shift;
      const int run = n / (axis.padded * stride);
      const int offset = n - run * axis.padded * stride;
      visit(padded[item], offset / stride, run * axis.length * stride + offset, tile.lane_of(item));
    });
  };
  for_padded([&](Complex<T>& value, int i, int n, int lane) {
    value = i < axis.length ? tile(n, lane).swapped_if(inverse) * axis.chirp[i] : Complex<T>{};
  });
  run_axis<false>(block, padded, size, axis);
  for_padded([&](Complex<T>& value, int i, int, int) { value = value * axis.chirp_spectrum[i]; });
  run_axis<true>(block, padded, size, axis);
  for_padded([&](Complex<T>& value, int i, int n, int lane) {
    if (i < axis.length) tile(n, lane) = (value * axis.chirp[i]).swapped_if(inverse);
  });
}

/// Transforms the first `length` elements of a tile along one axis, unnormalised.
template <bool Inverse, class T>
SKERRY_DEVICE void transform(const Block& block, Tile<T> tile, int length, const Axis<T>& axis) {
  if (axis.padded > 0) return run_bluestein(block, tile, length, axis, Inverse);
  if (axis.count > 0) run_axis<Inverse>(block, tile, length, axis);
}

template <bool Inverse, class T>
SKERRY_DEVICE void transform(const Block& block, Tile<T, true> tile, int length,
                             const Axis<T>& axis) {
  run_stages<Inverse, true>(block, Tile<T>{tile.values, tile.shift}, length, axis.stages,
                            axis.count);
}

/// How blocks hold tiles of one length.
struct Tiling {
  int shift = 0;
  int threads = 0;
  /// In elements, with all lanes.
  Index room = 0;
  bool shared = false;
  /// In shared memory, in float32, and with one axis, whose plan is plain.
  bool plain = false;

  template <class T>
  static constexpr int most_threads = 4096 / sizeof(T);

  /// Takes as many lanes as `wanted_bytes` allow, and at least one.
  template <class T>
  static Tiling of(Index length, Index scratch, bool plain_axis, std::size_t wanted_bytes) {
    const Index room = Tile<T>::room_for(length) + Tile<T>::room_for(scratch);
    if (room >= Index{1} << 28) throw InputError("this grid has too many rows for a GPU");
    const auto bytes = [&](int bits) { return (room << bits) * sizeof(Complex<T>); };
    int shift = 2;
    while (shift > 0 && bytes(shift) > std::min(wanted_bytes, shared_limit())) --shift;
    const Index threads = round_up(ceil_div(length, 16) << shift, warp_size);
    const bool fits = bytes(shift) <= shared_limit();
    return {shift, static_cast<int>(std::min<Index>(threads, most_threads<T>)), room << shift, fits,
            fits && plain_axis && sizeof(T) == 4};
  }
};

template <class T, class Task>
void for_plain_tiles(Tiling tiling, Index count, const Task& task) {
  for_blocks<Tiling::most_threads<T>>(
      count, tiling.threads, tiling.room * sizeof(Complex<T>),
      [=] SKERRY_KERNEL(const Block& block) {
        task(block, Tile<T, true>{block.shared<Complex<T>>(), tiling.shift}, block.index);
      });
}

/// Calls task(block, tile, index) for each index below `count`, with either kind of Tile.
template <class T, class Task>
void for_tiles(Tiling tiling, Index count, const Task& task) {
  if constexpr (sizeof(T) == 4) {
    if (tiling.plain) return for_plain_tiles<T>(tiling, count, task);
  }
  const Index most = tiling.shared ? count : std::min<Index>(count, processor_count());
  const auto room =
      tiling.shared ? Buffer<Complex<T>>() : Buffer<Complex<T>>(most * tiling.room, gpu());
  Complex<T>* const spilled = room.data();
  for (Index first = 0; first < count; first += most) {
    for_blocks<Tiling::most_threads<T>>(
        std::min(most, count - first), tiling.threads,
        tiling.shared ? tiling.room * sizeof(Complex<T>) : 0,
        [=] SKERRY_KERNEL(const Block& block) {
          Complex<T>* values =
              spilled ? spilled + block.index * tiling.room : block.shared<Complex<T>>();
          task(block, Tile<T>{values, tiling.shift}, first + block.index);
        });
  }
}

/// Calls put(n, element, get(n)) for one thread's share of the first `length` elements of a tile.
/// It keeps to lane `tile.lane_of(thread)`, and has `Ahead` of its reads under way at once.
template <int Ahead, class Get, class Put>
SKERRY_DEVICE void walk(const Block& block, int thread, auto tile, int length, const Get& get,
                        const Put& put) {
  const int step = block.threads >> tile.shift;
  const int gap = block.threads + block.threads / 8;
  int n = thread >> tile.shift;
  auto* element = &tile[thread];
#pragma unroll 1
  for (; n + (Ahead - 1) * step < length; n += Ahead * step, element += Ahead * gap) {
    decltype(get(0)) values[Ahead];
#pragma unroll
    for (int i = 0; i < Ahead; ++i) values[i] = get(n + i * step);
#pragma unroll
    for (int i = 0; i < Ahead; ++i) put(n + i * step, element[i * gap], values[i]);
  }
#pragma unroll 1
  for (; n < length; n += step, element += gap) put(n, *element, get(n));
}

/// Fills a tile from sequences whose elements are `stride` apart. start(lane) gives each one's
/// first, or null for zeros.
template <class T, bool Plain, class Start>
SKERRY_DEVICE void read_tile(const Block& block, Tile<T, Plain> tile, int length, int stride,
                             const Start& start) {
  block.each([&](int thread) {
    const Complex<T>* first = start(tile.lane_of(thread));
    walk<8>(
        block, thread, tile, length,
        [&](int n) { return first ? first[Index{n} * stride] : Complex<T>{}; },
        [](int, Complex<T>& element, Complex<T> value) { element = value; });
  });
}

template <class T, bool Plain, class Start>
SKERRY_DEVICE void write_tile(const Block& block, Tile<T, Plain> tile, int length, int stride,
                              const Start& start) {
  block.each([&](int thread) {
    Complex<T>* first = start(tile.lane_of(thread));
    if (!first) return;
    walk<8>(
        block, thread, tile, length, [&](int n) { return first + Index{n} * stride; },
        [](int, const Complex<T>& element, Complex<T>* to) { *to = element; });
  });
}

/// Transforms `count` sequences in place. Element n of sequence s is data[s * gap + n * stride].
/// As on the host, the forward transform leaves FftPlan::frequencies, which the inverse accepts.
template <bool Inverse, class T>
void transform_all(const AxisPlan<T>& plan, Complex<T>* data, Index count, Index gap,
                   Index stride) {
  const Axis<T> axis = plan.axis();
  const Tiling tiling = Tiling::of<T>(axis.length, plan.scratch_for(axis.length), plan.is_plain(),
                                      stride == 1 ? 75 << 10 : shared_limit());
  for_tiles<T>(tiling, ceil_div(count, 1 << tiling.shift),
               [=] SKERRY_KERNEL(const Block& block, auto tile, Index index) {
                 const auto start = [&](int lane) {
                   const Index sequence = (index << tile.shift) + lane;
                   return sequence < count ? data + sequence * gap : nullptr;
                 };
                 read_tile(block, tile, axis.length, static_cast<int>(stride), start);
                 transform<Inverse>(block, tile, axis.length, axis);
                 write_tile(block, tile, axis.length, static_cast<int>(stride), start);
               });
}

}  // namespace skerry::cuda
