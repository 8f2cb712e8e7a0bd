#include "field/independent_draws.hpp"

#include <numeric>

#include "field/kernels/gpu.hpp"

namespace skerry::field {
namespace {

/// The moments of this rank's draws, by tally.
class Tallies {
 public:
  Tallies(const Extents& image, Index count, Gpu* gpu, Ranks& ranks)
      : ranks_(ranks), dealt_(count), held_(count), iterations_(count) {
    while (std::ssize(moments_) < count) {
      const std::size_t bytes = moments_.emplace_back(image).bytes().size();
      if (gpu) on_gpu_.emplace_back(bytes, gpu);
    }
  }

  /// The draws that have been dealt to each, on whichever rank.
  std::span<Index> dealt() { return dealt_; }
  std::span<const ImageMoments> moments() const { return moments_; }
  Index iterations() const { return std::reduce(iterations_.begin(), iterations_.end()); }

  Checkpoint::State state() {
    Checkpoint::State parts = {std::as_writable_bytes(std::span(dealt_)),
                               std::as_writable_bytes(std::span(iterations_))};
    for (const ImageMoments& moments : moments_) parts.push_back(moments.bytes());
    return parts;
  }

  template <class T>
  void add(Index tally, const Grid<T>& draw, Index iterations, Team& team) {
    const Index ordinal = ++held_[tally];
    iterations_[tally] += iterations;
    if (team.gpu()) {
      return GpuImageKernels<T>::get(*team.gpu())
          .welford(draw, 1 / static_cast<double>(ordinal), moments_[tally].pitch(),
                   reinterpret_cast<double*>(on_gpu_[tally].data()));
    }
    team.for_rows(draw.extents().rows(), draw.extents().x,
                  [&](Range rows, int) { moments_[tally].add(draw, rows, ordinal); });
  }

  /// The first rank takes over the others' draws, and they start afresh.
  void collect() {
    for (std::size_t i = 0; i < on_gpu_.size(); ++i) on_gpu_[i].read(moments_[i].bytes());
    if (ranks_.size() == 1) return;
    const auto held = ranks_.gather<Index>(held_, true);
    const auto iterations = ranks_.gather<Index>(iterations_, true);
    const ImageMoments arrived(moments_[0].image());
    for (std::size_t i = 0; i < moments_.size(); ++i) {
      for (int rank = 1; rank < ranks_.size(); ++rank) {
        if (held[rank][i] == 0) continue;
        ranks_.transfer(ranks_.leads() ? arrived.bytes() : moments_[i].bytes(), rank, 0);
        if (!ranks_.leads()) continue;
        moments_[i].pool(held_[i], arrived, held[rank][i]);
        held_[i] += held[rank][i];
        iterations_[i] += iterations[rank][i];
      }
      if (ranks_.leads()) continue;
      std::ranges::fill(moments_[i].bytes(), std::byte{0});
      held_[i] = iterations_[i] = 0;
    }
    upload();
  }

  void distribute() {
    ranks_.broadcast(std::as_writable_bytes(std::span(dealt_)), 0);
    if (ranks_.leads()) held_ = dealt_;
    upload();
  }

 private:
  void upload() const {
    for (std::size_t i = 0; i < on_gpu_.size(); ++i) on_gpu_[i].write(moments_[i].bytes());
  }

  Ranks& ranks_;
  std::vector<Index> dealt_;
  std::vector<Index> held_;
  std::vector<Index> iterations_;
  std::vector<ImageMoments> moments_;
  std::vector<Buffer<std::byte>> on_gpu_;
};

}  // namespace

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
  Ranks& ranks = Ranks::of(execution);
  Team device(Gpu::of(execution));
  Team& all = device.gpu() ? device : team;
  std::vector<Team> own_teams(one_drawer ? 1 : drawer_count(image, options.samples, all));
  std::vector<Drawer<T>> drawers;
  drawers.reserve(own_teams.size());
  for (Team& own : own_teams) {
    drawers.push_back(
        factory(own_teams.size() == 1 ? all : own, [&, first = drawers.empty()](double) {
          if (team.cancelled()) throw Interrupted();
          if (first) run.report_progress();
        }));
  }
  const Index count = tally_count(image, options.samples);
  Tallies tallies(image, count, device.gpu(), ranks);
  const StateKeeper keeper = {[&] { tallies.collect(); }, [&] { tallies.distribute(); }};

  const Index round =
      ranks.size() * count * std::clamp<Index>((Index{1} << 18) / image.size(), 1, 16);
  Index done = 0;
  const Index resumed = run.run(done, 0, tallies.state(), keeper, [&] {
    const Index next = std::min(options.samples, done + round);
    Team alone;
    (drawers.size() == 1 ? alone : team).for_each(count, [&](Index tally, int worker) {
      const Drawer<T>& drawer = drawers[worker];
      Team& own = drawers.size() == 1 ? all : own_teams[worker];
      // An interrupt comes within a draw, so each tally stays whole, if ahead of `done`.
      for (Index& dealt = tallies.dealt()[tally]; dealt < share_of(next, tally, count); ++dealt) {
        // Every rank has work in every tally, so that its threads have too.
        if (!ranks.owns(dealt + tally)) continue;
        const Index draw = dealt * count + tally;
        const Index iterations = drawer.draw({.seed = options.seed, .step = draw});
        if (run.saved_count() > 0 && draw % options.save_every == 0) {
          run.save_sample(draw / options.save_every, *drawer.signal, own);
        }
        tallies.add(tally, *drawer.signal, iterations, own);
      }
    });
    done = next;
  });
  if (std::reduce(tallies.dealt().begin(), tallies.dealt().end()) != options.samples) {
    throw InputError("the checkpoint has gone past --samples; ask for more, or for another output");
  }
  drawers.clear();
  factory = nullptr;
  if (!ranks.leads()) return {};

  Posterior posterior = run.blank_posterior();
  posterior.iterations = tallies.iterations();
  posterior.resumed = resumed;
  write_maps(posterior, units, tallies.moments(), tallies.dealt(), team);
  return posterior;
}

template Posterior sample_independently(DrawerFactory<float>, const Extents&, const OutputUnits&,
                                        const SampleOptions&, const Execution&, Team&, bool);
template Posterior sample_independently(DrawerFactory<double>, const Extents&, const OutputUnits&,
                                        const SampleOptions&, const Execution&, Team&, bool);

}  // namespace skerry::field
