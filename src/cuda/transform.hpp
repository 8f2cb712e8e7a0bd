#pragma once

// An FftPlan's transform of a tile of elements that one block holds, in shared memory if it fits.

#include "cuda/complex.hpp"
#include "cuda/divisor.hpp"
#include "skerry/error.hpp"

#ifdef __CUDACC__
/// Several kernels call the transforms, which are slow to compile.
#define SKERRY_SUBROUTINE __device__ __noinline__
#else
#define SKERRY_SUBROUTINE
#endif

namespace skerry::cuda {

/// Elements of 1, 2 or 4 transforms side by side. A gap after every eighth spreads the banks.
template <class T>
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
struct Stage {
  int radix;
  /// From one of a butterfly's elements to the next: in the tile, and in elements of the axis.
  Divisor span;
  int part;
  /// By power, then by element.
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
  Divisor stride;
  int padded;
  const Complex<T>* chirp;
  const Complex<T>* chirp_spectrum;
};

/// An FftPlan's tables on the GPU.
template <class T>
class AxisPlan {
 public:
  explicit AxisPlan(const FftPlan<T>& plan, Index stride = 1) {
    const FftPlan<T>& staged = plan.padded ? *plan.padded : plan;
    std::vector<std::complex<T>> factors = plan.chirp;
    factors.insert(factors.end(), plan.chirp_spectrum.begin(), plan.chirp_spectrum.end());
    Index size = std::ssize(factors);
    for (const auto& stage : staged.stages) size += std::ssize(stage.twiddles) + stage.radix;
    factors_ = Buffer<std::complex<T>>(size, gpu());
    const auto at = [&](std::size_t offset) {
      return reinterpret_cast<const Complex<T>*>(factors_.data() + offset);
    };
    std::vector<Stage<T>> stages;
    for (const auto& stage : staged.stages) {
      const Index part = stage.length / stage.radix;
      stages.push_back({static_cast<int>(stage.radix), Divisor(part * stride),
                        static_cast<int>(part), at(factors.size()),
                        factors_.data() + factors.size() + stage.twiddles.size()});
      for (Index power = 0; power + 1 < stage.radix; ++power) {
        for (Index j = 0; j < part; ++j)
          factors.push_back(stage.twiddles[j * (stage.radix - 1) + power]);
      }
      factors.insert(factors.end(), stage.roots.begin(), stage.roots.end());
    }
    factors_.write(factors);
    stages_ = Buffer<Stage<T>>(stages, gpu());
    axis_ = {
        stages_.data(),       static_cast<int>(stages.size()),       static_cast<int>(plan.length),
        Divisor(stride),      static_cast<int>(plan.scratch_size()), at(0),
        at(plan.chirp.size())};
  }

  const Axis<T>& axis() const { return axis_; }
  /// The elements that a tile needs beyond its own `length`.
  Index scratch_for(Index length) const { return length / axis_.length * axis_.padded; }

