#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "core/memory.hpp"

namespace skerry {

/// A half-open range of indices.
struct Range {
  Index begin;
  Index end;
};

/// The sums that one pass over memory gathers.
using Sums = std::array<double, 4>;

inline void add_to(Sums& total, const Sums& part) {
  for (std::size_t i = 0; i < total.size(); ++i) total[i] += part[i];
}

/// The threads of one job. They start on first use and end with it, so `fork` finds none.
/// The calling thread is worker 0.
class Team {
 public:
  /// 0 threads means every core that the process is allowed.
  explicit Team(int threads = 1);
  /// One thread that hands all rows at once to a GPU's kernels. Without a GPU, just one thread.
  explicit Team(Gpu* gpu) : Team(1) { gpu_ = gpu; }
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const { return size_; }
  /// Where the arrays that this team works on are. Null for the host.
  Gpu* gpu() const { return gpu_; }
  /// Ends the threads, for a team that outlives a call. They start again when they are needed.
  void dismiss();

  /// Calls task(index, worker) for each index below `count`, and rethrows the first exception.
  template <class Task>
  void for_each(Index count, const Task& task) {
    if (size_ == 1 || count <= 1) {
      for (Index index = 0; index < count; ++index) task(index, 0);
      return;
    }
    run(count, &task, [](const void* context, Index index, int worker) {
      (*static_cast<const Task*>(context))(index, worker);
    });
  }

  /// Adds up task(index, worker) in index order, so the thread count cannot change the sum.
  template <class Task>
  Sums sum(Index count, const Task& task) {
    partial_sums_.resize(count);
    for_each(count, [&](Index index, int worker) { partial_sums_[index] = task(index, worker); });
    Sums total{};
    for (const Sums& part : partial_sums_) add_to(total, part);
    return total;
  }

  /// Calls task(range, worker) on blocks of rows that are each worth a thread's while.
  template <class Task>
  void for_rows(Index rows, Index row_length, const Task& task) {
    const Index block = rows_per_block(row_length);
    for_each(ceil_div(rows, block), [&](Index index, int worker) {
      task(Range{index * block, std::min(rows, (index + 1) * block)}, worker);
    });
  }

  template <class Task>
  Sums sum_rows(Index rows, Index row_length, const Task& task) {
    const Index block = rows_per_block(row_length);
    return sum(ceil_div(rows, block), [&](Index index, int worker) {
      return task(Range{index * block, std::min(rows, (index + 1) * block)}, worker);
    });
  }

  /// True once a task has thrown, so that long tasks beside it can give up.
  bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }

 private:
  using Call = void (*)(const void* context, Index index, int worker);
  /// Each worker starts on its own run of indices, to find its data still in its cache.
  struct alignas(64) Share {
    std::atomic<Index> next;
    Index end;
  };

  Index rows_per_block(Index row_length) const {
    return gpu_ ? Index{1} << 56 : ceil_div(16384, row_length);
  }
  void run(Index count, const void* context, Call call);
  void work(int worker);
  void serve(int worker);

  int size_;
  Gpu* gpu_ = nullptr;
  std::vector<std::thread> threads_;
  std::vector<Share> shares_;
  std::vector<Sums> partial_sums_;
  const void* context_ = nullptr;
  Call call_ = nullptr;
  std::exception_ptr error_;
  std::atomic<bool> cancelled_ = false;
  alignas(64) std::atomic<unsigned> round_ = 0;
  alignas(64) std::atomic<unsigned> busy_ = 0;
};

/// Dismisses a team at the end of a scope.
struct Shift {
  Team& team;
  ~Shift() { team.dismiss(); }
};

}  // namespace skerry
