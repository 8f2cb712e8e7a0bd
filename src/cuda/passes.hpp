#pragma once

// A FourierPlan's two passes on the GPU. Between them a grid is a row-major complex matrix. Its
// column 16 s + l is lane l of the host's strip s, so it holds real columns 32 s + l and 16 more.

#include "core/fourier.hpp"
#include "cuda/random.hpp"
#include "cuda/transform.hpp"

namespace skerry::cuda {

/// Where row frequencies k and -k lie. They are lane `index % 16` of the host's line `index / 16`.
struct alignas(8) RowPair {
  int position;
  int mirror;
};

/// What kernels need of a plan.
template <class T>
struct Geometry {
  Axis<T> along_z;
  Axis<T> along_y;
  Axis<T> along_x;
  int rows;
  /// Of the matrix.
  int columns;
  /// The pairs in use, and with the last line's idle lanes.
  int pair_count;
  int lane_count;
  const RowPair* pairs;
  const Pack<T>* twiddles;

  constexpr Index size() const { return Index{rows} * columns; }
  static constexpr int real_column(int column) { return column + (column & -int{lanes}); }

  /// Takes a tile's columns, from the one at `first` on, back to pixels.
  template <bool Plain>
  SKERRY_DEVICE void read_pixels(const Block& block, Tile<T, Plain> tile,
                                 const Complex<T>* first) const {
    read_tile(block, tile, rows, columns, [&](int lane) { return first + lane; });
    if constexpr (!Plain) transform<true>(block, tile, rows, along_z);
    transform<true>(block, tile, rows, along_y);
  }

  template <bool Plain>
  SKERRY_DEVICE void write_pixels(const Block& block, Tile<T, Plain> tile,
                                  Complex<T>* first) const {
    transform<false>(block, tile, rows, along_y);
    if constexpr (!Plain) transform<false>(block, tile, rows, along_z);
    write_tile(block, tile, rows, columns, [&](int lane) { return first + lane; });
  }
};

/// mode = (gain mode + noise normal) blur. The tables are arranged, and any may be null.
template <class T>
struct ModeStep {
  const T* gain = nullptr;
  const T* noise = nullptr;
  const T* blur = nullptr;
  const Generator* seeds = nullptr;
};

/// A plan's tables on the GPU, and the passes that need nothing else.
template <class T>
class Passes {
 public:
  Passes(const FourierPlan<T>& plan, Index strips);

  const Geometry<T>& geometry() const { return geometry_; }
  /// For tiles of columns.
  const Tiling& down() const { return down_; }

  /// See GpuFourier.
  void load(const T* array, const RowSpan* rows, Complex<T>* grid) const;
  void store(const Complex<T>* grid, T* array, const RowSpan* rows) const;
  void to_lines(const Complex<T>* grid, Pack<T>* lines) const;
  void from_lines(const Pack<T>* lines, Complex<T>* grid) const;
  /// On `count` grids that lie end to end; `out` may be `in`. With `energies`, which has room for
  /// one number for each pair, leaves there the parts of the sum of gain |mode|².
  void update_modes(const Complex<T>* in, Complex<T>* out, Index count, ModeStep<T> step,
                    double* energies = nullptr) const;

 private:
  AxisPlan<T> along_z_;
  AxisPlan<T> along_y_;
  AxisPlan<T> along_x_;
  Buffer<RowPair> pairs_;
  Buffer<Pack<T>> twiddles_;
  Tiling down_;
  Tiling across_;
  Geometry<T> geometry_;
};

/// A table by row pair and by position, in whole runs.
template <class T>
Buffer<T> arranged(const ModeTable<T>& table);

}  // namespace skerry::cuda