 private:
  Buffer<std::complex<T>> factors_;
  Buffer<Stage<T>> stages_;
  Axis<T> axis_;
};

/// Decimates in frequency going forward and in time coming back, as the host does.
template <Index Radix, bool Inverse, class T>
SKERRY_DEVICE void run_radix(const Block& block, Tile<T> tile, int length, const Stage<T>& stage,
                             Divisor stride) {
  const int radix = Radix == 0 ? stage.radix : static_cast<int>(Radix);
  const int span = stage.span.value;
  share_out(block, length / radix << tile.shift, [&](int item) {
    const int lane = tile.lane_of(item);
    const int run = stage.span(item >> tile.shift);
    const int offset = (item >> tile.shift) - run * span;
    const int first = run * radix * span + offset;
    Complex<T> x[Radix == 0 ? largest_radix : Radix];
    const auto twiddle = [&] {
      if (stage.part == 1) return;
      const Complex<T>* factors = stage.twiddles + stride(offset);
#pragma unroll
      for (int q = 1; q < radix; ++q) x[q] = x[q] * constant(factors + (q - 1) * stage.part);
    };
#pragma unroll
    for (int q = 0; q < radix; ++q) x[q] = tile(first + q * span, lane).swapped_if(Inverse);
    if constexpr (Inverse) twiddle();
    butterfly<Radix>(x, radix, stage.roots);
    if constexpr (!Inverse) twiddle();
#pragma unroll
    for (int q = 0; q < radix; ++q) tile(first + q * span, lane) = x[q].swapped_if(Inverse);
  });
}

template <bool Inverse, class T>
SKERRY_SUBROUTINE void run_any_radix(Block block, Tile<T> tile, int length, const Stage<T>* stage,
                                     Divisor stride) {
  run_radix<0, Inverse>(block, tile, length, *stage, stride);
}

/// Knowing that the tile is in shared memory makes its addresses cheaper.
template <bool Inverse, bool Shared, class T>
SKERRY_SUBROUTINE void run_stages(Block block, Tile<T> tile, int length, const Stage<T>* stages,
                                  int count, Divisor stride) {
#ifdef __CUDACC__
  if constexpr (Shared) __builtin_assume(__isShared(tile.values));
#endif
  for (int i = 0; i < count; ++i) {
    const Stage<T>* next = stages + (Inverse ? count - 1 - i : i);
    const Stage<T> stage = *next;
    if (stage.radix == 8) {
      run_radix<8, Inverse>(block, tile, length, stage, stride);
    } else if (stage.radix == 4) {
      run_radix<4, Inverse>(block, tile, length, stage, stride);
    } else if (stage.radix == 2) {
      run_radix<2, Inverse>(block, tile, length, stage, stride);
    } else if (stage.radix == 3) {
      run_radix<3, Inverse>(block, tile, length, stage, stride);
    } else if (stage.radix == 5) {
      run_radix<5, Inverse>(block, tile, length, stage, stride);
    } else {
      run_any_radix<Inverse>(block, tile, length, next, stride);
    }
  }
}

template <bool Inverse, class T>
SKERRY_DEVICE void run_axis(const Block& block, Tile<T> tile, int length, const Axis<T>& axis) {
#ifdef __CUDACC__
  if constexpr (sizeof(T) == 4) {
    if (__isShared(tile.values))
      return run_stages<Inverse, true>(block, tile, length, axis.stages, axis.count, axis.stride);
  }
#endif
  run_stages<Inverse, false>(block, tile, length, axis.stages, axis.count, axis.stride);
}

/// The transform as a convolution with a chirp, in the room after the tile's own elements.
template <class T>
SKERRY_SUBROUTINE void run_bluestein(Block block, Tile<T> tile, int length, Axis<T> axis,
                                     bool inverse) {
  const Tile<T> padded = {tile.values + (Tile<T>::room_for(length) << tile.shift), tile.shift};
  const int size = length / axis.length * axis.padded;
  const int stride = axis.stride.value;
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

/// How blocks hold tiles of one length.
struct Tiling {
  int shift = 0;
  int threads = 0;
  /// In elements, with all lanes.
  Index room = 0;
  bool shared = false;

  template <class T>
  static constexpr int most_threads = 4096 / sizeof(T);

  /// Takes as many lanes as `wanted_bytes` allow, and at least one.
  template <class T>
  static Tiling of(Index length, Index scratch, std::size_t wanted_bytes) {
    const Index room = Tile<T>::room_for(length) + Tile<T>::room_for(scratch);
    if (room >= Index{1} << 28) throw InputError("this grid has too many rows for a GPU");
    const auto bytes = [&](int shift) { return (room << shift) * sizeof(Complex<T>); };
    int shift = 2;
    while (shift > 0 && bytes(shift) > std::min(wanted_bytes, shared_limit())) --shift;
    const Index threads = round_up(ceil_div(length, 16) << shift, warp_size);
    return {shift, static_cast<int>(std::min<Index>(threads, most_threads<T>)), room << shift,
            bytes(shift) <= shared_limit()};
  }
};

/// Calls task(block, tile, index) for each index below `count`. The task must end with a wait.
template <class T, class Task>
void for_tiles(Tiling tiling, Index count, const Task& task) {
  const Index blocks = tiling.shared ? count : std::min<Index>(count, processor_count());
  const auto room =
      tiling.shared ? Buffer<Complex<T>>() : Buffer<Complex<T>>(blocks * tiling.room, gpu());
  Complex<T>* const spilled = room.data();
  for_blocks<Tiling::most_threads<T>>(
      blocks, tiling.threads, tiling.shared ? tiling.room * sizeof(Complex<T>) : 0,
      [=] SKERRY_KERNEL(const Block& block) {
        Complex<T>* values =
            spilled ? spilled + block.index * tiling.room : block.shared<Complex<T>>();
        for (Index index = block.index; index < count; index += blocks)
          task(block, Tile<T>{values, tiling.shift}, index);
      });
}

/// Calls put(item, get(item)) on each item, with several of a thread's reads under way at once.
template <int Ahead, class Get, class Put>
SKERRY_DEVICE void pipe(const Block& block, int count, const Get& get, const Put& put) {
  block.each([&](int thread) {
    for (int first = thread; first < count; first += Ahead * block.threads) {
      decltype(get(0)) values[Ahead] = {};
#pragma unroll
      for (int i = 0; i < Ahead; ++i) {
        if (first + i * block.threads < count) values[i] = get(first + i * block.threads);
      }
#pragma unroll
      for (int i = 0; i < Ahead; ++i) {
        if (first + i * block.threads < count) put(first + i * block.threads, values[i]);
      }
    }
  });
}

/// Transforms `count` sequences in place. Element n of sequence s is data[s * gap + n * stride].
/// As on the host, the forward transform leaves FftPlan::frequencies, which the inverse accepts.
template <bool Inverse, class T>
void transform_all(const AxisPlan<T>& plan, Complex<T>* data, Index count, Index gap,
                   Index stride) {
  const Axis<T> axis = plan.axis();
  const Tiling tiling = Tiling::of<T>(axis.length, plan.scratch_for(axis.length),
                                      stride == 1 ? 75 << 10 : shared_limit());
  for_tiles<T>(tiling, ceil_div(count, 1 << tiling.shift),
               [=] SKERRY_KERNEL(const Block& block, Tile<T> tile, Index index) {
                 const auto place = [&](int item) -> Complex<T>* {
                   const Index sequence = (index << tile.shift) + tile.lane_of(item);
                   if (sequence >= count) return nullptr;
                   return data + sequence * gap + (item >> tile.shift) * stride;
                 };
                 pipe<8>(
                     block, axis.length << tile.shift,
                     [&](int item) { return place(item) ? *place(item) : Complex<T>{}; },
                     [&](int item, Complex<T> value) { tile[item] = value; });
                 transform<Inverse>(block, tile, axis.length, axis);
                 share_out(block, axis.length << tile.shift, [&](int item) {
                   if (place(item)) *place(item) = tile[item];
                 });
               });
}

}  // namespace skerry::cuda
