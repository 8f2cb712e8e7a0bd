#pragma once

#include "core/random.hpp"
#include "field/sampling_run.hpp"

namespace skerry::field {

/// One thread's means of making exact posterior draws.
template <class T>
struct Drawer {
  /// Leaves the draw in `signal`, and returns the iterations that it took.
  std::function<Index(const StreamKey&)> draw;
  const Grid<T>* signal;
};

/// Makes a Drawer that works with `team` and calls `poll` once an iteration.
/// It owns whatever the drawers share, so that all of it is freed before the maps are made.
template <class T>
using DrawerFactory = std::function<Drawer<T>(Team& team, std::function<void(double)> poll)>;

/// Draws are dealt in turn to a few tallies of moments, whose number does not depend on the
/// threads. A thread keeps to its own, since passing images between cores costs a good part of a
/// draw.
constexpr Index most_tallies = 16;
Index tally_count(const Extents& image, Index samples);

/// How many drawers will exist at once. With one, all threads share each solve.
int drawer_count(const Extents& image, Index samples, const Team& team);

/// Streams independent draws into moments. On a GPU the factory gets that GPU's team.
/// Only the first rank has a result.
template <class T>
Posterior sample_independently(DrawerFactory<T> factory, const Extents& image,
                               const OutputUnits& units, const SampleOptions& options,
                               const Execution& execution, Team& team, bool one_drawer = false);

}  // namespace skerry::field
