#include "cuda/launch.hpp"
#include "genome/kernels/search.hpp"

namespace skerry::cuda {
namespace {

using genome::Call;
using genome::KmerCursor;
using genome::middle;
using genome::SearchKernels;
using genome::TableView;

/// Sixteen bits hold the sum of this many rows.
constexpr Index stretch = 256;
constexpr int group_columns = 16;

/// Sixteen columns of a row, which one instruction loads.
struct alignas(group_columns) Group {
  std::uint32_t words[group_columns / 4];
};

SKERRY_DEVICE void add_to(std::int64_t* total, std::int64_t value) {
  atomic_add(reinterpret_cast<unsigned long long*>(total), static_cast<unsigned long long>(value));
}

/// Adds the rows of the cursor's k-mers to one group's sums, and returns their number.
/// With 128 added, bytes are unsigned, and a word sums two of them at once.
SKERRY_DEVICE int add_rows(KmerCursor cursor, const Group* column, Index groups,
                           std::int64_t* sums) {
  std::uint32_t pairs[group_columns / 2] = {};
  int kmers = 0;
  for (; cursor.advance(); ++kmers) {
    const Group row = column[cursor.code() * groups];
#pragma unroll
    for (int i = 0; i < group_columns / 2; ++i) {
      pairs[i] += ((row.words[i / 2] ^ 0x80808080) >> (i % 2 * 8)) & 0x00ff00ff;
    }
  }
#pragma unroll
  for (int i = 0; i < group_columns; ++i) {
    const std::int64_t sum = (pairs[i / 4 * 2 + i % 2] >> (i / 2 % 2 * 16)) & 0xffff;
    add_to(sums + i, sum - std::int64_t{128} * kmers);
  }
  return kmers;
}

/// The read that holds a base.
SKERRY_DEVICE Index read_at(const Index* bounds, Index reads, Index base) {
  Index read = 0;
  for (Index end = reads; end - read > 1;) {
    const Index halfway = (read + end) / 2;
    (bounds[halfway] <= base ? read : end) = halfway;
  }
  return read;
}

/// The middle 6-mers of a read, by ascending position among its k-mers.
struct Sampler {
  const char* bases;
  /// With no ambiguous base, a k-mer's position is its first base's.
  bool is_clear;
  int k;
  KmerCursor cursor;
  std::uint32_t taken = 0;

  SKERRY_PORTABLE std::uint32_t operator()(std::uint32_t position) {
    if (is_clear) {
      cursor = KmerCursor(bases + position, k, k);
      taken = position;
    }
    for (; taken <= position; ++taken) cursor.advance();
    return middle(cursor.code(), k);
  }
};

class GpuSearch final : public SearchKernels {
 public:
  void classify(const TableView& view, const char* bases, Index size,
                std::span<const std::size_t> read_bounds, std::int64_t* sums,
                Call* calls) const override {
    const TableView table = view;
    const auto* bounds = reinterpret_cast<const Index*>(read_bounds.data());
    const Index reads = std::ssize(read_bounds) - 1;
    const Index groups = table.stride / group_columns;
    std::int64_t* kmers = sums + reads * table.stride;
    const int k = table.shape.k;

    // A thread takes the k-mers that start in one stretch, so reads of any length share the work.
    for_each(ceil_div(size, stretch) * groups, [=] SKERRY_KERNEL(Index index) {
      const Index group = index % groups;
      const Index first = bounds[0] + index / groups * stretch;
      for (Index read = read_at(bounds, reads, first);
           read < reads && bounds[read] < first + stretch; ++read) {
        const Index begin = std::max(first, bounds[read]);
        const Index end = std::min(first + stretch + k - 1, bounds[read + 1]);
        const int count = add_rows(KmerCursor(bases + begin, end - begin, k),
                                   reinterpret_cast<const Group*>(table.rows) + group, groups,
                                   sums + read * table.stride + group * group_columns);
        if (group == 0) add_to(kmers + read, count);
      }
    });
    for_each(reads, [=] SKERRY_KERNEL(Index read) {
      const char* own = bases + bounds[read];
      const Index length = bounds[read + 1] - bounds[read];
      const Sampler sampler = {own, kmers[read] == length - k + 1, k, KmerCursor(own, length, k)};
      calls[read] = table.call(sums + read * table.stride, kmers[read], sampler);
    });
  }
};

}  // namespace

SKERRY_OFFER_GPU_KERNELS(genome_search, GpuSearch, GpuSearch)

}  // namespace skerry::cuda
