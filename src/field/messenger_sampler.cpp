#include <fmt/format.h>

#include <deque>

#include "core/scratch.hpp"
#include "field/messenger_probes.hpp"
#include "field/methods.hpp"
#include "field/sampling_run.hpp"
#include "field/strip_moments.hpp"
#include "solve/chain_diagnostics.hpp"

namespace skerry::field {
namespace {

constexpr Index trace_length = 1000;

/// The ways to save memory, from the least costly on.
struct Savings {
  bool observations_on_disk = false;
  bool narrow_moments = false;
  bool moments_on_disk = false;
};

/// Independent chains, each with its own moments. Each thread runs whole chains, unless they are
/// too few for the threads and the image is large enough to share. A GPU runs all at once.
template <class T>
class MessengerSampler {
 public:
  MessengerSampler(Problem& problem, const SampleOptions& options, Savings savings,
                   const Execution& execution, Team& team)
      : options_(options),
        units_(problem.units),
        team_(team),
        gpu_(Gpu::of(execution)),
        ranks_(Ranks::of(execution)),
        count_(chain_count(options)),
        model_(std::make_unique<MessengerModel<T>>(problem, true, team)),
        run_(options, units_, execution),
        own_(run_.own_chains(count_)),
        shared_(std::ssize(own_) < team.size() && model_->plan.grid().size() >= (1 << 16)) {
    if (savings.observations_on_disk) {
      move_to_disk(model_->observed.weights);
      move_to_disk(model_->observed.data);
    }
    const Index limit = options.burn_in.value_or(std::max<Index>(20000, options.samples));
    Team alone;
    Relaxation relaxation = measure_relaxation(
        *model_, limit, execution, model_->plan.grid().size() >= (1 << 16) ? team : alone);
    // Ranks with different instruction sets round differently, but must run and watch alike.
    ranks_.broadcast(bytes_of(relaxation.steps), 0);
    relaxation.slow_pixels = ranks_.gather<Index>(relaxation.slow_pixels, true)[0];
    if (!options.burn_in && !relaxation.steps) {
      throw ConvergenceError(fmt::format(
          "the chains would not converge: they still remember their start after {} steps. Use "
          "--method exact, or set --burn-in yourself",
          limit));
    }
    burn_in_ = options.burn_in ? *options.burn_in : relaxation.steps.value_or(0);
    probes_.emplace(*model_, std::move(relaxation.slow_pixels), units_.shape);
    for (const Range& run : probes_->runs()) rows_ += run.end - run.begin;
    while (std::ssize(walkers_) < count_) walkers_.emplace_back(*model_, shared_ ? &team : nullptr);
    if (gpu_ && !own_.empty()) {
      gpu_chains_ = GpuMessengerKernels<T>::get(*gpu_).create(*model_, own_);
      gpu_chains_->start(options.seed);
      gpu_chains_->watch(probes_->tables());
    } else {
      for (const Index chain : own_)
        walkers_[chain].chain.start({.seed = options.seed, .chain = chain});
    }
    model_->amplitudes = {};
    const ScratchScope scope(savings.moments_on_disk ? 0 : HUGE_VAL);
    for (Index chain = 0; chain < count_; ++chain) {
      records_.push_back({StripMoments<T>(probes_->strips() * rows_, savings.narrow_moments),
                          ChainRecord(std::ssize(probes_->names())), probes_->blank_readings()});
    }
  }

