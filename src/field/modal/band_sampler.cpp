#include <fmt/format.h>

#include <deque>

#include "core/gpu.hpp"
#include "field/modal/band_model.hpp"
#include "field/purposes.hpp"
#include "field/sampling_run.hpp"
#include "solve/chain_diagnostics.hpp"

namespace skerry::field {
namespace {

double quantile(const std::vector<double>& sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   position - std::floor(position));
}

/// Padding slows the chains, and bands cannot resolve what more of it would change.
Extents padded_grid(const SignalPower& power) {
  if (power.boundary() == Boundary::periodic) return power.window();
  const auto margin = static_cast<Index>(6 * power.beam_sigma());
  return power.window().map([&](Index n) {
    return fast_length(n + std::max({n / 2, margin, Index{4}}));
  });
}

/// A sweep draws the field exactly, which moves it through holes and padding. Then messenger steps
/// update the powers with the field integrated out, which moves them where noise dominates.
template <class T>
class BandSampler {
 public:
  BandSampler(Channels& channels, const std::vector<double>& edges, std::vector<double> variances,
              DType dtype, const SampleOptions& options, const Execution& execution, Team& team)
      : options_(options),
        ranks_(Ranks::of(execution)),
        team_(team),
        system_(channels, padded_grid(channels.power), dtype, team),
        maps_(channels.maps()),
        model_(system_, edges, in_own_units(std::move(variances)), channels.surveys[0].fit_mean()),
        count_(chain_count(options)),
        burn_in_(options.burn_in.value_or(20)),
        powers_(maps_ * (maps_ + 1) / 2 * model_.bands()),
        units_(stacked_units()),
        run_(options, units_, execution),
        draws_({count_, share_of(options.samples, 0, count_), powers_}, DType::float64) {
    // Each sweep learns the observed share of the grid, and each messenger step the mean squared
    // weight.
    double squared_weight = 1;
    double observed = 1;
    for (const auto& map : system_.maps) {
      squared_weight = std::min(squared_weight, map.mean_squared_weight);
      observed = std::min(observed, map.mean_weight * map.mean_weight / map.mean_squared_weight);
    }
    sweeps_ = std::clamp<Index>(std::lround(1 / observed), 1, 8);
    steps_ = std::clamp<Index>(std::lround(1.5 / squared_weight), 1, 256) / sweeps_ + 1;
    const bool shared =
        ceil_div(count_, ranks_.size()) < team.size() && system_.plan.grid().size() >= (1 << 16);
    for (int worker = 0; worker < (shared ? 1 : team.size()); ++worker) {
      const auto poll = [this, worker](double) {
        if (team_.cancelled()) throw Interrupted();
        if (worker == 0) run_.report_progress();
      };
      workers_.emplace_back(system_, SolveLimits{options.tolerance, options.max_iterations, poll},
                            shared ? &team : nullptr);
    }
    for (Index chain = 0; chain < count_; ++chain) {
      Chain& fresh =
          chains_.emplace_back(Chain{std::vector(model_.bands(), SmallMatrix(maps_)), {}, {}, {}});
      for (Index map = 0; map < maps_; ++map) {
        fresh.moments.emplace_back(system_.window);
        fresh.fields.emplace_back(system_.window);
      }
    }
  }

  SpectrumPosterior sample(const std::vector<double>& edges, double pixel_size) {
    Checkpoint::State state = {draws_.bytes()};
    for (Chain& chain : chains_) std::ranges::copy(chain.state(), std::back_inserter(state));
    const auto pass = [&](bool to_first) {
      for (Index chain = 0; chain < count_; ++chain) {
        Checkpoint::State parts = chains_[chain].state();
        parts.push_back(draws_.slice(chain).bytes());
        run_.pass_chain(chain, parts, to_first);
      }
    };
    Index done = 0;
    const Index warm_up = burn_in_ * count_;
    const StateKeeper keeper = {[&] { pass(true); }, [&] { pass(false); }};
    const Index resumed = run_.run(done, warm_up, state, keeper, [&] {
      const Index active = std::min(count_, warm_up + options_.samples - done);
      const std::vector<Index> own = run_.own_chains(active);
      Team alone;
      (workers_.size() == 1 ? alone : team_).for_each(std::ssize(own), [&](Index i, int worker) {
        advance(own[i], done / count_, workers_[worker]);
      });
      // Only a whole round changes the state, so an interrupt leaves it fit to save.
      for (const Index chain : own) record(chain, done / count_ - burn_in_);
      done += active;
    });
    if (!ranks_.leads()) return {};
    SpectrumPosterior result = summarise(edges, pixel_size);
    result.field.resumed = resumed;
    if (options_.burn_in != 0) require_mixing(result.field, "give --burn-in 0 for the raw chains");
    return result;
  }

