#include "field/independent_draws.hpp"

#include <numeric>

namespace skerry::field {

Index tally_count(const Extents& image, Index samples) {
  if (image.size() >= (1 << 21)) return 1;
  return std::min({samples, most_tallies, (Index{1} << 22) / image.size()});
}

int drawer_count(const Extents& image, Index samples, const Team& team) {
  const Index tallies = tally_count(image, samples);
  const bool shared = tallies < team.size() && image.size() >= (1 << 17);
  return tallies == 1 || shared ? 1 : team.size();
}

template <class T>
Posterior sample_independently(DrawerFactory<T> factory, const Extents& image,
                               const OutputUnits& units, const SampleOptions& options,
                               const Execution& execution, Team& team, bool one_drawer) {
  SamplingRun run(options, units, execution);
  std::vector<Team> own_teams(one_drawer ? 1 : drawer_count(image, options.samples, team));
  std::vector<Drawer<T>> drawers;
  drawers.reserve(own_teams.size());
  for (Team& own : own_teams) {
    drawers.push_back(
        factory(own_teams.size() == 1 ? team : own, [&, first = drawers.empty()](double) {
          if (team.cancelled()) throw Interrupted();
          if (first) run.report_progress();
        }));
  }
  const Index tallies = tally_count(image, options.samples);
  std::vector<ImageMoments> moments;
  std::vector<Index> counts(tallies);
  std::vector<Index> iterations(tallies);
  Checkpoint::State state = {std::as_writable_bytes(std::span(counts)),
                             std::as_writable_bytes(std::span(iterations))};
  while (std::ssize(moments) < tallies) state.push_back(moments.emplace_back(image).bytes());

  const Index round = tallies * std::clamp<Index>((Index{1} << 18) / image.size(), 1, 16);
  Index done = 0;
  const Index resumed = run.run(done, 0, state, [&] {
    const Index next = std::min(options.samples, done + round);
    Team alone;
    (drawers.size() == 1 ? alone : team).for_each(tallies, [&](Index tally, int worker) {
      const Drawer<T>& drawer = drawers[worker];
      Team& own = drawers.size() == 1 ? team : own_teams[worker];
      // An interrupt comes within a draw, so each tally stays whole, if ahead of `done`.
      for (; counts[tally] < share_of(next, tally, tallies); ++counts[tally]) {
        const Index draw = counts[tally] * tallies + tally;
        iterations[tally] += drawer.draw({.seed = options.seed, .step = draw});
        if (run.saved_count() > 0 && draw % options.save_every == 0) {
          run.save_sample(draw / options.save_every, *drawer.signal, own);
        }
        own.for_rows(image.rows(), image.x, [&](Range rows, int) {
          moments[tally].add(*drawer.signal, rows, counts[tally] + 1);
        });
      }
    });
    done = next;
  });
  if (std::reduce(counts.begin(), counts.end()) != options.samples) {
    throw InputError("the checkpoint has gone past --samples; ask for more, or for another output");
  }
  drawers.clear();

  factory = nullptr;

  Posterior posterior = run.blank_posterior();
  posterior.iterations = std::reduce(iterations.begin(), iterations.end());
  posterior.resumed = resumed;
  write_maps(posterior, units, moments, counts, team);
  return posterior;
}

template Posterior sample_independently(DrawerFactory<float>, const Extents&, const OutputUnits&,
                                        const SampleOptions&, const Execution&, Team&, bool);
template Posterior sample_independently(DrawerFactory<double>, const Extents&, const OutputUnits&,
                                        const SampleOptions&, const Execution&, Team&, bool);

}  // namespace skerry::field