  Posterior sample() {
    Checkpoint::State state = {trace_.bytes()};
    for (Index chain = 0; chain < count_; ++chain) {
      std::ranges::copy(walkers_[chain].chain.state(), std::back_inserter(state));
      state.insert(state.end(), {records_[chain].moments.bytes(), records_[chain].history.bytes()});
    }
    // A step shows the state before it, so the first sample comes one step after the burn-in.
    const Index warm_up = (burn_in_ + 1) * count_;
    const Index cells = model_->plan.grid().size();
    // A GPU's rounds are long, to hide their ends, but few enough steps for its narrow moments.
    const Index steps = gpu_ ? std::clamp<Index>((Index{1} << 32) / (cells * count_), 16, 1024)
                             : ceil_div(Index{1} << 23, cells + 4096);
    Index done = 0;
    const StateKeeper keeper = {[&] { collect(); }, [&] { distribute(); }};
    const Index resumed = run_.run(done, warm_up, state, keeper, [&] {
      const Index next = std::min(warm_up + options_.samples, done + count_ * steps);
      gpu_ ? advance_on_gpu(done, next) : advance_on_host(done, next);
      done = next;
    });
    gpu_chains_.reset();
    if (!ranks_.leads()) return {};

    Posterior diagnosis = diagnose();
    try {
      if (options_.burn_in != 0) {
        require_mixing(diagnosis, "use --method exact, or --burn-in 0 for the raw chains");
      }
    } catch (const ConvergenceError&) {
      run_.save_checkpoint();
      throw;
    }
    diagnosis.resumed = resumed;
    diagnosis.trace = trace(std::min(trace_length, done / count_));
    add_maps(diagnosis);
    return diagnosis;
  }

 private:
  struct Walker {
    Walker(const MessengerModel<T>& model, Team* shared) : chain(model, shared ? *shared : team) {}
    Team team;
    MessengerChain<T> chain;
    Grid<T> saved;
  };
  struct Record {
    StripMoments<T> moments;
    ChainRecord history;
    typename MessengerProbes<T>::Readings readings;
  };

  void pass_chains(bool to_first) {
    for (Index chain = 0; chain < count_; ++chain) {
      Checkpoint::State parts = walkers_[chain].chain.state();
      parts.insert(parts.end(), {records_[chain].moments.bytes(), records_[chain].history.bytes(),
                                 std::as_writable_bytes(trace_of(chain))});
      run_.pass_chain(chain, parts, to_first);
    }
  }

  void collect() {
    for (Index i = 0; gpu_ && i < std::ssize(own_); ++i)
      gpu_chains_->download(i, walkers_[own_[i]].chain.state(), records_[own_[i]].moments.bytes());
    pass_chains(true);
  }

  void distribute() {
    pass_chains(false);
    for (Index i = 0; gpu_ && i < std::ssize(own_); ++i)
      gpu_chains_->upload(i, walkers_[own_[i]].chain.state(), records_[own_[i]].moments.bytes());
  }

  std::span<double> trace_of(Index chain) const {
    return {&trace_[chain * trace_length], trace_length};
  }
  Index sample_of(Index step) const { return step - burn_in_ - 1; }
  /// A chain's part of the steps of all, from `done` up to `next`.
  Range steps_of(Index chain, Index done, Index next) const {
    return {share_of(done, chain, count_), share_of(next, chain, count_)};
  }

  void note_readings(Index chain, Index step, std::span<const double> values) {
    if (step < trace_length) trace_of(chain)[step] = values[0];
    if (sample_of(step) >= 0) records_[chain].history.add(sample_of(step), values);
  }

  void advance_on_host(Index done, Index next) {
    Team alone;
    (shared_ ? alone : team_).for_each(std::ssize(own_), [&](Index i, int) {
      const Range steps = steps_of(own_[i], done, next);
      for (Index step = steps.begin; step < steps.end; ++step) advance(own_[i], step);
    });
  }

  /// Chains with the same steps to take go together, and stop where one has a sample to save.
  void advance_on_gpu(Index done, Index next) {
    for (Range chains = {0, 0}; chains.end < std::ssize(own_); chains.begin = chains.end) {
      const Range steps = steps_of(own_[chains.begin], done, next);
      for (; chains.end < std::ssize(own_); ++chains.end) {
        const Range others = steps_of(own_[chains.end], done, next);
        if (others.begin != steps.begin || others.end != steps.end) break;
      }
      Index first = steps.begin;
      for (Index step = first; step < steps.end; ++step) {
        if (sample_of(step) == 0) sample_on_gpu(chains, {std::exchange(first, step), step});
        for (Index i = chains.begin; run_.saved_count() > 0 && i < chains.end; ++i) {
          const Index saved = run_.saved_index(own_[i], count_, sample_of(step));
          if (saved < 0) continue;
          sample_on_gpu(chains, {std::exchange(first, step), step});
          const Grid<T> image(model_->image, gpu_);
          gpu_chains_->signal(i, image);
          run_.save_sample(saved, image, team_);
        }
      }
      sample_on_gpu(chains, {first, steps.end});
    }
  }

