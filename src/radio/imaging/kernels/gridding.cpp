#include "radio/imaging/kernels/gridding.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "radio/imaging/kernels/gridding.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "core/kernels/butterflies-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::radio::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

/// To the nearest whole number, in a form that vectorises on every instruction set.
HWY_INLINE double nearest(double x) { return x + 0x1.8p52 - 0x1.8p52; }

/// exp(2 pi i turns)
template <class T>
HWY_INLINE Complex<T> phasor(Vec<T> turns) {
  const auto angle = turns * splat<T>(2 * std::numbers::pi);
  return {hn::Cos(Tag<T>(), angle), hn::Sin(Tag<T>(), angle)};
}

/// Visibilities of one sweep, worked on side by side before they meet the grid one at a time.
template <class T>
struct Batch {
  static constexpr Index capacity = 2 * Run::longest;
  /// An odd number of cache lines, to spread the arrays over the cache's sets.
  static constexpr Index room = capacity + lanes;

  /// Takes as many of `runs` as fit, and returns them.
  std::span<const Run> take(const Stencil<T>& stencil, std::span<const Run> runs,
                            const std::complex<T>* values, const T* weights) {
    constexpr Index ahead = 8;
    Index taken = 0;
    for (count = 0; taken < std::ssize(runs) && count + runs[taken].count <= capacity; ++taken) {
      if (taken + ahead < std::ssize(runs)) {
        const Run& later = runs[taken + ahead];
        __builtin_prefetch(later.uvw);
        if (weights) __builtin_prefetch(weights + later.first);
        if (values) __builtin_prefetch(values + later.first);
        if (values) __builtin_prefetch(values + later.first + later.count - 1);
      }
      const Run& run = runs[taken];
      const auto sign = splat<double>(run.flipped ? -1 : 1);
      for (Index i = 0; i < run.count; i += width<double>) {
        const auto frequency = load(stencil.frequencies.data() + run.channel + i) * sign;
        for (int axis = 0; axis < 3; ++axis) {
          store(frequency * splat<double>((*run.uvw)[axis]), uvw[axis] + count + i);
        }
      }
      count += run.count;
    }
    locate(stencil, runs.front());
    return runs.first(taken);
  }

  void locate(const Stencil<T>& stencil, const Run& run) {
    const GridGeometry grid = stencil.geometry;
    const Index padded = round_up(count, lanes);
    for (double* axis : uvw) std::fill(axis + count, axis + padded, axis[0]);
    const auto columns = static_cast<double>(grid.columns);
    const auto rows = static_cast<double>(grid.rows);
    const auto last_lane = static_cast<double>(grid.band_stride() - 1);
    const double u_shift = (1 - 0.5 * grid.support) / columns - 0.5;
    const double v_shift = (1 - 0.5 * grid.support - grid.first_row(run.band)) / rows;
    // The clamps matter only to a point within rounding of the edge of its band or of the grid.
    for (Index i = 0; i < padded; ++i) {
      const double u = u_shift - uvw[0][i] * grid.uv_scale;
      const double x = (u - nearest(u) + 0.5) * columns - 0.5;
      const double whole_x = std::clamp(nearest(x), 0.0, columns - 1);
      column[i] = static_cast<std::int32_t>(whole_x);
      u_place[i] = static_cast<T>(2 * (x - whole_x));
      const double v = v_shift + uvw[1][i] * grid.uv_scale;
      const double y = (v - nearest(v)) * rows - 0.5;
      const double whole_y = std::clamp(nearest(y), 0.0, last_lane);
      lane[i] = static_cast<std::int32_t>(whole_y);
      v_place[i] = static_cast<T>(2 * (y - whole_y));
    }
    evaluate(stencil.uv, grid.support, u_place, u_taps);
    if (!grid.stacked()) return;

    const double w_shift = -0.5 * grid.w_support - run.plane;
    for (Index i = 0; i < padded; ++i) {
      w_place[i] = static_cast<T>(2 * (uvw[2][i] * grid.w_scale + w_shift));
      const double turn = uvw[2][i] * grid.w_turns;
      turns[i] = static_cast<T>(turn - nearest(turn));
    }
    evaluate(stencil.w, grid.w_support, w_place, w_taps);
  }

