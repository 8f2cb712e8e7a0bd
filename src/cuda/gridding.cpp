// Gridding and degridding on whole planes of w.

#include <numbers>

#include "cuda/launch.hpp"
#include "cuda/transform.hpp"
#include "radio/imaging/kernels/planes.hpp"

namespace skerry::cuda {
namespace {

using radio::GridGeometry;
using radio::PlaneScreen;
using radio::PlaneStencil;

constexpr int threads = 128;

/// exp(2 pi i turns)
template <class T>
SKERRY_DEVICE Complex<T> phasor(double turns) {
  const auto half_turns = static_cast<T>(2 * (turns - std::rint(turns)));
  Complex<T> result;
#ifdef __CUDACC__
  sincospi(half_turns, &result.im, &result.re);
#else
  result = {std::cos(std::numbers::pi_v<T> * half_turns),
            std::sin(std::numbers::pi_v<T> * half_turns)};
#endif
  return result;
}

/// The first cell and plane that a visibility touches. A column of -1 stands for none at hand.
struct alignas(16) Corner {
  int column, row, plane;

  SKERRY_DEVICE bool operator==(const Corner& other) const {
    return column == other.column && row == other.row && plane == other.plane;
  }
};

/// What is left of a visibility's coordinates once its taps are known.
template <class T>
struct Located {
  Corner corner = {-1, 0, 0};
  /// -1 if it is taken as its conjugate at -uvw, to make w positive.
  T sign = 1;
  /// The part of the w term that all pixels share.
  Complex<T> phase = {1, 0};
};

/// The planes at hand, in the integers that a GPU is quick with.
struct Stack {
  Stack(const GridGeometry& grid, Range range)
      : columns(static_cast<int>(grid.columns)),
        rows(static_cast<int>(grid.rows)),
        support(static_cast<int>(grid.support)),
        w_support(static_cast<int>(grid.w_support)),
        begin(static_cast<int>(range.begin)),
        end(static_cast<int>(range.end)) {}

  /// Numbers for each visibility: its taps along u, v and w, and its value. Odd, to suit the banks.
  constexpr int slot() const { return (2 * support + w_support + 2) | 1; }
  /// The first cell of a plane, or of its mirror image. -1 if it is not at hand.
  SKERRY_DEVICE Index start_of(int plane) const {
    const int stored = plane < 0 ? -1 - plane : plane;
    return stored < begin || stored >= end ? -1 : Index{stored - begin} * rows * columns;
  }

