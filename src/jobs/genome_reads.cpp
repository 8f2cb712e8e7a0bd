#include "jobs/genome_reads.hpp"

#include <mutex>

#include "core/ranks.hpp"
#include "core/team.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

/// Small enough to stay in a core's cache.
constexpr Index small_batch = 1 << 18;
/// Large enough to be worth an exchange between ranks, or a launch on a GPU.
constexpr Index large_batch = 1 << 21;
/// Writing is serial, so more threads than this would only take memory.
constexpr int most_threads = 32;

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

/// One thread's means of classifying.
class Worker {
 public:
  Worker(const GenomeRequest& request, genome::Classifier classifier, const BatchSteps& steps)
      : reader_(request), classify_(std::move(classifier)), steps_(&steps) {}

  /// A part that cannot be read may only have been cut wrongly, so it is just left unfinished.
  void attempt(Batch& batch) {
    try {
      if (batch.part) reader_.read(batch.part, 0, batch.reads);
    } catch (const InputError&) {
      return;
    }
    finish(batch);
  }
  /// For a part whose place in its file is now known.
  void repeat(Batch& batch, Index records) {
    reader_.read(batch.part, records, batch.reads);
    finish(batch);
  }

 private:
  void finish(Batch& batch) {
    batch.calls.resize(batch.reads.size());
    classify_(batch.reads.bases, batch.reads.base_bounds, batch.calls);
    steps_->prepare(batch);
  }

  PartReader reader_;
  genome::Classifier classify_;
  const BatchSteps* steps_;
};

/// How far the batches have come, in input order.
class Position {
 public:
  /// Makes the part begin where the last one stopped. False if it must then be read again.
  bool join(FilePart& part) {
    if (!part) return true;
    if (part.is_first) {
      offset_ = part.begin;
      records_ = 0;
    }
    return std::exchange(part.begin, offset_) == offset_ && part.stop >= 0;
  }
  void pass(const FilePart& part, Index count) {
    offset_ = part.stop;
    records_ += count;
    reads_ += count;
  }
  Index records() const { return records_; }
  Index reads() const { return reads_; }

 private:
  Index offset_ = 0;
  /// Of this file, and of all inputs.
  Index records_ = 0;
  Index reads_ = 0;
};

/// Threads take turns at the source, work side by side, and take turns to commit.
void classify_alone(ReadSource& source, Team& team, std::vector<Worker>& workers,
                    const BatchSteps& steps, const Execution& execution) {
  std::mutex reading;
  Index batches = 0;
  // After an error, the source is in no state to go on.
  bool finished = false;
  std::atomic<Index> committed = 0;
  Position position;
  team.for_each(team.size(), [&](Index /*index*/, int worker) {
    Batch batch;
    while (!team.cancelled()) {
      std::unique_lock lock(reading, std::defer_lock);
      wait_until([&] { return lock.try_lock(); });
      if (std::exchange(finished, true) || !source.next(batch.reads, batch.part)) return;
      finished = false;
      const Index turn = batches++;
      const double fraction = source.fraction();
      lock.unlock();

      workers[worker].attempt(batch);
      wait_until([&] { return committed == turn || team.cancelled(); });
      if (committed != turn) return;
      if (!position.join(batch.part)) workers[worker].repeat(batch, position.records());
      steps.commit(batch, position.reads());
      steps.write(batch.text);
      position.pass(batch.part, batch.reads.size());
      ++committed;
      if (worker == 0) execution.progress("classifying", fraction);
    }
  });
}

/// What all ranks know of a batch.
struct Ticket {
  FilePart part;
  Index reads = 0;
  Index names = 0;
  Index bases = 0;
  Index text = 0;
};

Ticket ticket_of(const Batch& batch) {
  return {batch.part, batch.reads.size(), std::ssize(batch.reads.names),
          std::ssize(batch.reads.bases), std::ssize(batch.text)};
}

/// Rounds, in each of which the first rank deals every rank some batches, and writes their text.
class Rounds {
 public:
  Rounds(Ranks& ranks, Team& team, std::vector<Worker>& workers, const BatchSteps& steps)
      : ranks_(ranks), team_(team), workers_(workers), steps_(steps) {
    int hand = team.size();
    share(hand, 0);
    hand_.resize(hand);
  }

