// The Jacobi step of a linear system, on the strips that the CPU uses too.

#include <cstdint>
#include <cstring>

#include "core/small_float.hpp"
#include "cuda/launch.hpp"
#include "regress/kernels/strips.hpp"
#include "regress/kernels/system_step.hpp"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif

namespace skerry::cuda {
namespace {

using regress::Course;
using regress::Iterate;
using regress::Storage;
using regress::Strips;

constexpr int tile_side = 16;
static_assert(tile_side == regress::strip_rows && tile_side == lanes);
constexpr int threads = tile_side * tile_side;
constexpr int loads_in_flight = 8;
constexpr int most_passes = 4;

/// What a thread loads at once.
struct alignas(16) Chunk {
  std::uint32_t words[4];
};

SKERRY_DEVICE Chunk load_once(const Chunk* from) {
#ifdef __CUDACC__
  const uint4 words = __ldcs(reinterpret_cast<const uint4*>(from));
  return {{words.x, words.y, words.z, words.w}};
#else
  return *from;
#endif
}

/// One of a word's two float16 values.
SKERRY_DEVICE float half_of(std::uint32_t word, int which) {
#ifdef __CUDACC__
  const auto pair = __builtin_bit_cast(__half2_raw, word);
  return which == 0 ? __low2float(pair) : __high2float(pair);
#else
  return static_cast<float>(Float16::from_bits(word >> 16 * which));
#endif
}

template <class Stored>
using Wide = std::conditional_t<sizeof(Stored) == 8, double, float>;

template <class Stored>
SKERRY_DEVICE Wide<Stored> element_of(const Chunk& chunk, int index) {
  const std::uint32_t word = chunk.words[index * sizeof(Stored) / 4];
  if constexpr (std::is_same_v<Stored, double>) {
    return __builtin_bit_cast(double, std::uint64_t{chunk.words[2 * index + 1]} << 32 | word);
  } else if constexpr (std::is_same_v<Stored, float>) {
    return __builtin_bit_cast(float, word);
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return __builtin_bit_cast(float, index % 2 == 0 ? word << 16 : word & 0xffff0000U);
  } else if constexpr (std::is_same_v<Stored, Float16>) {
    return half_of(word, index % 2);
  } else {
#if __CUDA_ARCH__ >= 890
    const __half2_raw pair = __nv_cvt_fp8x2_to_halfraw2(word >> 8 * (index & 2), __NV_E4M3);
    return half_of(__builtin_bit_cast(std::uint32_t, pair), index % 2);
#else
    // Shifted into a float16, the bits give the value over 256, subnormals included.
    const std::uint32_t pair = index % 2 == 0 ? word << 8 : word;
    return 256 * half_of((pair & 0x80008000U) | (pair >> 1 & 0x3f803f80U), index % 4 / 2);
#endif
  }
}

/// The matrix is cut into regions, one for each block, which crosses it in passes of 256 columns.
/// Each leaves sums for its rows and for its columns, which are then added in a fixed order.
struct Regions {
  int height;
  int width;
  Index down;
  Index across;
  /// The length of each list of sums.
  Index step;

  static constexpr int height_for(std::size_t element_size) { return element_size < 4 ? 512 : 256; }

  Regions(Index size, std::size_t element_size)
      : height(height_for(element_size)),
        // Wide regions leave fewer sums, but a small matrix needs many to fill the GPU.
        width(threads *
              static_cast<int>(std::clamp<Index>(size / 128 / processor_count(), 1, most_passes))),
        down(ceil_div(size, height)),
        across(ceil_div(size, width)),
        step(std::max(down * height, across * width)) {}
};

/// A block's shared memory. The padding spreads the sums over its banks.
template <class Stored>
struct Tables {
  using T = Wide<Stored>;
  static constexpr int height = Regions::height_for(sizeof(Stored));
  static constexpr int strips = height / tile_side;