  int columns, rows, support, w_support, begin, end;
};

/// For a cell that is less than a period beyond the end.
SKERRY_DEVICE int wrapped(int cell, int length, bool mirrored) {
  if (cell >= length) cell -= length;
  return mirrored && cell > 0 ? length - cell : cell;
}

/// Writes the weights of the cells around `place`, and returns the first of them.
template <class T>
SKERRY_DEVICE int write_taps(double place, int support, const T* coefficients, Index terms,
                             T* taps) {
  const double first = std::floor(place + 1 - 0.5 * support);
  const auto within = static_cast<T>(2 * (place - first) + 1 - support);
  for (int tap = 0; tap < support; ++tap) {
    T sum = 0;
    for (int k = 0; k < terms; ++k) sum = sum * within + coefficients[k * lanes + tap];
    taps[tap] = sum;
  }
  return static_cast<int>(first);
}

template <class T>
SKERRY_DEVICE Located<T> locate(const PlaneStencil<T>& stencil, const Stack& stack, Index index,
                                T* taps) {
  const radio::SegmentStart* start = stencil.starts;
  for (Index count = stencil.segments; count > 1; count -= count / 2) {
    if (start[count / 2].value <= index) start += count / 2;
  }
  const Index row = (index - start->value) / start->channels;
  const radio::Uvw& uvw = stencil.uvw[start->row + row];
  const GridGeometry& grid = stencil.geometry;
  double frequency =
      stencil.frequencies[start->frequency + index - start->value - row * start->channels];
  Located<T> result;
  T* const w_taps = taps + 2 * stack.support;
  w_taps[0] = 1;
  if (stack.w_support > 1) {
    result.sign = uvw[2] < 0 ? -1 : 1;
    frequency *= result.sign;
    const double w = uvw[2] * frequency;
    const int plane = write_taps(w * grid.w_scale - 0.5, stack.w_support, stencil.w_coefficients,
                                 stencil.w_terms, w_taps);
    // Mirrored taps fall on planes that the others touch too.
    if (plane >= stack.end || plane + stack.w_support <= stack.begin) return result;
    result.corner.plane = plane;
    result.phase = phasor<T>(w * grid.w_turns);
  }
  const auto along = [&](double metres, int length, T* to) {
    const double cycles = metres * frequency * grid.uv_scale;
    const int first = write_taps((cycles - std::rint(cycles)) * length, stack.support,
                                 stencil.uv_coefficients, stencil.uv_terms, to);
    return first < 0 ? first + length : first;
  };
  result.corner.column = along(-uvw[0], stack.columns, taps);
  result.corner.row = along(uvw[1], stack.rows, taps + stack.support);
  return result;
}

/// One part of one tap, for a block's visibilities. Neighbouring channels of a short baseline
/// share their cells, which are also the most contended, so they are summed before they are added.
template <class T>
SKERRY_DEVICE void add_tap(const Stack& stack, int item, const Corner* corners, const T* slots,
                           double* sums) {
  const int part = item % 2;
  const int u = item / 2 % stack.support;
  const int v = item / 2 / stack.support % stack.support;
  const int w = item / 2 / stack.support / stack.support;
  T sum = 0;
  for (int i = 0; i < threads; ++i, slots += stack.slot()) {
    const Corner corner = corners[i];
    if (corner.column < 0) continue;
    sum += slots[part] * slots[2 + u] * slots[2 + stack.support + v] *
           slots[2 + 2 * stack.support + w];
    if (i + 1 < threads && corners[i + 1] == corner) continue;
    const bool mirrored = corner.plane + w < 0;
    if (const Index start = stack.start_of(corner.plane + w); start >= 0) {
      const Index cell = start +
                         Index{wrapped(corner.row + v, stack.rows, mirrored)} * stack.columns +
                         wrapped(corner.column + u, stack.columns, mirrored);
      atomic_add<double>(sums + 2 * cell + part, mirrored && part == 1 ? -sum : sum);
    }
    sum = 0;
  }
}

template <class T>
SKERRY_DEVICE Complex<T> gather(const Stack& stack, Corner corner, const T* taps,
                                const Complex<T>* cells) {
  Complex<T> total = {0, 0};
  for (int w = 0; w < stack.w_support; ++w) {
    const Index start = stack.start_of(corner.plane + w);
    const bool mirrored = corner.plane + w < 0;
    for (int v = 0; v < stack.support && start >= 0; ++v) {
      const Complex<T>* row =
          cells + start + Index{wrapped(corner.row + v, stack.rows, mirrored)} * stack.columns;
      Complex<T> sum = {0, 0};
      for (int u = 0; u < stack.support; ++u) {
        const Complex<T> cell = row[wrapped(corner.column + u, stack.columns, mirrored)];
        sum = sum.plus_scaled(cell, taps[u]);
      }
      const T weight = taps[stack.support + v] * taps[2 * stack.support + w];
      total = {total.re + weight * sum.re, total.im + (mirrored ? -weight : weight) * sum.im};
    }
  }
  return total;
}

/// Calls visit(cell, factor) for a pixel in each plane, where the factor is its correction times
/// exp(2 pi i (plane + 1/2) turn). Pixels beyond the horizon get no call.
template <class T, class Visit>
SKERRY_DEVICE void for_planes(const PlaneScreen& screen, Range planes, Index pixel,
                              const Visit& visit) {
  const radio::PixelLine column = screen.columns[pixel % screen.width];
  const radio::PixelLine row = screen.rows[pixel / screen.width];
  double correction = column.correction * row.correction;
  double turn = 0;
  if (screen.w_terms > 0) {
    const double n_squared = 1 - column.cosine * column.cosine - row.cosine * row.cosine;
    if (n_squared <= 0) return;
    turn = (std::sqrt(n_squared) - screen.centre) * screen.spacing;
    const double place = 2 * turn * turn / (screen.edge * screen.edge) - 1;
    double transform = 0;
    for (Index k = screen.w_terms; k-- > 0;) transform = transform * place + screen.w_transform[k];
    correction /= transform;
  }
  const GridGeometry& grid = screen.geometry;
  Index cell = row.position * grid.columns + column.position;
  for (Index plane = planes.begin; plane < planes.end; ++plane, cell += grid.rows * grid.columns) {
    const Complex<T> phase = phasor<T>((static_cast<double>(plane) + 0.5) * turn);
    visit(cell, phase.scaled(static_cast<T>(correction)));
  }
}

template <class T>
class GpuPlaneKernels final : public radio::PlaneKernels<T> {
 public:
  void spread(const PlaneStencil<T>& stencil, const std::complex<T>* values, const T* weights,
              Range planes, std::complex<double>* sums) const override {
    const Stack stack(stencil.geometry, planes);
    const auto* const given = reinterpret_cast<const Complex<T>*>(values);
    auto* const totals = reinterpret_cast<double*>(sums);
    const std::size_t bytes = threads * (sizeof(Corner) + stack.slot() * sizeof(T));
    for_blocks<threads>(
        ceil_div(stencil.size, threads), threads, bytes, [=] SKERRY_KERNEL(const Block& block) {
          auto* const corners = block.shared<Corner>();
          T* const slots = reinterpret_cast<T*>(corners + threads);
          const double active = block.sum([&](int thread) {
            const Index index = block.index * threads + thread;
            const T weight = index >= stencil.size ? 0 : weights ? weights[index] : 1;
            T* const slot = slots + thread * stack.slot();
            // A flagged value may be NaN.
            const auto at = weight == 0 ? Located<T>() : locate(stencil, stack, index, slot + 2);
            corners[thread] = at.corner;
            if (at.corner.column < 0) return 0;
            const Complex<T> value = given ? given[index] : Complex<T>{1, 0};
            const Complex<T> turned = Complex<T>{value.re * weight, value.im * weight * at.sign} *
                                      Complex<T>{at.phase.re, -at.phase.im};
            slot[0] = turned.re;
            slot[1] = turned.im;
            return 1;
          });
          if (active == 0) return;
          share_out(block, 2 * stack.support * stack.support * stack.w_support,
                    [&](int item) { add_tap(stack, item, corners, slots, totals); });
        });
  }