  void evaluate(const TapPolynomials<T>& polynomials, Index support, const T* places,
                T (*taps)[room]) const {
    for (Index i = 0; i < count; i += width<T>) {
      const auto place = load(places + i);
      for (Index tap = 0; tap < support; ++tap) {
        const T* coefficients = polynomials.coefficients.data() + tap;
        auto sum = hn::Set(Tag<T>(), coefficients[0]);
        for (Index k = 1; k < polynomials.terms; ++k) {
          sum = hn::MulAdd(sum, place, hn::Set(Tag<T>(), coefficients[k * lanes]));
        }
        store(sum, taps[tap] + i);
      }
    }
  }

  /// One point's taps along v, in the lanes of its band from `first_lane` on.
  HWY_INLINE Vec<T> v_taps(const T* table, Index terms, Index i, Index first_lane) const {
    const T* coefficients = table + lane[i] * terms * lanes + first_lane;
    const auto place = hn::Set(Tag<T>(), v_place[i]);
    auto sum = load(coefficients);
    for (Index k = 1; k < terms; ++k) sum = hn::MulAdd(sum, place, load(coefficients + k * lanes));
    return sum;
  }

  /// Calls visit(first lane) for each vector of a pack that a point touches.
  template <class Visit>
  HWY_INLINE void for_vectors(Index i, Index support, const Visit& visit) const {
    if constexpr (width<T> == lanes) {
      visit(0);
    } else {
#pragma GCC unroll 1
      for (Index first = lane[i] & -width<T>; first < lane[i] + support; first += width<T>) {
        visit(first);
      }
    }
  }

  void turn(double sign) {
    for (Index i = 0; i < count; i += width<T>) {
      const auto value =
          Complex<T>{load(re + i), load(im + i)} * phasor<T>(load(turns + i) * splat<T>(sign));
      store(value.re, re + i);
      store(value.im, im + i);
    }
  }

  alignas(64) double uvw[3][room];
  std::int32_t column[room];
  std::int32_t lane[room];
  T u_place[room];
  T v_place[room];
  T w_place[room];
  T turns[room];
  T u_taps[lanes][room];
  T w_taps[lanes][room];
  T re[room] = {};
  T im[room] = {};
  Index count = 0;
};

/// `Support` is 0 where it is known only at run time.
template <Index Support, bool Stacked, class T>
HWY_NOINLINE void spread_batch(const Stencil<T>& stencil, const Sweep<T> sweep,
                               const Batch<T>& batch) {
  const Index support = Support == 0 ? stencil.geometry.support : Support;
  const T* table = stencil.uv.coefficients.data();
  const Index terms = stencil.uv.terms;
  for (Index i = 0; i < batch.count; ++i) {
    batch.for_vectors(i, support, [&](Index lane) HWY_ATTR {
      const auto along_v = batch.v_taps(table, terms, i, lane);
      const auto re = along_v * hn::Set(Tag<T>(), batch.re[i]);
      const auto im = along_v * hn::Set(Tag<T>(), batch.im[i]);
      Vec<T> along_u[lanes];
      for (Index k = 0; k < support; ++k) along_u[k] = hn::Set(Tag<T>(), batch.u_taps[k][i]);
      Pack<T>* cells = sweep.lines + batch.column[i];
      for (Index tap = sweep.taps.begin; tap < sweep.taps.end; ++tap, cells += sweep.pitch) {
        const auto along_w = hn::Set(Tag<T>(), Stacked ? batch.w_taps[tap][i] : T{1});
        const Complex<T> value = {re * along_w, im * along_w};
        for (Index k = 0; k < support; ++k) {
          const auto cell = load_complex<false>(cells[k], lane);
          store_complex<false, T>({hn::MulAdd(value.re, along_u[k], cell.re),
                                   hn::MulAdd(value.im, along_u[k], cell.im)},
                                  cells[k], lane);
        }
        if constexpr (!Stacked) break;
      }
    });
  }
}

