#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>

#include "core/ranks.hpp"

namespace skerry {
namespace {

/// MPI counts elements in an int.
template <class T, class Exchange>
void in_pieces(std::span<T> values, const Exchange& exchange) {
  constexpr std::size_t piece = (1 << 28) / sizeof(T);
  for (std::size_t first = 0; first < values.size(); first += piece) {
    exchange(values.data() + first, static_cast<int>(std::min(piece, values.size() - first)));
  }
}

/// Each exchange starts with a roll call. A rank that fails answers it with its status, so the
/// others unwind and clean up, where MPI_Abort would kill them.
class MpiRanks final : public Ranks {
 public:
  MpiRanks() {
    int granted = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_size(machine, &local_size_);
    MPI_Comm_free(&machine);
  }
  ~MpiRanks() override { MPI_Finalize(); }
  MpiRanks(const MpiRanks&) = delete;
  MpiRanks& operator=(const MpiRanks&) = delete;

  void sum(std::span<double> values) override { reduce(values, MPI_DOUBLE, MPI_SUM); }
  void sum(std::span<float> values) override { reduce(values, MPI_FLOAT, MPI_SUM); }
  void maximum(std::span<double> values) override { reduce(values, MPI_DOUBLE, MPI_MAX); }

  void broadcast(std::span<std::byte> bytes, int from) override {
    roll_call(0);
    in_pieces(bytes, [&](std::byte* piece, int count) {
      MPI_Bcast(piece, count, MPI_BYTE, from, MPI_COMM_WORLD);
    });
  }

  void transfer(std::span<std::byte> bytes, int from, int to) override {
    if (from == to) return;
    roll_call(0);
    move(bytes, from, to);
  }

  std::vector<Bytes> gather_bytes(std::span<const std::byte> own, bool to_all) override {
    roll_call(0);
    std::vector<std::uint64_t> sizes(size_);
    const std::uint64_t own_size = own.size();
    MPI_Allgather(&own_size, 1, MPI_UINT64_T, sizes.data(), 1, MPI_UINT64_T, MPI_COMM_WORLD);
    std::vector<Bytes> parts(size_);
    parts[rank_].assign(own.begin(), own.end());
    for (int from = 0; from < size_ && (to_all || leads()); ++from) parts[from].resize(sizes[from]);
    // Making room may have failed somewhere.
    roll_call(0);
    for (int from = 0; from < size_; ++from) {
      if (to_all) {
        in_pieces(std::span(parts[from]), [&](std::byte* piece, int count) {
          MPI_Bcast(piece, count, MPI_BYTE, from, MPI_COMM_WORLD);
        });
      } else if (from > 0) {
        move(parts[from], from, 0);
      }
    }
    if (!to_all && !leads()) parts.clear();
    return parts;
  }

  void poll() override {
    int alarmed = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, alarm_tag, MPI_COMM_WORLD, &alarmed, MPI_STATUS_IGNORE);
    if (alarmed != 0) roll_call(0);
  }

  void finish(int status) override {
    for (int other = 0; status != 0 && other < size_; ++other) {
      if (other == rank_) continue;
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Isend(nullptr, 0, MPI_BYTE, other, alarm_tag, MPI_COMM_WORLD, &request);
      MPI_Request_free(&request);
    }
    roll_call(status);
  }

 private:
  static constexpr int data_tag = 0;
  static constexpr int alarm_tag = 1;

  void roll_call(int status) {
    // MPI_MINLOC picks the first rank that failed, and its status comes along as the location.
    if (failure_[0] == INT_MAX) {
      if (status != 0) failure_ = {rank_, status};
      MPI_Allreduce(MPI_IN_PLACE, failure_.data(), 1, MPI_2INT, MPI_MINLOC, MPI_COMM_WORLD);
    }
    if (failure_[0] != INT_MAX && failure_[0] != rank_) throw RankFailed{failure_[1]};
  }

  template <class T>
  void reduce(std::span<T> values, MPI_Datatype type, MPI_Op operation) {
    roll_call(0);
    in_pieces(values, [&](T* piece, int count) {
      MPI_Allreduce(MPI_IN_PLACE, piece, count, type, operation, MPI_COMM_WORLD);
    });
  }

  void move(std::span<std::byte> bytes, int from, int to) const {
    in_pieces(bytes, [&](std::byte* piece, int count) {
      if (rank_ == from) MPI_Send(piece, count, MPI_BYTE, to, data_tag, MPI_COMM_WORLD);
      if (rank_ == to)
        MPI_Recv(piece, count, MPI_BYTE, from, data_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    });
  }

  std::array<int, 2> failure_ = {INT_MAX, 0};
};

}  // namespace
}  // namespace skerry

extern "C" skerry::Ranks* skerry_join_ranks() { return new skerry::MpiRanks; }