 private:
  struct Worker {
    Worker(const ModalSystem<T>& system, SolveLimits limits, Team* shared)
        : factors(system),
          poll(limits.progress),
          solver(system, factors, true, std::move(limits), shared ? *shared : team) {}
    Team team;
    ModalFactors<T> factors;
    std::function<void(double)> poll;
    ModalSolver<T> solver;
    typename BandModel<T>::Scatter scatter;
  };
  struct Chain {
    /// The Cholesky factor of each band's power, and those of the round in hand.
    std::vector<SmallMatrix> roots;
    std::vector<SmallMatrix> next;
    std::vector<ImageMoments> moments;
    std::vector<Grid<T>> fields;

    Checkpoint::State state() {
      Checkpoint::State parts = {std::as_writable_bytes(std::span(roots))};
      for (const ImageMoments& map : moments) parts.push_back(map.bytes());
      return parts;
    }
  };

  std::vector<double> in_own_units(std::vector<double> variances) const {
    for (Index map = 0; map < maps_; ++map)
      variances[map] /= std::pow(system_.maps[map].units.unit, 2);
    return variances;
  }

  OutputUnits stacked_units() const {
    OutputUnits units = system_.maps[0].units;
    if (maps_ > 1) units.shape.insert(units.shape.begin(), maps_);
    for (const auto& map : system_.maps) {
      if (map.units.variance_dtype() != units.dtype) units.dtype = DType::float64;
    }
    return units;
  }

  void advance(Index index, Index round, Worker& worker) {
    Chain& chain = chains_[index];
    ModalSolver<T>& solver = worker.solver;
    StreamKey key = {
        .seed = options_.seed, .chain = index, .step = round * (sweeps_ * (steps_ + 1) + 1)};
    UniformStream uniform(key.with_purpose(purpose::band_powers));
    chain.next = chain.roots;
    if (round == 0) {
      model_.factorise(chain.next, true, worker.factors);
      model_.measure(solver.send_messenger(&key), worker.scatter);
      for (Index band = 0; band < model_.bands(); ++band)
        chain.next[band] = model_.start(band, worker.scatter, uniform);
    }
    for (Index sweep = 0; sweep < sweeps_; ++sweep) {
      ++key.step;
      model_.factorise(chain.next, false, worker.factors);
      solver.solve(&key);
      for (Index step = 0; step < steps_; ++step) {
        worker.poll(0);
        ++key.step;
        model_.measure(solver.send_messenger(&key), worker.scatter);
        for (Index band = 0; band < model_.bands(); ++band)
          model_.update(band, worker.scatter, chain.next[band], uniform);
        model_.factorise(chain.next, true, worker.factors);
        solver.receive_messenger(&key);
      }
    }
    for (Index map = 0; map < maps_; ++map) solver.signal(map, chain.fields[map]);
  }

  void record(Index index, Index sample) {
    Chain& chain = chains_[index];
    std::ranges::copy(chain.next, chain.roots.begin());
    if (sample < 0) return;
    double* draws = draws_.data<double>() + (index * draws_.shape()[1] + sample) * powers_;
    for (Index band = 0; band < model_.bands(); ++band) {
      const SmallMatrix power = gram(chain.roots[band]);
      for (Index a = 0, pair = 0; a < maps_; ++a) {
        for (Index b = a; b < maps_; ++b) {
          draws[pair++ * model_.bands() + band] =
              power(a, b) * system_.maps[a].units.unit * system_.maps[b].units.unit;
        }
      }
    }
    for (Index map = 0; map < maps_; ++map)
      chain.moments[map].add(chain.fields[map], {0, system_.window.rows()}, sample + 1);
    const Index saved = run_.saved_index(index, count_, sample);
    if (saved < 0) return;
    const Array image(units_.shape, units_.dtype);
    for (Index map = 0; map < maps_; ++map) {
      OutputUnits units = system_.maps[map].units;
      units.dtype = units_.dtype;
      std::ranges::copy(units.image(chain.fields[map], team_).bytes(),
                        part(image, map).bytes().begin());
    }
    run_.save_sample(saved, image);
  }

  Array part(const Array& stacked, Index map) const {
    return maps_ > 1 ? stacked.slice(map) : stacked;
  }

  SpectrumPosterior summarise(const std::vector<double>& edges, double pixel_size) {
    const Index length = options_.samples / count_;
    SpectrumPosterior result = {
        {}, Array({count_, length, powers_}, DType::float64), run_.blank_posterior()};
    const double volume = std::pow(pixel_size, system_.window.dimensions());
    for (Index i = 0; i < result.chains.size(); ++i) {
      const Index each = length * powers_;
      result.chains.data<double>()[i] = volume * draws_.slice(i / each)[i % each];
    }
    const double share = static_cast<double>(system_.window.size()) /
                         static_cast<double>(system_.plan.grid().size());
    for (Index a = 0; a < maps_; ++a) {
      for (Index b = a; b < maps_; ++b) {
        for (Index band = 0; band < model_.bands(); ++band) {
          BandPower& power = result.powers.emplace_back(
              BandPower{band, a, b, edges[band] / pixel_size, edges[band + 1] / pixel_size,
                        model_.modes(band) * share});
          describe(result.chains, std::ssize(result.powers) - 1, power);
          const std::string maps = maps_ > 1 ? fmt::format(" of maps {} and {}", a, b) : "";
          add_probe(result.field,
                    {fmt::format("band {}{}", band, maps), power.r_hat, power.effective_samples});
        }
      }
    }
    result.field.chains = count_;
    result.field.burn_in = burn_in_;
    for (Index map = 0; map < maps_; ++map) {
      std::vector<ImageMoments> groups;
      std::vector<Index> counts;
      for (Index chain = 0; chain < count_; ++chain) {
        groups.push_back(std::move(chains_[chain].moments[map]));
        counts.push_back(share_of(options_.samples, chain, count_));
      }
      write_maps({part(result.field.mean, map), part(result.field.variance, map), options_.samples},
                 system_.maps[map].units, groups, counts, team_);
    }
    return result;
  }

