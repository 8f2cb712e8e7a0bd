#include "field/pyramid.hpp"

#include <cmath>

#include "core/kernels/choice.hpp"

namespace skerry::field {
namespace {

constexpr Stencil restriction = {0.5, 1, 0.5, 1};

/// The Galerkin product along one axis: [coarse node or edge][from fine nodes or edges].
constexpr Stencil mass_stencils[2][2] = {{{0.25, 1, 0.25, 1}, {1, 1, 0, 0}},
                                         {{0, 0, 0.25, 0}, {0, 0.5, 0.5, 1}}};

Extents halved(const Extents& grid) {
  return grid.map([](Index length) { return ceil_div(length, 2); });
}

template <class T>
void coarsen(const Grid<T>& fine, const Stencils& stencils, const Grid<T>& coarse, bool add,
             Team& team, const PyramidKernels<T>& kernels = PyramidKernels<T>::get()) {
  team.for_rows(coarse.extents().rows(), coarse.extents().x,
                [&](Range rows, int) { kernels.coarsen(fine, stencils, coarse, add, rows); });
}

template <class T>
Grid<T> coarse_mass(std::span<const Grid<T>> fine, std::size_t kind, Team& team) {
  Grid<T> mass(halved(fine[0].extents()));
  for (std::size_t from = 0; from < fine.size(); ++from) {
    const auto along = [&](int bit) { return mass_stencils[kind >> bit & 1][from >> bit & 1]; };
    coarsen(fine[from], {along(2), along(1), along(0)}, mass, from > 0, team);
  }
  return mass;
}

}  // namespace

template <class T>
Pyramid<T>::Pyramid(const Grid<T>& weights, const std::function<double(double)>& power,
                    Team& team) {
  // The level's typical frequency and its share of the prior precision, both found by trial.
  double frequency = 0.35;
  constexpr double damping = 0.6;
  const std::size_t kinds = std::size_t{1} << weights.extents().dimensions();
  Grid<T> sums;
  do {
    const Grid<T>& fine_sums = levels.empty() ? weights : sums;
    const std::span<const Grid<T>> fine_mass =
        levels.empty() ? std::span(&weights, 1) : std::span<const Grid<T>>(levels.back().mass);
    const Extents size = halved(fine_sums.extents());
    Level level{.mass = {}, .step = Grid<T>(size)};
    for (std::size_t kind = 0; kind < kinds; ++kind) {
      level.mass.push_back(coarse_mass(fine_mass, kind, team));
    }
    Grid<T> row_sums(size);
    coarsen(fine_sums, {restriction, restriction, restriction}, row_sums, false, team);
    const double volume =
        static_cast<double>(weights.extents().size()) / static_cast<double>(size.size());
    const auto precision =
        static_cast<T>(damping * volume / std::max(power(frequency /= 2), 1e-12));
    team.for_rows(size.rows(), size.x, [&](Range rows, int) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        T* step = level.step.row(row);
        const T* sum = row_sums.row(row);
        for (Index x = 0; x < size.x; ++x) step[x] = 1 / (sum[x] + precision);
      }
    });
    levels.push_back(std::move(level));
    sums = std::move(row_sums);
  } while (sums.extents().size() > 1);
}

template <class T>
double Pyramid<T>::bytes_of(const Extents& grid) {
  const double kinds = 1 << grid.dimensions();
  return Grid<T>::bytes_of(grid) * (kinds + 1) / (kinds - 1);
}

template <class T>
PyramidWork<T>::PyramidWork(const Pyramid<T>& pyramid, Team& team)
    : kernels_(kernels_on<PyramidKernels, T>(team.gpu())), team_(team), zero_({}, team.gpu()) {
  for (const auto& level : pyramid.levels) {
    const Extents& size = level.step.extents();
    levels_.push_back(
        {level.mass, level.step, Grid<T>(size, team.gpu()), Grid<T>(size, team.gpu())});
  }
}

template <class T>
template <class Kernel>
void PyramidWork<T>::sweep(std::size_t level, const Kernel& kernel) {
  const Extents& size = levels_[level].values.extents();
  team_.for_rows(size.rows(), size.x, [&](Range rows, int) { kernel(levels_[level], rows); });
}

template <class T>
void PyramidWork<T>::restrict_to(std::size_t level, const Grid<T>& fine) {
  coarsen(level == 0 ? fine : levels_[level - 1].values, {restriction, restriction, restriction},
          levels_[level].values, false, team_, kernels_);
}

template <class T>
const Grid<T>& PyramidWork<T>::fit(const Grid<T>& weighted) {
  for (std::size_t level = 0; level < levels_.size(); ++level) restrict_to(level, weighted);
  const Grid<T>* above = &zero_;
  for (std::size_t level = levels_.size(); level-- > 0; above = &levels_[level].values) {
    sweep(level,
          [&](const auto& arrays, Range rows) { kernels_.guess_from(*above, arrays, rows); });
    sweep(level, [&](const auto& arrays, Range rows) { kernels_.relax(arrays, rows); });
  }
  return *above;
}

template <class T>
const Grid<T>& PyramidWork<T>::fit_adjoint(const Grid<T>& values) {
  for (std::size_t level = 0; level < levels_.size(); ++level) {
    restrict_to(level, values);
    sweep(level, [&](const auto& arrays, Range rows) { kernels_.guess_by_step(arrays, rows); });
    sweep(level, [&](const auto& arrays, Range rows) { kernels_.subtract_guess(arrays, rows); });
  }
  const Grid<T>* above = &zero_;
  for (std::size_t level = levels_.size(); level-- > 0; above = &levels_[level].values) {
    sweep(level,
          [&](const auto& arrays, Range rows) { kernels_.correct_from(*above, arrays, rows); });
  }
  return *above;
}

template struct Pyramid<float>;
template struct Pyramid<double>;
template class PyramidWork<float>;
template class PyramidWork<double>;

}  // namespace skerry::field
