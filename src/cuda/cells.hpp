#pragma once

// Grids as kernels see them.

#include "core/grid.hpp"
#include "cuda/divisor.hpp"
#include "skerry/error.hpp"

namespace skerry::cuda {

struct Cell {
  int z;
  int y;
  int x;
};

/// Numbers the cells of a grid in row-major order.
struct Cells {
  Divisor along_y;
  Divisor along_x;
  Index count;

  explicit Cells(const Extents& size) : along_y(size.y), along_x(size.x), count(size.size()) {
    if (count >= Index{1} << 31) throw InputError("a GPU takes grids of fewer than 2^31 cells");
  }

  SKERRY_DEVICE Cell operator[](Index index) const {
    const int row = along_x(static_cast<int>(index));
    const int z = along_y(row);
    return {z, row - z * along_y.value, static_cast<int>(index) - row * along_x.value};
  }
};

template <class T>
struct View {
  T* values;
  Index pitch;
  Cell size;

  View() = default;
  explicit View(const Grid<T>& grid)
      : values(grid.row(0)),
        pitch(grid.pitch()),
        size{static_cast<int>(grid.extents().z), static_cast<int>(grid.extents().y),
             static_cast<int>(grid.extents().x)} {}

  SKERRY_DEVICE T& operator[](Cell at) const {
    return values[(at.z * size.y + at.y) * pitch + at.x];
  }
  SKERRY_DEVICE bool holds(Cell at) const {
    return at.z < size.z && at.y < size.y && at.x < size.x;
  }
  /// For a cell that is at most one step outside a periodic grid.
  SKERRY_DEVICE T wrapped(Cell at) const {
    const auto cyclic = [](int i, int n) { return i < 0 ? n - 1 : i == n ? 0 : i; };
    return (*this)[{cyclic(at.z, size.z), cyclic(at.y, size.y), cyclic(at.x, size.x)}];
  }

  /// Linear interpolation to a grid of twice the size, whose node 2J sits on node J.
  SKERRY_DEVICE T interpolated(Cell fine) const {
    const auto plane = [&](int z) {
      const auto row = [&](int y) {
        return wrapped({z, y, fine.x / 2}) + wrapped({z, y, (fine.x + 1) / 2});
      };
      return (row(fine.y / 2) + row((fine.y + 1) / 2)) / 4;
    };
    return fine.z % 2 == 0 ? plane(fine.z / 2) : (plane(fine.z / 2) + plane(fine.z / 2 + 1)) / 2;
  }
};

template <class Task>
void for_cells(const Extents& size, const Task& task) {
  const Cells cells(size);
  for_each(cells.count, [=] SKERRY_KERNEL(Index index) { task(cells[index]); });
}

/// The sums of what task(cell, sums) adds.
template <class Task>
std::array<double, 4> sum_cells(const Extents& size, const Task& task) {
  const Cells cells(size);
  return sum<4>(cells.count, [=] SKERRY_KERNEL(Index index, std::array<double, 4> & sums) {
    task(cells[index], sums);
  });
}

}  // namespace skerry::cuda