  void take_sums(std::complex<double>* sums, Index count, std::complex<T>* cells) const override {
    auto* const from = reinterpret_cast<Complex<double>*>(sums);
    auto* const to = reinterpret_cast<Complex<T>*>(cells);
    for_each(count, [=] SKERRY_KERNEL(Index i) {
      const Complex<double> sum = from[i];
      to[i] = {static_cast<T>(sum.re), static_cast<T>(sum.im)};
      // Most cells are empty, and need no write.
      if (sum.re != 0 || sum.im != 0) from[i] = {0, 0};
    });
  }

  void interpolate(const PlaneStencil<T>& stencil, const std::complex<T>* cells, Range planes,
                   std::complex<T>* values) const override {
    const Stack stack(stencil.geometry, planes);
    const auto* const from = reinterpret_cast<const Complex<T>*>(cells);
    auto* const to = reinterpret_cast<Complex<T>*>(values);
    for_blocks<threads>(
        ceil_div(stencil.size, threads), threads, threads * stack.slot() * sizeof(T),
        [=] SKERRY_KERNEL(const Block& block) {
          block.each([&](int thread) {
            const Index index = block.index * threads + thread;
            if (index >= stencil.size) return;
            T* const taps = block.shared<T>() + thread * stack.slot();
            const Located<T> at = locate(stencil, stack, index, taps);
            if (at.corner.column < 0) return;
            const Complex<T> value = gather(stack, at.corner, taps, from) * at.phase;
            to[index] = {to[index].re + value.re, to[index].im + value.im * at.sign};
          });
        });
  }

  void transform(const FftPlan<T>& along_u, const FftPlan<T>& along_v, bool inverse, Index planes,
                 std::complex<T>* cells) const override {
    auto* const data = reinterpret_cast<Complex<T>*>(cells);
    const AxisPlan<T> across(along_u);
    const AxisPlan<T> down(along_v);
    const Index columns = along_u.length;
    const Index rows = along_v.length;
    const auto run = inverse ? transform_all<true, T> : transform_all<false, T>;
    run(across, data, planes * rows, columns, 1);
    for (Index plane = 0; plane < planes; ++plane)
      run(down, data + plane * rows * columns, columns, 1, columns);
  }

  void project(const PlaneScreen& screen, const std::complex<T>* cells, Range planes,
               T* image) const override {
    const auto* const from = reinterpret_cast<const Complex<T>*>(cells);
    for_each(screen.width * screen.height, [=] SKERRY_KERNEL(Index pixel) {
      T sum = 0;
      for_planes<T>(screen, planes, pixel, [&](Index cell, Complex<T> factor) {
        const Complex<T> value = from[cell];
        sum += value.re * factor.re + value.im * factor.im;
      });
      image[pixel] += sum;
    });
  }

  void lift(const PlaneScreen& screen, const T* image, Range planes,
            std::complex<T>* cells) const override {
    auto* const to = reinterpret_cast<Complex<T>*>(cells);
    for_each(screen.width * screen.height, [=] SKERRY_KERNEL(Index pixel) {
      const T value = image[pixel];
      if (value == 0) return;
      for_planes<T>(screen, planes, pixel,
                    [&](Index cell, Complex<T> factor) { to[cell] = factor.scaled(value); });
    });
  }
};

}  // namespace
}  // namespace skerry::cuda

SKERRY_OFFER_GPU_KERNELS(gridding, skerry::cuda::GpuPlaneKernels<float>,
                         skerry::cuda::GpuPlaneKernels<double>)
