#include "field/independent_draws.hpp"

#include <atomic>

namespace skerry::field {

int drawer_count(const Extents& image, Index samples, const Team& team) {
  return image.size() >= (1 << 21) || samples < team.size() ? 1 : team.size();
}

template <class T>
Posterior sample_independently(DrawerFactory<T> factory, const Extents& image,
                               const OutputUnits& units, const SampleOptions& options,
                               const Execution& execution, Team& team) {
  SamplingRun run(options, units, execution);
  std::vector<Team> own_teams(drawer_count(image, options.samples, team));
  std::vector<Drawer<T>> drawers;
  drawers.reserve(own_teams.size());
  for (Team& own : own_teams) {
    drawers.push_back(
        factory(own_teams.size() == 1 ? team : own, [&, first = drawers.empty()](double) {
          if (team.cancelled()) throw Interrupted();
          if (first) run.report_progress();
        }));
  }
  // Several draws for each thread even out their iteration counts.
  const Index each = std::clamp<Index>((Index{1} << 20) / image.size(), 4, 16);
  std::vector<Grid<T>> batch;
  while (drawers.size() > 1 && std::ssize(batch) < std::min(options.samples, each * team.size())) {
    batch.emplace_back(image);
  }

  const ImageMoments moments(image);
  Index done = 0;
  Index iterations = 0;
  const Index resumed = run.run(done, 0, {moments.bytes(), bytes_of(iterations)}, [&] {
    const Index count = std::clamp<Index>(std::ssize(batch), 1, options.samples - done);
    std::atomic<Index> taken = 0;
    team.for_each(count, [&](Index index, int worker) {
      const Drawer<T>& drawer = drawers[worker];
      const Index draw = done + index;
      taken += drawer.draw({.seed = options.seed, .step = draw});
      if (run.saved_count() > 0 && draw % options.save_every == 0) {
        run.save_sample(draw / options.save_every, *drawer.signal, own_teams[worker]);
      }
      if (!batch.empty()) std::ranges::copy(drawer.signal->bytes(), batch[index].bytes().begin());
    });
    team.for_rows(image.rows(), image.x * count, [&](Range rows, int) {
      for (Index index = 0; index < count; ++index) {
        moments.add(batch.empty() ? *drawers[0].signal : batch[index], rows, done + index + 1);
      }
    });
    iterations += taken;
    done += count;
  });
  drawers.clear();
  batch.clear();
  factory = nullptr;

  Posterior posterior = run.blank_posterior();
  posterior.iterations = iterations;
  posterior.resumed = resumed;
  write_maps(posterior, units, std::array{&moments}, std::array{options.samples}, team);
  return posterior;
}

template Posterior sample_independently(DrawerFactory<float>, const Extents&, const OutputUnits&,
                                        const SampleOptions&, const Execution&, Team&);
template Posterior sample_independently(DrawerFactory<double>, const Extents&, const OutputUnits&,
                                        const SampleOptions&, const Execution&, Team&);

}  // namespace skerry::field