  /// Only the first rank has a source. False once it has run out.
  bool play(ReadSource* source) {
    const Index count = deal(source);
    const Index own = ceil_div(count - ranks_.rank(), ranks_.size());
    std::vector<Ticket> tickets(own);
    team_.for_each(own, [&](Index index, int worker) {
      workers_[worker].attempt(hand_[index]);
      tickets[index] = ticket_of(hand_[index]);
    });
    const auto all = ranks_.gather<Ticket>(tickets, true);
    for (Index turn = 0; turn < count; ++turn) {
      collect(turn, all[ranks_.owner_of(turn)][turn / ranks_.size()]);
    }
    // Ranks commit side by side, once every batch's place is known.
    for (Index index = 0; index < own; ++index) steps_.commit(hand_[index], places_[index]);
    places_.clear();
    return count == std::ssize(hand_) * ranks_.size();
  }

 private:
  Batch& batch_of(Index turn) { return ranks_.owns(turn) ? hand_[turn / ranks_.size()] : spare_; }

  template <class T>
  void share(T& value, int from) {
    ranks_.broadcast(std::as_writable_bytes(std::span(&value, 1)), from);
  }
  template <class Values>
  void pass(Values& values, Index size, int from, int to) {
    if (ranks_.rank() == to) values.resize(size);
    ranks_.transfer(std::as_writable_bytes(std::span(values)), from, to);
  }

  /// A part is only named; other reads are sent. Returns the number of batches.
  Index deal(ReadSource* source) {
    Index turn = 0;
    for (; turn < std::ssize(hand_) * ranks_.size(); ++turn) {
      Batch& batch = batch_of(turn);
      if (source) source->next(batch.reads, batch.part);
      Ticket ticket = ticket_of(batch);
      share(ticket, 0);
      batch.part = ticket.part;
      if (ticket.part) continue;
      if (ticket.reads == 0) break;
      const int owner = ranks_.owner_of(turn);
      pass(batch.reads.names, ticket.names, 0, owner);
      pass(batch.reads.bases, ticket.bases, 0, owner);
      pass(batch.reads.name_bounds, ticket.reads + 1, 0, owner);
      pass(batch.reads.base_bounds, ticket.reads + 1, 0, owner);
    }
    return turn;
  }

  void collect(Index turn, Ticket ticket) {
    Batch& batch = batch_of(turn);
    const int owner = ranks_.owner_of(turn);
    if (!position_.join(ticket.part)) {
      if (ranks_.owns(turn)) {
        batch.part = ticket.part;
        workers_[0].repeat(batch, position_.records());
        ticket = ticket_of(batch);
      }
      share(ticket, owner);
    }
    if (ranks_.owns(turn)) places_.push_back(position_.reads());
    position_.pass(ticket.part, ticket.reads);
    if (ticket.text == 0) return;
    pass(batch.text, ticket.text, owner, 0);
    if (ranks_.leads()) steps_.write(batch.text);
  }

  Ranks& ranks_;
  Team& team_;
  std::vector<Worker>& workers_;
  const BatchSteps& steps_;
  /// This rank's batches, and where each starts among all the reads.
  std::vector<Batch> hand_;
  std::vector<Index> places_;
  /// For those of other ranks, on their way.
  Batch spare_;
  Position position_;
};

}  // namespace

void classify_reads(const GenomeRequest& request, const genome::Classifier& classifier,
                    const Execution& execution, const BatchSteps& steps) {
  Ranks& ranks = Ranks::of(execution);
  Team team(std::min(Team(execution.threads).size(), most_threads));
  std::vector<Worker> workers;
  workers.reserve(team.size());
  while (std::ssize(workers) < team.size()) workers.emplace_back(request, classifier, steps);
  if (ranks.size() == 1) {
    const Index bytes = execution.device == Device::cpu ? small_batch : large_batch;
    ReadSource source(request, bytes, team.size() > 1);
    classify_alone(source, team, workers, steps, execution);
    // Ctrl-C also stops a program that feeds us, and its output then seems to end well.
    return execution.progress("classifying", 1);
  }
  const auto source =
      ranks.leads() ? std::make_unique<ReadSource>(request, large_batch, true) : nullptr;
  for (Rounds rounds(ranks, team, workers, steps); rounds.play(source.get());) {
    execution.progress("classifying", source ? source->fraction() : 0);
  }
}

}  // namespace skerry::jobs