template <Index Support, bool Stacked, class T>
HWY_NOINLINE void interpolate_batch(const Stencil<T>& stencil, const Sweep<T> sweep,
                                    Batch<T>& batch) {
  const Index support = Support == 0 ? stencil.geometry.support : Support;
  const T* table = stencil.uv.coefficients.data();
  const Index terms = stencil.uv.terms;
  const auto zero = splat<T>(0);
  for (Index i = 0; i < batch.count; ++i) {
    Complex<T> sum = {zero, zero};
    batch.for_vectors(i, support, [&](Index lane) HWY_ATTR {
      Complex<T> rows = {zero, zero};
      const Pack<T>* cells = sweep.lines + batch.column[i];
      for (Index tap = sweep.taps.begin; tap < sweep.taps.end; ++tap, cells += sweep.pitch) {
        Complex<T> plane = {zero, zero};
        for (Index k = 0; k < support; ++k) {
          plane = plane.plus_scaled(load_complex<false>(cells[k], lane), batch.u_taps[k][i]);
        }
        rows = Stacked ? rows.plus_scaled(plane, batch.w_taps[tap][i]) : plane;
        if constexpr (!Stacked) break;
      }
      const auto along_v = batch.v_taps(table, terms, i, lane);
      sum = {hn::MulAdd(rows.re, along_v, sum.re), hn::MulAdd(rows.im, along_v, sum.im)};
    });
    batch.re[i] = hn::GetLane(hn::SumOfLanes(Tag<T>(), sum.re));
    batch.im[i] = hn::GetLane(hn::SumOfLanes(Tag<T>(), sum.im));
  }
}

/// Calls visit(support, stacked) with the usual cases as constants.
template <class Visit>
HWY_INLINE void with_constants(const GridGeometry& grid, const Visit& visit) {
  const auto with_support = [&](auto stacked) HWY_ATTR {
    if (grid.support == 5) return visit(std::integral_constant<Index, 5>(), stacked);
    if (grid.support == 6) return visit(std::integral_constant<Index, 6>(), stacked);
    if (grid.support == 7) return visit(std::integral_constant<Index, 7>(), stacked);
    return visit(std::integral_constant<Index, 0>(), stacked);
  };
  if (grid.stacked()) return with_support(std::true_type());
  with_support(std::false_type());
}

/// Transposes the 16 packs from(i) into the 16 packs to(i).
template <class T, class From, class To>
HWY_INLINE void transpose_packs(const From& from, const To& to) {
#pragma GCC unroll 1
  for (const auto part : {&Pack<T>::re, &Pack<T>::im}) {
#pragma GCC unroll 1
    for (Index lane = 0; lane < lanes; lane += width<T>) {
#pragma GCC unroll 1
      for (Index first = 0; first < lanes; first += width<T>) {
        Vec<T> rows[width<T>];
        for (Index i = 0; i < width<T>; ++i) rows[i] = load(from(first + i).*part + lane);
        transpose<T>(rows);
        for (Index i = 0; i < width<T>; ++i) store(rows[i], to(lane + i).*part + first);
      }
    }
  }
}

template <class T>
HWY_INLINE void prefetch_square(const Pack<T>* square) {
  const auto* bytes = reinterpret_cast<const char*>(square);
  for (std::size_t i = 0; i < lanes * sizeof(Pack<T>); i += 64) __builtin_prefetch(bytes + i, 0, 2);
}

HWY_INLINE Index wrapped_row(Index row, bool mirrored, Index length) {
  if (mirrored) row = -row;
  return row < 0 ? row + length : row;
}

template <class T>
HWY_INLINE Complex<T> screen_phasor(const Screen<T>& screen, Index i, Vec<T> plane) {
  const auto coarse = load(screen.coarse_turns.data() + i) * plane;
  return phasor<T>(
      hn::MulAdd(load(screen.fine_turns.data() + i), plane, coarse - hn::Round(coarse)));
}

