#include "core/team.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <chrono>
#include <cmath>
#include <fstream>

#include "skerry/error.hpp"

namespace skerry {
namespace {

int allowed_cores() {
  static const double quota = [] {
    double time = 0;
    double period = 0;
    return std::ifstream("/sys/fs/cgroup/cpu.max") >> time >> period ? std::ceil(time / period)
                                                                     : HUGE_VAL;
  }();
  cpu_set_t cores;
  const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  return static_cast<int>(std::min<double>(count, quota));
}

int team_size(int threads) {
  constexpr int most = 1024;
  if (threads < 0 || threads > most) {
    throw InputError(
        fmt::format("--threads must be from 1 to {}, or 0 for all cores, not {}", most, threads));
  }
  return threads == 0 ? allowed_cores() : threads;
}

/// Bits of `busy_`, above its count of the workers that have joined the round. A round ends without
/// those that are late, so a core that another program has taken holds nothing up.
constexpr unsigned round_open = 1U << 30;
constexpr unsigned dismissed = 1U << 31;

/// Polls for a while before it sleeps: passes of a solver are only microseconds apart.
/// It keeps its core for `hold`, since yielding to another program loses a whole time slice.
void wait_for_change(const std::atomic<unsigned>& value, unsigned old,
                     std::chrono::microseconds hold = {}) {
  const auto start = std::chrono::steady_clock::now();
  while (value.load(std::memory_order_acquire) == old) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > std::chrono::milliseconds(1)) return value.wait(old);
    if (waited >= hold) std::this_thread::yield();
  }
}

}  // namespace

Team::Team(int threads) : size_(team_size(threads)), shares_(size_) {}

Team::~Team() { dismiss(); }

void Team::dismiss() {
  busy_ = dismissed;
  ++round_;
  round_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  round_ = 0;
  busy_ = 0;
}

void Team::run(Index count, const void* context, Call call) {
  while (std::ssize(threads_) + 1 < size_) {
    threads_.emplace_back(&Team::serve, this, static_cast<int>(threads_.size()) + 1);
  }
  for (int worker = 0; worker < size_; ++worker) {
    shares_[worker].next.store(ceil_div(count * worker, size_), std::memory_order_relaxed);
    shares_[worker].end = ceil_div(count * (worker + 1), size_);
  }
  context_ = context;
  call_ = call;
  busy_ = round_open;
  ++round_;
  round_.notify_all();
  work(0);
  for (unsigned busy = busy_ &= ~round_open; busy != 0; busy = busy_)
    wait_for_change(busy_, busy, std::chrono::microseconds(200));
  if (cancelled_.exchange(false)) std::rethrow_exception(error_);
}

void Team::work(int worker) {
  try {
    for (int offset = 0; offset < size_; ++offset) {
      Share& share = shares_[(worker + offset) % size_];
      while (!cancelled()) {
        const Index index = share.next++;
        if (index >= share.end) break;
        call_(context_, index, worker);
      }
    }
  } catch (...) {
    if (!cancelled_.exchange(true)) error_ = std::current_exception();
  }
}

void Team::serve(int worker) {
  for (unsigned round = 0;;) {
    wait_for_change(round_, round);
    round = round_;
    unsigned state = busy_;
    while ((state & round_open) != 0 && !busy_.compare_exchange_weak(state, state + 1)) continue;
    if (state == dismissed) return;
    if ((state & round_open) == 0) continue;
    work(worker);
    --busy_;
    busy_.notify_one();
  }
}

}  // namespace skerry
