#pragma once

#include "core/grid.hpp"
#include "core/team.hpp"

namespace skerry::field {

/// The weights of fine entries 2J - 1, 2J and 2J + 1 in coarse entry J, along one axis.
struct Stencil {
  double before;
  double centre;
  double after;
  /// Replaces `centre` at the end of an axis of odd length, where no fine node follows.
  double odd_end;

  /// Calls visit(fine index, weight) for each fine entry that counts in coarse entry `coarse`.
  template <class Integer, class Visit>
  [[gnu::always_inline]] constexpr void for_taps(Integer coarse, Integer length,
                                                 const Visit& visit) const {
    const Integer middle = 2 * coarse;
    const double own = middle + 1 == length ? odd_end : centre;
    if (before != 0 && (middle > 0 || length % 2 == 0))
      visit(middle > 0 ? middle - 1 : length - 1, before);
    if (own != 0) visit(middle, own);
    if (after != 0 && middle + 1 < length) visit(middle + 1, after);
  }
};
using Stencils = std::array<Stencil, 3>;

template <class T>
struct PyramidLevel {
  /// The weighted overlaps of linear elements. Bit 0, 1 or 2 of the index is set where the entry
  /// joins a node to its next neighbour along x, y or z. Rows have the halo row[-1] = row[n - 1].
  const std::vector<Grid<T>>& mass;
  /// 1 / (the row sum of the mass matrix + the prior precision at this scale)
  const Grid<T>& step;
  Grid<T> values;
  Grid<T> guess;
};

/// Each kernel writes the given rows of its output, with the halos that its readers need.
template <class T>
class PyramidKernels {
 public:
  static constexpr char symbol[] = "pyramid";
  static const PyramidKernels& get();

  /// coarse = stencils(fine), or with `add`, coarse += stencils(fine)
  virtual void coarsen(const Grid<T>& fine, const Stencils& stencils, const Grid<T>& coarse,
                       bool add, Range rows) const = 0;
  /// guess = interpolated(coarse)
  virtual void guess_from(const Grid<T>& coarse, const PyramidLevel<T>& level,
                          Range rows) const = 0;
  /// values = guess + step (values - mass guess)
  virtual void relax(const PyramidLevel<T>& level, Range rows) const = 0;
  /// guess = step values
  virtual void guess_by_step(const PyramidLevel<T>& level, Range rows) const = 0;
  /// values -= mass guess
  virtual void subtract_guess(const PyramidLevel<T>& level, Range rows) const = 0;
  /// values = guess + interpolated(coarse)
  virtual void correct_from(const Grid<T>& coarse, const PyramidLevel<T>& level,
                            Range rows) const = 0;

 protected:
  ~PyramidKernels() = default;
};

}  // namespace skerry::field