template <class T>
class CpuGriddingKernels final : public GriddingKernels<T> {
 public:
  void find_runs(const Stencil<T>& stencil, std::span<const Uvw> rows, Range channels, Index first,
                 std::vector<Run>& runs) const override {
    const GridGeometry grid = stencil.geometry;
    const Index tiles = grid.columns / lanes;
    const double per_band = 1.0 / grid.band_stride();
    const double v_shift = 0.5 * (grid.support % 2);
    const double w_shift = grid.stacked() ? -0.5 * grid.w_support : 0;
    std::int32_t bands[Run::longest + lanes];
    std::int32_t planes[Run::longest + lanes];
    for (const Uvw& row : rows) {
      const double v_scale = row[1] * grid.uv_scale;
      const double w_scale = row[2] * grid.w_scale;
      for (Index channel = channels.begin; channel < channels.end; channel += Run::longest) {
        const Index count = std::min(Run::longest, channels.end - channel);
        const double* frequencies = stencil.frequencies.data() + channel;
        for (Index i = 0; i < count; ++i) {
          const double v = v_scale * frequencies[i] - nearest(v_scale * frequencies[i]);
          const double band = nearest((std::abs(v) * grid.rows + v_shift) * per_band + 0.5 + 1e-12);
          const double sign = v < 0 ? -1 : 1;
          bands[i] = static_cast<std::int32_t>(sign * band);
          planes[i] = static_cast<std::int32_t>(nearest(sign * w_scale * frequencies[i] + w_shift));
        }
        bands[count] = 0;
        for (Index start = 0, end = 1; start < count; start = end++) {
          while (bands[end] == bands[start] && planes[end] == planes[start]) ++end;
          const double u =
              row[0] * grid.uv_scale * frequencies[start] * (bands[start] < 0 ? -1 : 1);
          runs.push_back({.uvw = &row,
                          .first = static_cast<std::uint32_t>(first + start),
                          .channel = static_cast<std::uint32_t>(channel + start),
                          .band = static_cast<std::uint16_t>(std::abs(bands[start]) - 1),
                          .plane = static_cast<std::int16_t>(planes[start]),
                          .tile = static_cast<std::uint16_t>((u - nearest(u) + 0.5) * tiles),
                          .count = static_cast<std::uint8_t>(end - start),
                          .flipped = bands[start] < 0});
        }
        first += count;
      }
    }
  }

  void spread(const Stencil<T>& stencil, const Sweep<T>& sweep, const std::complex<T>* values,
              const T* weights) const override {
    Batch<T> batch;
    for (auto rest = sweep.runs; !rest.empty();) {
      const auto runs = batch.take(stencil, rest, values, weights);
      rest = rest.subspan(runs.size());
      Index i = 0;
      for (const Run& run : runs) {
        const T sign = run.flipped ? -1 : 1;
        for (Index k = run.first; k < run.first + run.count; ++k, ++i) {
          const T weight = weights ? weights[k] : 1;
          // A flagged value may be NaN.
          const std::complex<T> value = values && weight != 0 ? values[k] : T{1};
          batch.re[i] = value.real() * weight;
          batch.im[i] = value.imag() * weight * sign;
        }
      }
      if (stencil.geometry.stacked()) batch.turn(-1);
      with_constants(stencil.geometry, [&](auto support, auto stacked) HWY_ATTR {
        spread_batch<support(), stacked()>(stencil, sweep, batch);
      });
    }
  }

  void interpolate(const Stencil<T>& stencil, const Sweep<T>& sweep,
                   std::complex<T>* values) const override {
    Batch<T> batch;
    for (auto rest = sweep.runs; !rest.empty();) {
      const auto runs = batch.take(stencil, rest, values, nullptr);
      rest = rest.subspan(runs.size());
      with_constants(stencil.geometry, [&](auto support, auto stacked) HWY_ATTR {
        interpolate_batch<support(), stacked()>(stencil, sweep, batch);
      });
      if (stencil.geometry.stacked()) batch.turn(1);
      Index i = 0;
      for (const Run& run : runs) {
        const T sign = run.flipped ? -1 : 1;
        for (Index k = run.first; k < run.first + run.count; ++k, ++i) {
          values[k] += std::complex<T>(batch.re[i], batch.im[i] * sign);
        }
      }
    }
  }

  void to_squares(const Pack<T>* line, std::span<const Index> positions, Pack<T>* squares,
                  Index pitch) const override {
    for (Index x = 0; x < std::ssize(positions); x += lanes, squares += pitch) {
      if (x + lanes < std::ssize(positions)) prefetch_square(squares + pitch);
      transpose_packs<T>([&](Index i) -> const Pack<T>& { return line[positions[x + i]]; },
                         [&](Index i) -> Pack<T>& { return squares[i]; });
    }
  }

  void from_squares(const Pack<T>* squares, Index pitch, std::span<const Index> positions,
                    Pack<T>* line) const override {
    for (Index x = 0; x < std::ssize(positions); x += lanes, squares += pitch) {
      if (x + lanes < std::ssize(positions)) prefetch_square(squares + pitch);
      transpose_packs<T>([&](Index i) -> const Pack<T>& { return squares[i]; },
                         [&](Index i) -> Pack<T>& { return line[positions[x + i]]; });
    }
  }

