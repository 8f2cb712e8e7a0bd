#include "field/sampling_run.hpp"

#include <fmt/format.h>

namespace skerry::field {

SamplingRun::SamplingRun(const SampleOptions& options, const OutputUnits& units,
                         const Execution& execution)
    : options_(options), units_(units), execution_(execution), ranks_(Ranks::of(execution)) {
  if (options.save_every > 0 && options.sink) {
    saved_count_ = ceil_div(options.samples, options.save_every);
    if (ranks_.leads()) options.sink->open(saved_count_, units.shape, units.dtype);
  }
}

Index SamplingRun::run(Index& done, Index warm_up, Checkpoint::State state,
                       const StateKeeper& keeper, const std::function<void()>& advance) {
  done_ = &done;
  warm_up_ = warm_up;
  state_ = std::move(state);
  state_.push_back(bytes_of(done));
  Checkpoint* checkpoint = options_.checkpoint;
  if (ranks_.any(checkpoint && checkpoint->load(options_.samples, state_))) {
    ranks_.broadcast(bytes_of(done), 0);
    keeper.distribute();
    execution_.note(fmt::format("resuming from a checkpoint of {} samples", samples_done()));
  }
  const Index resumed = samples_done();
  try {
    while (done < warm_up + options_.samples) {
      report_progress();
      if (ranks_.any(checkpoint && checkpoint->due())) {
        keeper.collect();
        save_checkpoint();
      }
      advance();
      if (saved_count_ > 0) pass_on_samples();
    }
  } catch (const Interrupted&) {
    // Ranks are not interrupted together, so theirs is the last checkpoint that was due.
    if (checkpoint && ranks_.size() == 1) {
      keeper.collect();
      save_checkpoint();
    }
    throw;
  }
  keeper.collect();
  return resumed;
}

std::vector<Index> SamplingRun::own_chains(Index count) const {
  std::vector<Index> chains;
  for (Index chain = ranks_.rank(); chain < count; chain += ranks_.size()) chains.push_back(chain);
  return chains;
}

void SamplingRun::pass_chain(Index chain, const Checkpoint::State& parts, bool to_first) const {
  const int owner = ranks_.owner_of(chain);
  for (const auto& part : parts) ranks_.transfer(part, to_first ? owner : 0, to_first ? 0 : owner);
}

void SamplingRun::pass_on_samples() {
  const auto indices = ranks_.gather<Index>(std::exchange(waiting_indices_, {}));
  const auto samples = ranks_.gather_bytes(std::exchange(waiting_samples_, {}), false);
  for (std::size_t rank = 1; rank < indices.size(); ++rank) {
    for (std::size_t i = 0; i < indices[rank].size(); ++i) {
      const std::byte* bytes = &samples[rank][i * (samples[rank].size() / indices[rank].size())];
      options_.sink->write(indices[rank][i], Array(units_.shape, units_.dtype, bytes, nullptr));
    }
  }
}

void SamplingRun::save_checkpoint() const {
  if (options_.checkpoint && *done_ > 0) options_.checkpoint->save(samples_done(), state_);
}

void SamplingRun::report_progress() const {
  const auto share = [](Index part, Index whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  if (*done_ < warm_up_) {
    execution_.progress("burn-in", share(*done_, warm_up_));
  } else {
    execution_.progress("sampling", share(samples_done(), options_.samples));
  }
}

Posterior SamplingRun::blank_posterior() const {
  return {.mean = Array(units_.shape, units_.dtype),
          .variance = Array(units_.shape, units_.variance_dtype()),
          .samples = options_.samples,
          .effective_samples = static_cast<double>(options_.samples)};
}

Index SamplingRun::saved_index(Index chain, Index chains, Index sample) const {
  const Index every = options_.save_every;
  if (saved_count_ == 0 || sample < 0 || sample % every != chain * (every - 1) / chains) return -1;
  const Index index = sample / every * chains + chain;
  return index < saved_count_ ? index : -1;
}

void SamplingRun::save_sample(Index index, const Array& image) {
  const std::lock_guard lock(sink_mutex_);
  if (ranks_.leads()) return options_.sink->write(index, image);
  waiting_indices_.push_back(index);
  waiting_samples_.insert(waiting_samples_.end(), image.bytes().begin(), image.bytes().end());
}

}  // namespace skerry::field