  void sample_on_gpu(Range chains, Range steps) {
    if (steps.begin == steps.end) return;
    const Index count = chains.end - chains.begin;
    const Index each = std::ssize(probes_->tables().places) + patterns * patterns;
    readings_.resize((steps.end - steps.begin) * count * each);
    gpu_chains_->sample(options_.seed, chains, steps, sample_of(steps.begin), readings_);
    team_.for_each(count, [&](Index i, int) {
      for (Index step = steps.begin; step < steps.end; ++step) {
        const double* values = &readings_[((step - steps.begin) * count + i) * each];
        note_readings(own_[chains.begin + i], step, {values, probes_->names().size()});
      }
    });
  }

  void advance(Index chain, Index step) {
    Walker& walker = walkers_[chain];
    Record& record = records_[chain];
    const StreamKey key = {.seed = options_.seed, .chain = chain, .step = step};
    const Index sample = sample_of(step);
    if (sample < 0 && step >= trace_length) return walker.chain.step(&key, true);
    const Index saved = run_.saved_index(chain, count_, sample);
    if (saved >= 0 && !walker.saved) walker.saved = Grid<T>(model_->image);
    const auto observe = [&](Index strip, const Pack<T>* signal) {
      probes_->read_strip(strip, signal, record.readings);
      if (saved >= 0) walker.chain.copy_into(walker.saved)(strip, signal);
      if (sample < 0) return;
      Index first = strip * rows_;
      for (const Range& run : probes_->runs()) {
        record.moments.add(signal + run.begin, first, run.end - run.begin, sample + 1);
        first += run.end - run.begin;
      }
    };
    walker.chain.step(&key, true, std::cref(observe));
    probes_->finish(record.readings);
    note_readings(chain, step, record.readings.values);
    if (saved >= 0) run_.save_sample(saved, walker.saved, walker.team);
  }

  Posterior diagnose() const {
    std::vector<const ChainRecord*> histories;
    std::vector<Index> lengths;
    for (Index chain = 0; chain < count_; ++chain) {
      histories.push_back(&records_[chain].history);
      lengths.push_back(share_of(options_.samples, chain, count_));
    }
    Posterior posterior = {.mean = {},
                           .variance = {},
                           .samples = options_.samples,
                           .chains = count_,
                           .burn_in = burn_in_};
    std::vector<Probe> probes(probes_->names().size());
    team_.for_each(std::ssize(probes), [&](Index i, int) {
      const Mixing mixing = ChainRecord::mixing(histories, lengths, i);
      probes[i] = {probes_->names()[i], mixing.r_hat, mixing.effective_samples};
    });
    for (const Probe& probe : probes) add_probe(posterior, probe);
    return posterior;
  }

  Array trace(Index length) const {
    Array result({count_, length}, DType::float64);
    for (Index i = 0; i < result.size(); ++i) {
      double& value = result.data<double>()[i] = trace_[i / length * trace_length + i % length];
      units_.restore(probes_->slowest_pixel(), {&value, 1});
    }
    return result;
  }

  void pool_chains(Index pack, double* means, double* squares) const {
    records_[0].moments.read(pack, means, squares);
    auto count = static_cast<double>(share_of(options_.samples, 0, count_));
    for (Index chain = 1; chain < count_; ++chain) {
      double own_means[strip_width];
      double own_squares[strip_width];
      records_[chain].moments.read(pack, own_means, own_squares);
      const auto more = static_cast<double>(share_of(options_.samples, chain, count_));
      for (Index i = 0; i < strip_width; ++i) {
        PooledMoments pooled = {count, means[i], squares[i]};
        pooled.add(more, own_means[i], own_squares[i]);
        means[i] = pooled.mean;
        squares[i] = pooled.squares;
      }
      count += more;
    }
  }