  void add_square(const Pack<T>* square, Index row, bool mirrored,
                  std::span<Pack<T>> line) const override {
    const auto sign = splat<T>(mirrored ? -1 : 1);
    for (Index i = 0; i < lanes; ++i) {
      Pack<T>& to = line[wrapped_row(row + i, mirrored, std::ssize(line))];
      for (Index lane = 0; lane < lanes; lane += width<T>) {
        const auto value = load_complex<false>(square[i], lane);
        store_complex<false>(load_complex<false>(to, lane) + Complex<T>{value.re, value.im * sign},
                             to, lane);
      }
    }
  }

  void take_square(std::span<const Pack<T>> line, Index row, bool mirrored,
                   Pack<T>* square) const override {
    const auto sign = splat<T>(mirrored ? -1 : 1);
    for (Index i = 0; i < lanes; ++i) {
      const Pack<T>& from = line[wrapped_row(row + i, mirrored, std::ssize(line))];
      for (Index lane = 0; lane < lanes; lane += width<T>) {
        const auto value = load_complex<false>(from, lane);
        store_complex<false, T>({value.re, value.im * sign}, square[i], lane);
      }
    }
  }

  void plan_screen(const ScreenGeometry& geometry, const Screen<T>& screen) const override {
    const auto one = splat<double>(1);
    const auto per_edge = splat<double>(1 / geometry.edge);
    for (Index y = 0; y < std::ssize(geometry.m); ++y) {
      double turns[lanes];
      double corrections[lanes];
      for (Index x = 0; x < lanes; x += width<double>) {
        auto correction =
            load(&geometry.column_corrections[x]) * splat<double>(geometry.row_corrections[y]);
        auto turn = splat<double>(0);
        if (!geometry.w_transform.empty()) {
          const auto l = load(&geometry.l[x]);
          const auto n_squared =
              hn::NegMulAdd(l, l, splat<double>(1 - geometry.m[y] * geometry.m[y]));
          const auto visible = n_squared > splat<double>(0);
          turn =
              hn::IfThenElseZero(visible, (hn::Sqrt(n_squared) - splat<double>(geometry.centre)) *
                                              splat<double>(geometry.spacing));
          const auto place = hn::MulSub(turn * per_edge, (turn + turn) * per_edge, one);
          auto transform = splat<double>(0);
          for (Index k = std::ssize(geometry.w_transform); k-- > 0;) {
            transform = hn::MulAdd(transform, place, splat<double>(geometry.w_transform[k]));
          }
          correction = hn::IfThenElseZero(visible, correction / transform);
        }
        store(turn, turns + x);
        store(correction, corrections + x);
      }
      T* HWY_RESTRICT coarse_turns = &screen.coarse_turns[y * lanes];
      T* HWY_RESTRICT fine_turns = &screen.fine_turns[y * lanes];
      T* HWY_RESTRICT factors = &screen.corrections[y * lanes];
#pragma GCC unroll 1
      for (Index x = 0; x < lanes; ++x) {
        const double coarse = nearest(turns[x] * 512) / 512;
        coarse_turns[x] = static_cast<T>(coarse);
        fine_turns[x] = static_cast<T>(turns[x] - coarse);
        factors[x] = static_cast<T>(corrections[x]);
      }
    }
  }

  void project(const Pack<T>* line, std::span<const Index> positions, double plane,
               const Screen<T>& screen) const override {
    for (Index y = 0; y < std::ssize(positions); ++y) {
      for (Index lane = 0; lane < lanes; lane += width<T>) {
        const Index i = y * lanes + lane;
        auto value = load_complex<false>(line[positions[y]], lane);
        if (plane != 0) value = value * screen_phasor(screen, i, splat<T>(-plane));
        store(load(&screen.pixels[i]) + value.re, &screen.pixels[i]);
      }
    }
  }

  void lift(const Screen<T>& screen, double plane, std::span<const Index> positions,
            Pack<T>* line) const override {
    for (Index y = 0; y < std::ssize(positions); ++y) {
      for (Index lane = 0; lane < lanes; lane += width<T>) {
        const Index i = y * lanes + lane;
        Complex<T> value = {load(&screen.pixels[i]), splat<T>(0)};
        if (plane != 0) value = value * screen_phasor(screen, i, splat<T>(plane));
        store_complex<false>(value, line[positions[y]], lane);
      }
    }
  }
};

}  // namespace

SKERRY_OFFER_KERNELS(GriddingKernels)

}  // namespace skerry::radio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::radio {
SKERRY_DISPATCH_KERNELS(GriddingKernels)
}  // namespace skerry::radio
#endif