  T x[most_passes * threads];
  T mirror[height];
  T row_sums[strips][threads + 1];
  T column_sums[tile_side][threads + 1];
  /// In chunks, from the first strip's start.
  int starts[strips + 1];
};

/// A thread keeps one row of each strip and 16 columns, whose sums stay in its registers.
template <class Stored, bool Mirrored>
SKERRY_DEVICE void multiply_pass(const Chunk* chunks, int first_chunk, int first_column, int thread,
                                 Tables<Stored>& tables) {
  using T = Wide<Stored>;
  constexpr int loads = sizeof(Stored);
  constexpr int length = tile_side / loads;
  constexpr int together = loads_in_flight / loads;
  const int row = thread / loads % tile_side;
  const auto column = [&](int k) {
    return (k / length * threads + thread) / (tile_side * loads) * tile_side +
           thread % loads * length + k % length;
  };
  T x[tile_side];
  T sums[tile_side] = {};
#pragma unroll
  for (int k = 0; k < tile_side; ++k) x[k] = tables.x[first_column + column(k)];
#pragma unroll 1
  for (int first = 0; first < tables.strips; first += together) {
    Chunk loaded[together][loads] = {};
#pragma unroll
    for (int s = 0; s < together; ++s) {
#pragma unroll
      for (int k = 0; k < loads; ++k) {
        const int at = tables.starts[first + s] + first_chunk + k * threads + thread;
        if (at < tables.starts[first + s + 1]) loaded[s][k] = load_once(chunks + at);
      }
    }
#pragma unroll
    for (int s = 0; s < together; ++s) {
      const T mirror = tables.mirror[(first + s) * tile_side + row];
      T dot = tables.row_sums[first + s][thread];
#pragma unroll
      for (int k = 0; k < tile_side; ++k) {
        const T a = element_of<Stored>(loaded[s][k / length], k % length);
        dot += a * x[k];
        if constexpr (Mirrored) sums[k] += a * mirror;
      }
      tables.row_sums[first + s][thread] = dot;
    }
  }
#pragma unroll
  for (int k = 0; Mirrored && k < tile_side; ++k) tables.column_sums[row][column(k)] = sums[k];
}

template <class Stored, bool Mirrored>
void multiply_regions(const Strips a, const Regions regions, const double* x,
                      const Course* course) {
  using T = Wide<Stored>;
  constexpr int loads = sizeof(Stored);
  constexpr int height = Tables<Stored>::height;
  const Index strips = ceil_div(a.size, tile_side);
  const auto task = [=] SKERRY_KERNEL(const Block& block) {
    const Index band = block.index / regions.across;
    const Index stripe = block.index % regions.across;
    const Index top = band * height;
    const Index left = stripe * regions.width;
    if ((Mirrored && left >= top + height) || (course && !course->is_running())) return;
    const auto start_of = [&](int s) { return a.starts[std::min(top / tile_side + s, strips)]; };
    const Index start = start_of(0);
    if (start == start_of(height / tile_side)) return;
    auto& tables = *block.shared<Tables<Stored>>();
    block.each([&](int thread) {
      for (int j = thread; j < regions.width; j += threads)
        tables.x[j] = left + j < a.size ? static_cast<T>(x[left + j]) : 0;
      for (int i = thread; i < height; i += threads)
        tables.mirror[i] = top + i < a.size ? static_cast<T>(x[top + i] * a.scales[top + i]) : 0;
      for (int s = 0; s < tables.strips; ++s) tables.row_sums[s][thread] = 0;
      if (thread <= tables.strips)
        tables.starts[thread] = static_cast<int>((start_of(thread) - start) / sizeof(Chunk));
    });
    T* const sums = reinterpret_cast<T*>(a.scratch);
    const Index right = std::min(left + regions.width, Mirrored ? top + height : a.size);
    for (Index first = left; first < right; first += threads) {
      block.each([&](int thread) {
        multiply_pass<Stored, Mirrored>(reinterpret_cast<const Chunk*>(a.elements + start),
                                        static_cast<int>(first * loads),
                                        static_cast<int>(first - left), thread, tables);
      });
      if (!Mirrored) continue;
      block.each([&](int thread) {
        T sum = 0;
        for (int row = 0; row < tile_side; ++row) sum += tables.column_sums[row][thread];
        sums[(regions.across + band) * regions.step + first + thread] = sum;
      });
    }
    share_out(block, height, [&](int i) {
      T sum = 0;
      for (int k = 0; k < tile_side; ++k) {
        const int thread = (k / loads * tile_side + i % tile_side) * loads + k % loads;
        sum += tables.row_sums[i / tile_side][thread];
      }
      sums[stripe * regions.step + top + i] = sum;
    });
  };
  for_blocks<threads, sizeof(T) == 4 ? 3 : 2>(regions.down * regions.across, threads,
                                              sizeof(Tables<Stored>), task);
}

/// Adds up the regions' sums, with eight threads for each row.
template <class T>
void gather(const Strips a, const Regions regions, const double* x, double* y,
            const Course* course) {
  constexpr int ways = threads / warp_size;
  const auto task = [=] SKERRY_KERNEL(const Block& block) {
    if (course && !course->is_running()) return;
    auto* const parts = block.shared<double>();
    block.each([&](int thread) {
      const Index i = std::min(block.index * warp_size + thread % warp_size, a.size - 1);
      const auto add = [&](Index begin, Index end) {
        double sum = 0;
#pragma unroll 4
        for (Index k = begin + thread / warp_size; k < end; k += ways)
          sum += reinterpret_cast<const T*>(a.scratch)[k * regions.step + i];
        return sum;
      };
      const int row = static_cast<int>(i);
      parts[thread] = a.scales[i] * add(0, a.symmetric ? row / regions.width + 1 : regions.across);
      if (a.symmetric)
        parts[thread] += add(regions.across + row / regions.height, regions.across + regions.down);
    });
    share_out(block, warp_size, [&](int lane) {
      const Index i = block.index * warp_size + lane;
      if (i >= a.size) return;
      double sum = a.diagonal * x[i];
      for (int way = 0; way < ways; ++way) sum += parts[way * warp_size + lane];
      y[i] = sum;
    });
  };
  for_blocks<threads>(ceil_div(a.size, warp_size), threads, threads * sizeof(double), task);
}

template <class Stored>
void multiply_as(const Strips& a, const double* x, double* y, const Course* course) {
  const Regions regions(a.size, sizeof(Stored));
  if (a.symmetric) {
    multiply_regions<Stored, true>(a, regions, x, course);
  } else {
    multiply_regions<Stored, false>(a, regions, x, course);
  }
  gather<Wide<Stored>>(a, regions, x, y, course);
}

void advance_all(const Iterate iterate, const Course* course) {
  for_each(iterate.size, [=] SKERRY_KERNEL(Index i) {
    if (course->is_running()) iterate.advance(i, *course);
  });
}

SKERRY_DEVICE Sums totals_of(const Block& block, PerThread<Sums>& parts) {
  Sums totals;
#pragma unroll
  for (std::size_t k = 0; k < totals.size(); ++k)
    totals[k] = block.sum([&](int thread) { return parts[thread][k]; });
  return totals;
}

void absorb_all(const Iterate iterate, Course* course) {
  const Index blocks = std::min<Index>(ceil_div(iterate.size, threads), threads);
  Sums* const parts = reinterpret_cast<Sums*>(partial_sums());
  for_blocks<threads>(blocks, threads, 0, [=] SKERRY_KERNEL(const Block& block) {
    if (!course->is_running()) return;
    PerThread<Sums> sums;
    block.each([&](int thread) {
      for (Index i = block.index * threads + thread; i < iterate.size; i += blocks * threads)
        iterate.absorb(i, *course, sums[thread]);
    });
    const Sums totals = totals_of(block, sums);
    block.once([&] { parts[block.index] = totals; });
  });
  for_blocks<threads>(1, threads, 0, [=] SKERRY_KERNEL(const Block& block) {
    PerThread<Sums> sums;
    block.each([&](int thread) { sums[thread] = thread < blocks ? parts[thread] : Sums{}; });
    const Sums totals = totals_of(block, sums);
    block.once([&] {
      if (course->is_running()) course->steer(totals);
    });
  });
}

class Kernels final : public regress::SystemKernels {
 public:
  Index scratch_bytes(Index size, Storage storage) const override {
    const Regions regions(size, regress::element_bytes(storage));
    return (regions.across + regions.down) * regions.step * (storage == Storage::f64 ? 8 : 4);
  }

  void multiply(const Strips& a, const double* x, double* y, const Course* course) const override {
    constexpr std::array by_storage = {multiply_as<Float8E4M3>, multiply_as<BFloat16>,
                                       multiply_as<Float16>, multiply_as<float>,
                                       multiply_as<double>};
    by_storage[static_cast<int>(a.storage)](a, x, y, course);
  }

  void advance(const Iterate& iterate, const Course* course) const override {
    advance_all(iterate, course);
  }
  void absorb(const Iterate& iterate, Course* course) const override {
    absorb_all(iterate, course);
  }
};

}  // namespace

SKERRY_OFFER_GPU_KERNELS(jacobi, Kernels, Kernels)

}  // namespace skerry::cuda
