#include "core/kernels/fft.hpp"

#include <algorithm>
#include <cstring>

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/fft.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/butterflies-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::HWY_NAMESPACE {
namespace {

template <class T>
using Stage = typename FftPlan<T>::Stage;

/// Decimates in frequency going forward and in time coming back, so neither needs a reordering.
template <Index Radix, bool Inverse, bool Twiddled, class T>
HWY_INLINE void transform_element(Pack<T>* first, Index step, Index radix,
                                  const std::complex<T>* twiddles, const std::complex<T>* roots) {
#pragma GCC unroll 1
  for (Index lane = 0; lane < lanes; lane += width<T>) {
    Complex<T> x[Radix == 0 ? largest_radix : Radix];
    x[0] = load_complex<Inverse>(*first, lane);
    for (Index q = 1; q < radix; ++q) {
      x[q] = load_complex<Inverse>(first[q * step], lane);
      if constexpr (Twiddled && Inverse) x[q] = x[q] * twiddles[q - 1];
    }
    butterfly<Radix>(x, radix, roots);
    store_complex<Inverse>(x[0], *first, lane);
    for (Index q = 1; q < radix; ++q) {
      if constexpr (Twiddled && !Inverse) x[q] = x[q] * twiddles[q - 1];
      store_complex<Inverse>(x[q], first[q * step], lane);
    }
  }
}

template <Index Radix, bool Inverse, class T>
HWY_NOINLINE void run_radix(const Stage<T>& stage, Pack<T>* data, Index count, Index stride) {
  const Index radix = Radix == 0 ? stage.radix : Radix;
  const Index length = stage.length;
  const Index part = length / radix;
  const std::complex<T>* twiddles = stage.twiddles.data();
  const std::complex<T>* roots = stage.roots.data();
  for (Index start = 0; start < count; start += length) {
    Pack<T>* run = data + start * stride;
    transform_element<Radix, Inverse, false>(run, part * stride, radix, twiddles, roots);
    for (Index j = 1; j < part; ++j) {
      transform_element<Radix, Inverse, true>(run + j * stride, part * stride, radix,
                                              twiddles + j * (radix - 1), roots);
    }
  }
}

template <bool Inverse, class T>
void run_stage(const Stage<T>& stage, Pack<T>* data, Index count, Index stride) {
  switch (stage.radix) {
    case 2:
      return run_radix<2, Inverse>(stage, data, count, stride);
    case 3:
      return run_radix<3, Inverse>(stage, data, count, stride);
    case 4:
      return run_radix<4, Inverse>(stage, data, count, stride);
    case 5:
      return run_radix<5, Inverse>(stage, data, count, stride);
    case 8:
      return run_radix<8, Inverse>(stage, data, count, stride);
    default:
      return run_radix<0, Inverse>(stage, data, count, stride);
  }
}

/// Goes depth first until a run fits the first-level cache, then stage by stage.
template <bool Inverse, class T>
void run_stages(std::span<const Stage<T>> stages, Pack<T>* data, Index count, Index stride) {
  if (stages.empty()) return;
  const Stage<T>& stage = stages.front();
  if constexpr (!Inverse) run_stage<Inverse>(stage, data, count, stride);
  const Index run = count * sizeof(Pack<T>) > 32768 ? stage.length / stage.radix : count;
  for (Index start = 0; start < count && stages.size() > 1; start += run) {
    run_stages<Inverse>(stages.subspan(1), data + start * stride, run, stride);
  }
  if constexpr (Inverse) run_stage<Inverse>(stage, data, count, stride);
}

template <bool SwapIn, bool SwapOut, class T>
void multiply(const Pack<T>* in, Index in_stride, const std::vector<std::complex<T>>& factors,
              Pack<T>* out, Index out_stride) {
  for (const std::complex<T>& factor : factors) {
    for (Index lane = 0; lane < lanes; lane += width<T>) {
      store_complex<SwapOut>(load_complex<SwapIn>(*in, lane) * factor, *out, lane);
    }
    in += in_stride;
    out += out_stride;
  }
}

template <bool Inverse, class T>
void transform(const FftPlan<T>& plan, Pack<T>* data, Index stride, Pack<T>* scratch) {
  if (!plan.padded) return run_stages<Inverse, T>(plan.stages, data, plan.length, stride);
  const FftPlan<T>& padded = *plan.padded;
  multiply<Inverse, false>(data, stride, plan.chirp, scratch, 1);
  std::fill(scratch + plan.length, scratch + padded.length, Pack<T>{});
  run_stages<false, T>(padded.stages, scratch, padded.length, 1);
  multiply<false, false>(scratch, 1, plan.chirp_spectrum, scratch, 1);
  run_stages<true, T>(padded.stages, scratch, padded.length, 1);
  multiply<false, Inverse>(scratch, 1, plan.chirp, data, stride);
}

template <class T>
using Part = T (Pack<T>::*)[lanes];

/// to.*into = transposed(k.*from ± mirror.*from), for one square of rows and columns.
template <bool Subtract, class T>
HWY_INLINE void gather_square(const Pack<T>* strip, const Index* first, const Index* second,
                              Part<T> from, Index column, Pack<T>* to, Part<T> into, Index lane) {
  Vec<T> rows[width<T>];
  for (Index i = 0; i < width<T>; ++i) {
    const auto a = load(strip[first[lane + i]].*from + column);
    const auto b = load(strip[second[lane + i]].*from + column);
    rows[i] = Subtract ? a - b : a + b;
  }
  transpose<T>(rows);
  for (Index i = 0; i < width<T>; ++i) store(rows[i], to[column + i].*into + lane);
}

/// plus.*into, minus.*into = transposed(real.re ± imaginary.im), for one square.
template <class T>
HWY_INLINE void scatter_square(const Pack<T>* real, const Pack<T>* imaginary, Vec<T> distinct,
                               Index lane, Pack<T>* strip, const Index* plus, const Index* minus,
                               Part<T> into, Index column) {
  Vec<T> rows[width<T>];
  for (const bool subtract : {false, true}) {
    const auto sign = subtract ? hn::Neg(distinct) : distinct;
    const Index* positions = (subtract ? minus : plus) + lane;
    for (Index i = 0; i < width<T>; ++i) {
      rows[i] =
          hn::MulAdd(load(imaginary[column + i].im + lane), sign, load(real[column + i].re + lane));
    }
    transpose<T>(rows);
    for (Index i = 0; i < width<T>; ++i) store(rows[i], strip[positions[i]].*into + column);
  }
}

template <class T>
HWY_INLINE void prefetch(const T* start) {
  for (Index i = 0; i < 2 * lanes; i += 64 / sizeof(T)) __builtin_prefetch(start + i);
}

template <class T>
HWY_INLINE void prefetch_group(const Pack<T>* strip, const RowGroup<T>& group) {
  for (Index lane = 0; lane < lanes; ++lane) {
    prefetch(strip[group.position[lane]].re);
    prefetch(strip[group.mirror[lane]].re);
  }
}

/// Rows of a strip lie a page or more apart in an array, where hardware does not prefetch.
constexpr Index rows_ahead = 16;
/// Strips of more packs than this do not stay in the second-level cache between passes.
constexpr Index cached_packs = 4096;

template <class T>
class CpuFftKernels final : public FftKernels<T> {
 public:
  void forward(const FftPlan<T>& plan, Pack<T>* data, Index stride,
               Pack<T>* scratch) const override {
    transform<false>(plan, data, stride, scratch);
  }

  void inverse(const FftPlan<T>& plan, Pack<T>* data, Index stride,
               Pack<T>* scratch) const override {
    transform<true>(plan, data, stride, scratch);
  }

  void load_strip(const T* array, std::span<const RowSpan> rows, Index column,
                  Pack<T>* strip) const override {
    const Index size = std::ssize(rows);
    for (Index row = 0; row < size; ++row) {
      if (row + rows_ahead < size) prefetch(array + rows[row + rows_ahead].offset + column);
      const T* from = array + rows[row].offset + column;
      const Index count = rows[row].count - column;
      T* to = reinterpret_cast<T*>(strip + row);
      for (Index i = 0; i < 2 * lanes; i += width<T>) {
        if (i + width<T> <= count) {
          store(load(from + i), to + i);
        } else if (i < count) {
          store(hn::IfThenElseZero(hn::FirstN(Tag<T>(), count - i), load(from + i)), to + i);
        } else {
          store(splat<T>(0), to + i);
        }
      }
    }
  }

  void store_strip(const Pack<T>* strip, std::span<const RowSpan> rows, Index column,
                   T* array) const override {
    const Index size = std::ssize(rows);
    for (Index row = 0; row < size; ++row) {
      if (row + rows_ahead < size) prefetch(array + rows[row + rows_ahead].offset + column);
      const T* from = reinterpret_cast<const T*>(strip + row);
      const Index count = rows[row].count - column;
      T* to = array + rows[row].offset + column;
      if (count >= 2 * lanes) {
        for (Index i = 0; i < 2 * lanes; i += width<T>) store(load(from + i), to + i);
      } else if (count > 0) {
        std::memcpy(to, from, count * sizeof(T));
      }
    }
  }

  // With Z = A + iB for real columns A and B: 2A(k) = Z(k) + Z*(-k) and 2iB(k) = Z(k) - Z*(-k).
  void gather(const Pack<T>* strips, Index count, Index pitch, const RowGroup<T>& group,
              Pack<T>* line) const override {
    const Index* k = group.position;
    const Index* mirror = group.mirror;
    for (Index index = 0; index < count; ++index) {
      const Pack<T>* strip = strips + index * pitch;
      if (count * pitch > cached_packs && index + 2 < count)
        prefetch_group(strip + 2 * pitch, group);
      Pack<T>* a = line + index * 2 * lanes;
      Pack<T>* b = a + lanes;
      for_squares([&](Index lane, Index column) HWY_ATTR {
        gather_square<false>(strip, k, mirror, re, column, a, re, lane);
        gather_square<true>(strip, k, mirror, im, column, a, im, lane);
        gather_square<false>(strip, k, mirror, im, column, b, re, lane);
        gather_square<true>(strip, mirror, k, re, column, b, im, lane);
      });
    }
  }

  void scatter(const Pack<T>* line, const RowGroup<T>& group, Pack<T>* strips, Index count,
               Index pitch) const override {
    for (Index index = 0; index < count; ++index) {
      Pack<T>* strip = strips + index * pitch;
      if (count * pitch > cached_packs && index + 2 < count)
        prefetch_group(strip + 2 * pitch, group);
      const Pack<T>* a = line + index * 2 * lanes;
      const Pack<T>* b = a + lanes;
      for_squares([&](Index lane, Index column) HWY_ATTR {
        const auto distinct = load(group.distinct + lane);
        scatter_square(a, b, distinct, lane, strip, group.mirror, group.position, re, column);
        scatter_square(b, a, distinct, lane, strip, group.position, group.mirror, im, column);
      });
    }
  }

  void rotate(Pack<T>* line, const Pack<T>* twiddles, Index count, bool conjugate) const override {
    const auto sign = splat<T>(conjugate ? -1 : 1);
    for (Index i = 0; i < count; ++i) {
      for (Index lane = 0; lane < lanes; lane += width<T>) {
        const Complex<T> factor = {load(twiddles[i].re + lane), load(twiddles[i].im + lane) * sign};
        store_complex<false>(load_complex<false>(line[i], lane) * factor, line[i], lane);
      }
    }
  }

  double scale(const Pack<T>* in, const T* gains, std::span<const std::int32_t> columns,
               const RowGroup<T>& group, Pack<T>* out) const override {
    auto energy = splat<T>(0);
    for (Index i = 0; i < std::ssize(columns); ++i) {
      for (Index lane = 0; lane < lanes; lane += width<T>) {
        const auto gain = load(gains + columns[i] * lanes + lane);
        const auto x = load_complex<false>(in[i], lane);
        const Complex<T> y = {x.re * gain, x.im * gain};
        const auto product = hn::MulAdd(x.re, y.re, x.im * y.im);
        energy = energy + hn::MulAdd(product, load(group.distinct + lane), product);
        store_complex<false>(y, out[i], lane);
      }
    }
    return total(energy);
  }

  void add_noise(const Pack<T>* normals, const T* amplitudes, std::span<const std::int32_t> columns,
                 Pack<T>* line) const override {
    for (Index i = 0; i < std::ssize(columns); ++i) {
      for (Index lane = 0; lane < lanes; lane += width<T>) {
        const auto amplitude = load(amplitudes + columns[i] * lanes + lane);
        const auto noise = load_complex<false>(normals[i], lane);
        const auto x = load_complex<false>(line[i], lane);
        store_complex<false, T>(
            {hn::MulAdd(noise.re, amplitude, x.re), hn::MulAdd(noise.im, amplitude, x.im)}, line[i],
            lane);
      }
    }
  }

 private:
  static constexpr Part<T> re = &Pack<T>::re;
  static constexpr Part<T> im = &Pack<T>::im;

  template <class Visit>
  static HWY_INLINE void for_squares(const Visit& visit) {
#pragma GCC unroll 1
    for (Index lane = 0; lane < lanes; lane += width<T>) {
#pragma GCC unroll 1
      for (Index column = 0; column < lanes; column += width<T>) visit(lane, column);
    }
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(FftKernels)

}  // namespace skerry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry {
SKERRY_DISPATCH_KERNELS(FftKernels)
}  // namespace skerry
#endif
