#include "jobs/genome_reads.hpp"

#include <fmt/format.h>

#include <mutex>

#include "core/team.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

/// Small enough to stay in a core's cache.
constexpr std::size_t batch_bytes = 1 << 18;
/// Reading is serial, so more threads than this would only take memory.
constexpr int most_threads = 32;

std::string_view without_mate_number(std::string_view name) {
  if (name.ends_with("/1") || name.ends_with("/2")) name.remove_suffix(2);
  return name;
}

/// The reads of all inputs, one after another.
class ReadSource {
 public:
  explicit ReadSource(const GenomeRequest& request) : request_(request) {
    const std::size_t files = request.reads.size();
    if (request.paired && files != 1 && (files == 0 || files % 2 != 0)) {
      throw InputError("--paired takes files two at a time, or one file with mates in turn");
    }
    if (std::ranges::count(request.reads, Path("-")) > 1) {
      throw InputError("standard input ('-') can be read only once");
    }
    for (const Path& path : request.reads) {
      if (std::error_code error; path != "-" && !std::filesystem::exists(path, error)) {
        throw InputError(fmt::format("cannot open {}: No such file or directory", path.string()));
      }
    }
  }

  void fill(io::Sequences& reads) {
    reads.clear();
    while (reads.bytes() < batch_bytes && next(reads)) reads.end_record();
  }

  /// By the inputs that are finished.
  double fraction() const {
    const auto inputs = static_cast<double>(request_.reads.size() + request_.sequences.size());
    return static_cast<double>(next_sequence_ + next_file_ - first_.has_value()) /
           std::max(inputs, 1.0);
  }

 private:
  bool next(io::Sequences& reads) {
    if (next_sequence_ < request_.sequences.size()) {
      reads.names += std::to_string(next_sequence_);
      reads.bases += request_.sequences[next_sequence_++];
      return true;
    }
    while (true) {
      if (!first_) {
        if (next_file_ == request_.reads.size()) return false;
        first_.emplace(request_.reads[next_file_++]);
        if (request_.paired && next_file_ < request_.reads.size()) {
          second_.emplace(request_.reads[next_file_++]);
        }
      }
      if (request_.paired ? next_pair(*first_, second_ ? *second_ : *first_, reads)
                          : first_->next(reads.names, reads.bases)) {
        return true;
      }
      first_.reset();
    }
  }

  bool next_pair(io::SequenceReader& first, io::SequenceReader& second, io::Sequences& reads) {
    for (std::string& name : mates_) name.clear();
    const bool found = first.next(mates_[0], reads.bases);
    if (found) reads.bases.push_back('N');
    if (second.next(mates_[1], reads.bases) != found) {
      throw InputError(fmt::format("the read '{}' has no mate: {} ends first", mates_[!found],
                                   (found ? second : first).source()));
    }
    std::string_view name = without_mate_number(mates_[0]);
    if (name != without_mate_number(mates_[1])) {
      // Archives number the mates of a run's spot as RUN.SPOT.1 and RUN.SPOT.2.
      const std::string_view spot = name.substr(0, name.size() - 2);
      if (!name.ends_with(".1") || mates_[1] != std::string(spot) + ".2") {
        throw InputError(fmt::format("the mates are out of step: '{}' in {} meets '{}' in {}",
                                     mates_[0], first.source(), mates_[1], second.source()));
      }
      name = spot;
    }
    reads.names += name;
    return found;
  }

  const GenomeRequest& request_;
  std::size_t next_file_ = 0;
  std::size_t next_sequence_ = 0;
  std::optional<io::SequenceReader> first_;
  std::optional<io::SequenceReader> second_;
  std::array<std::string, 2> mates_;
};

/// Polls before it sleeps: a turn usually comes sooner than a sleeping thread would wake.
template <class Ready>
void wait_until(Ready ready) {
  for (int polls = 0; !ready(); ++polls) {
    if (polls < 4000) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
}

}  // namespace

void classify_reads(const GenomeRequest& request, const genome::Classifier& classifier,
                    const Execution& execution, const std::function<void(Batch&)>& prepare,
                    const std::function<void(const Batch&)>& commit) {
  ReadSource source(request);
  Team team(std::min(Team(execution.threads).size(), most_threads));
  std::mutex reading;
  Index batches = 0;
  // After an error, the reader is in no state to go on.
  bool finished = false;
  std::atomic<Index> committed = 0;
  team.for_each(team.size(), [&](Index /*index*/, int worker) {
    genome::Classifier classify = classifier;
    Batch batch;
    while (!team.cancelled()) {
      std::unique_lock lock(reading, std::defer_lock);
      wait_until([&] { return lock.try_lock(); });
      if (std::exchange(finished, true)) return;
      source.fill(batch.reads);
      if (batch.reads.size() == 0) return;
      finished = false;
      const Index turn = batches++;
      const double fraction = source.fraction();
      lock.unlock();

      batch.calls.resize(batch.reads.size());
      for (Index i = 0; i < batch.reads.size(); ++i) {
        batch.calls[i] = classify(batch.reads.sequence(i));
      }
      prepare(batch);
      wait_until([&] { return committed == turn || team.cancelled(); });
      if (committed != turn) return;
      commit(batch);
      ++committed;
      if (worker == 0) execution.progress("classifying", fraction);
    }
  });
}

}  // namespace skerry::jobs