  void add_maps(Posterior& posterior) {
    const Extents image = model_->image;
    std::vector<RowSpan> spans = model_->plan.row_spans(image, image, image.x);
    std::erase_if(spans, [](const RowSpan& span) { return span.count == 0; });
    walkers_.clear();
    model_.reset();
    const Posterior maps = run_.blank_posterior();
    // Tiles keep both the strips' pages and the maps' in the cache.
    constexpr Index height = 32;
    constexpr Index width = 16;
    team_.for_each(ceil_div(rows_, height), [&](Index tile, int) {
      double means[width * strip_width];
      double squares[width * strip_width];
      for (Index first = 0; first < probes_->strips(); first += width) {
        for (Index row = tile * height; row < std::min(rows_, (tile + 1) * height); ++row) {
          const Index count =
              std::clamp<Index>(spans[row].count - first * strip_width, 0, width * strip_width);
          for (Index x = 0; x < count; x += strip_width)
            pool_chains((first + x / strip_width) * rows_ + row, means + x, squares + x);
          write_pixels(maps, units_, spans[row].offset + first * strip_width,
                       {means, means + count}, {squares, squares + count});
        }
      }
    });
    posterior.mean = maps.mean;
    posterior.variance = maps.variance;
  }

  const SampleOptions& options_;
  const OutputUnits& units_;
  Team& team_;
  Gpu* gpu_;
  Ranks& ranks_;
  Index count_;
  std::unique_ptr<MessengerModel<T>> model_;
  SamplingRun run_;
  std::vector<Index> own_;
  bool shared_;
  std::unique_ptr<GpuChains<T>> gpu_chains_;
  Index burn_in_ = 0;
  std::optional<MessengerProbes<T>> probes_;
  /// The rows of a strip that lie in the image.
  Index rows_ = 0;
  std::deque<Walker> walkers_;
  std::vector<Record> records_;
  std::vector<double> readings_;
  Buffer<double> trace_{count_ * trace_length};
};

}  // namespace

template <class T>
Posterior messenger_sample(Problem& problem, const SampleOptions& options,
                           const Execution& execution, Team& team) {
  const Index chains = chain_count(options);
  const auto pixels = static_cast<double>(problem.power.window().size());
  constexpr double history_bytes = 150000;
  const auto count = static_cast<double>(chains);
  const double least = MessengerModel<T>::bytes_of(problem, chains, false) + count * history_bytes;
  const double moments = count * Moments::bytes_of(pixels);
  const std::string job =
      fmt::format("sampling {} pixels in {} chains", to_string(problem.units.shape), chains);
  Gpu* gpu = Gpu::of(execution);
  if (gpu) {
    const Index own = ceil_div(chains, Ranks::of(execution).size());
    gpu->require_memory(MessengerModel<T>::bytes_of(problem, own) +
                            1.5 * moments * static_cast<double>(own) / count,
                        job);
  }
  Savings savings;
  if (!fits_budget(MessengerModel<T>::bytes_of(problem, chains) + count * history_bytes + moments,
                   options.memory_limit)) {
    // The observations, or the two maps, pass through memory while the chains are not in it.
    require_budget(std::max(least, MessengerModel<T>::bytes_of(problem, 0)), options.memory_limit,
                   job);
    execution.note("to fit in memory, this job uses scratch files");
    const bool narrow =
        !gpu && sizeof(T) == 4 && options.samples <= chains * StripMoments<T>::most_narrow_samples;
    savings = {true, narrow,
               !fits_budget(least + (narrow ? moments / 2 : moments), options.memory_limit, 0.8)};
  }
  // The ranks exchange their moments, so they must agree on their form.
  savings.narrow_moments = Ranks::of(execution).any(savings.narrow_moments);
  return MessengerSampler<T>(problem, options, savings, execution, team).sample();
}

template Posterior messenger_sample<float>(Problem&, const SampleOptions&, const Execution&, Team&);
template Posterior messenger_sample<double>(Problem&, const SampleOptions&, const Execution&,
                                            Team&);

}  // namespace skerry::field
