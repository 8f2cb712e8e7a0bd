#pragma once

#include <mutex>

#include "core/ranks.hpp"
#include "field/image_moments.hpp"
#include "field/options.hpp"
#include "skerry/error.hpp"

namespace skerry::field {

/// Only the first rank's host holds a run's whole state, and only when it is asked to.
struct StateKeeper {
  /// Brings it there from the other ranks and from any GPU.
  std::function<void()> collect;
  /// The way back, once it has been loaded.
  std::function<void()> distribute;
};

/// What the samplers share: the progress, the checkpoints, the saved samples and the result maps.
class SamplingRun {
 public:
  SamplingRun(const SampleOptions& options, const OutputUnits& units, const Execution& execution);

  /// Calls `advance` until `done` reaches `total`, starting from the checkpoint if there is one.
  /// Of `done`, the first `warm_up` steps make no samples. `advance` adds to `done`, and if it
  /// throws Interrupted it leaves `state` fit to resume from. Returns the samples that were
  /// resumed, with the state collected.
  Index run(Index& done, Index warm_up, Checkpoint::State state, const StateKeeper& keeper,
            const std::function<void()>& advance);
  /// Saves the state of the finished run, so that more samples can be added to it.
  void save_checkpoint() const;
  void report_progress() const;

  /// This rank's among the first `count` chains, which are dealt in turn.
  std::vector<Index> own_chains(Index count) const;
  /// Sends a chain's state from its rank to the first, or back. Every rank calls it.
  void pass_chain(Index chain, const Checkpoint::State& parts, bool to_first) const;

  Index saved_count() const { return saved_count_; }
  /// Saved samples take the chains in turn, at staggered steps. Returns -1 for any other sample.
  Index saved_index(Index chain, Index chains, Index sample) const;
  /// Any thread may call these.
  void save_sample(Index index, const Array& image);
  template <class T>
  void save_sample(Index index, const Grid<T>& signal, Team& team) {
    save_sample(index, units_.image(signal, team));
  }

  /// A result with room for its maps.
  Posterior blank_posterior() const;

 private:
  Index samples_done() const { return std::max<Index>(0, *done_ - warm_up_); }
  void pass_on_samples();

  const SampleOptions& options_;
  const OutputUnits& units_;
  const Execution& execution_;
  Ranks& ranks_;
  Index saved_count_ = 0;
  /// The samples of this round, on their way to the first rank.
  std::vector<Index> waiting_indices_;
  Ranks::Bytes waiting_samples_;
  std::mutex sink_mutex_;
  const Index* done_ = nullptr;
  Index warm_up_ = 0;
  Checkpoint::State state_;
};

template <class Value>
std::span<std::byte> bytes_of(Value& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace skerry::field
