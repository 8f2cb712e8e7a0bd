#include "field/sampling_run.hpp"

#include <fmt/format.h>

namespace skerry::field {

SamplingRun::SamplingRun(const SampleOptions& options, const OutputUnits& units,
                         const Execution& execution)
    : options_(options), units_(units), execution_(execution) {
  if (options.save_every > 0 && options.sink) {
    saved_count_ = ceil_div(options.samples, options.save_every);
    options.sink->open(saved_count_, units.shape, units.dtype);
  }
}

Index SamplingRun::run(Index& done, Index warm_up, Checkpoint::State state,
                       const std::function<void()>& advance) {
  done_ = &done;
  warm_up_ = warm_up;
  state_ = std::move(state);
  state_.push_back(bytes_of(done));
  Checkpoint* checkpoint = options_.checkpoint;
  if (checkpoint && checkpoint->load(options_.samples, state_)) {
    execution_.note(fmt::format("resuming from a checkpoint of {} samples", samples_done()));
  }
  const Index resumed = samples_done();
  try {
    while (done < warm_up + options_.samples) {
      report_progress();
      if (checkpoint && checkpoint->due()) save_checkpoint();
      advance();
    }
  } catch (const Interrupted&) {
    save_checkpoint();
    throw;
  }
  return resumed;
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
  options_.sink->write(index, image);
}

}  // namespace skerry::field