  /// The diagnostics use ranks, because a band with few modes has a long tail.
  void describe(const Array& chains, Index column, BandPower& power) const {
    const Index length = chains.shape()[1];
    std::vector<double> sorted(count_ * length);
    for (Index i = 0; i < count_ * length; ++i) sorted[i] = chains[i * powers_ + column];
    std::ranges::sort(sorted);
    power.median = quantile(sorted, 0.5);
    power.q16 = quantile(sorted, 0.16);
    power.q84 = quantile(sorted, 0.84);
    power.q025 = quantile(sorted, 0.025);
    power.q975 = quantile(sorted, 0.975);
    std::deque<ChainRecord> records;
    std::vector<const ChainRecord*> histories;
    for (Index i = 0; i < count_ * length; ++i) {
      if (i % length == 0) histories.push_back(&records.emplace_back(1));
      const auto rank =
          std::ranges::lower_bound(sorted, chains[i * powers_ + column]) - sorted.begin();
      records.back().add(i % length, std::array{static_cast<double>(rank)});
    }
    const Mixing mixing = ChainRecord::mixing(histories, std::vector(count_, length), 0);
    power.r_hat = mixing.r_hat;
    power.effective_samples = mixing.effective_samples;
  }

  const SampleOptions& options_;
  Ranks& ranks_;
  Team& team_;
  ModalSystem<T> system_;
  Index maps_;
  BandModel<T> model_;
  Index count_;
  Index burn_in_;
  Index powers_;
  OutputUnits units_;
  SamplingRun run_;
  Array draws_;
  Index sweeps_ = 0;
  Index steps_ = 0;
  std::deque<Worker> workers_;
  std::vector<Chain> chains_;
};

}  // namespace

SpectrumPosterior infer_spectrum(const std::vector<Channel>& channels, const Model& model,
                                 const BandOptions& bands, const SampleOptions& options,
                                 const Execution& execution) {
  require_cpu(execution, "inferring a spectrum");
  check_sampling(options, true, execution);
  if (model.spectrum || model.power_map)
    throw InputError("the spectrum is inferred here, so give none");
  if (channels.empty()) throw InputError("there is no image to infer a spectrum from");
  Model geometry = model;
  geometry.spectrum = Spectrum({1}, {1});
  const SignalPower power(geometry, channels[0].data.shape());
  Team team(execution.threads);
  Channels checked(channels, model, power, bands.shear, team);
  require_range("the number of maps", checked.maps(), 1, SmallMatrix::largest);
  const auto maps = static_cast<double>(checked.maps());
  const auto cells = static_cast<double>(padded_grid(power).size());
  require_memory(
      cells * maps *
          (24 + (28 + 2 * maps) * team.size() + 20 * static_cast<double>(chain_count(options))),
      fmt::format("inferring the spectrum of {} pixels", to_string(channels[0].data.shape())));
  const std::vector<double> edges = band_edges(bands, power.window(), model.pixel_size);

  std::vector<double> variances(checked.maps());
  double contrast = 0;
  for (Index i = 0; i < std::ssize(channels); ++i) {
    const Survey& survey = checked.surveys[i];
    // The bands could absorb an offset, but only by spoiling the lowest of them.
    if (!bands.shear) survey.check_mean(survey.variance() / 4, HUGE_VAL);
    variances[i / checked.per_map()] += survey.variance();
    contrast = std::max(contrast, cells * survey.variance() / survey.low_noise());
  }
  const Precision precision =
      choose_precision(options.precision, options.tolerance, contrast,
                       rounding_amplification(contrast, checked.surveys[0].offset_ratio()));
  const DType dtype = result_dtype(options.precision, precision, checked.surveys[0].data_dtype());
  SpectrumPosterior result =
      precision == Precision::float32
          ? BandSampler<float>(checked, edges, variances, dtype, options, execution, team)
                .sample(edges, model.pixel_size)
          : BandSampler<double>(checked, edges, variances, dtype, options, execution, team)
                .sample(edges, model.pixel_size);
  result.field.precision = precision;
  result.field.boundary = power.boundary();
  return result;
}

}  // namespace skerry::field
