#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "skerry/array.hpp"
#include "skerry/execution.hpp"

namespace skerry {

/// Thrown where another rank has failed. That one reports the cause.
struct RankFailed {
  int status;
};

/// The processes that share a job. This class is a single one; the MPI module supplies several.
/// Every rank makes the same exchanges in the same order, from the thread that started the job.
/// An exchange throws RankFailed if another rank has thrown instead of joining it.
class Ranks {
 public:
  using Bytes = std::vector<std::byte>;

  static Ranks& of(const Execution& execution) {
    static Ranks alone;
    return execution.ranks ? *execution.ranks : alone;
  }
  virtual ~Ranks() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// The first rank, which alone writes the outputs.
  bool leads() const { return rank_ == 0; }
  /// This rank's place among those on its machine, and their number.
  int local_rank() const { return local_rank_; }
  int local_size() const { return local_size_; }

  /// Items divided into runs: those of `rank` are from first_of(count, rank) up to the next's.
  Index first_of(Index count, int rank) const { return (count * rank + size_ - 1) / size_; }
  /// Items dealt in turn.
  int owner_of(Index item) const { return static_cast<int>(item % size_); }
  bool owns(Index item) const { return owner_of(item) == rank_; }

  /// Each element becomes its sum, or its largest value, over the ranks. All get the same bits.
  virtual void sum(std::span<double> /*values*/) {}
  virtual void sum(std::span<float> /*values*/) {}
  virtual void maximum(std::span<double> /*values*/) {}
  /// Overwrites `bytes`, which has one size on all ranks, with those of rank `from`.
  virtual void broadcast(std::span<std::byte> /*bytes*/, int /*from*/) {}
  /// The same, but only rank `to` receives them, and only those two ranks' `bytes` are used.
  virtual void transfer(std::span<std::byte> /*bytes*/, int /*from*/, int /*to*/) {}
  /// Every rank's bytes, of any size, in order. Only the first rank gets them, unless `to_all`.
  virtual std::vector<Bytes> gather_bytes(std::span<const std::byte> own, bool /*to_all*/) {
    return {Bytes(own.begin(), own.end())};
  }

  /// The same for trivial elements.
  template <class T>
  std::vector<std::vector<T>> gather(std::span<const T> own, bool to_all = false) {
    std::vector<std::vector<T>> parts;
    for (const Bytes& bytes : gather_bytes(std::as_bytes(own), to_all)) {
      auto& part = parts.emplace_back(bytes.size() / sizeof(T));
      if (!bytes.empty()) std::memcpy(static_cast<void*>(part.data()), bytes.data(), bytes.size());
    }
    return parts;
  }
  /// Whether it holds on any rank.
  bool any(bool holds) {
    double flag = holds;
    maximum({&flag, 1});
    return flag != 0;
  }

  /// Throws RankFailed if another rank has failed. It is no exchange, and does not wait.
  virtual void poll() {}
  /// The last call, unless RankFailed was thrown, which it may throw itself. Status 0 is success.
  /// Of the ranks that failed, it returns on just one, which is to report the cause.
  virtual void finish(int /*status*/) {}

 protected:
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  int local_size_ = 1;
};

}  // namespace skerry
