#include "genome/kernels/genome.hpp"

#include <algorithm>

#include "genome/portable/kmers.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "genome/kernels/genome.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace skerry::genome::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Encodes as many k-mers as `Tag` has lanes. False if one of their bases is not A, C, G or T.
template <int K, class Tag>
HWY_INLINE bool encode_vector(Tag tag, const std::uint8_t* bases, std::uint16_t* codes) {
  alignas(16) static constexpr std::uint8_t letters[16] = {'A', 0, 'C', 0, 'T', 0, 'G'};
  const auto twice_digit = [&](int i) HWY_ATTR {
    return hn::And(hn::LoadU(tag, bases + i), hn::Set(tag, 6));
  };
  const auto is_clear = [&](int i) HWY_ATTR {
    return hn::Eq(hn::TableLookupBytes(hn::LoadDup128(tag, letters), twice_digit(i)),
                  hn::And(hn::LoadU(tag, bases + i), hn::Set(tag, 0xdf)));
  };
  // No digit is shifted out of its byte, so the shifts can be those of wider lanes.
  const hn::Repartition<std::uint16_t, Tag> wide;
  const auto pack = [&](int first, int last) HWY_ATTR {
    auto packed = hn::Zero(wide);
    for (int i = first; i < last; ++i) {
      packed = hn::ShiftLeft<2>(packed) + hn::ShiftRight<1>(hn::BitCast(wide, twice_digit(i)));
    }
    return hn::BitCast(tag, packed);
  };
  hn::StoreInterleaved2(pack(K - 4, K), pack(0, K - 4), tag,
                        reinterpret_cast<std::uint8_t*>(codes));
  return hn::AllTrue(tag, hn::And(is_clear(0), is_clear(K - 1)));
}

Index encode_serially(std::string_view bases, int k, std::uint16_t* codes) {
  Index count = 0;
  for (KmerCursor cursor(bases.data(), bases.size(), k); cursor.advance();) {
    codes[count++] = cursor.code();
  }
  return count;
}

template <int K>
Index encode_kmers(std::string_view bases, std::uint16_t* codes) {
  Index count = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::CappedTag<std::uint8_t, 32> tag;
  constexpr Index lanes = hn::MaxLanes(tag);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(bases.data());
  const Index starts = std::ssize(bases) - K + 1;
  Index first = 0;
  const auto take = [&](Index size) HWY_ATTR {
    count += encode_serially(bases.substr(first, size + K - 1), K, codes + count);
  };
  for (; first + lanes <= starts; first += lanes) {
    if (encode_vector<K>(tag, bytes + first, codes + count)) {
      count += lanes;
    } else {
      take(lanes);
    }
  }
  if (first >= starts) return count;
  // The last vector overlaps the one before it, rather than read past the end.
  if (count == first && first > 0) {
    std::uint16_t* last = codes + starts - lanes;
    if (encode_vector<K>(tag, bytes + starts - lanes, last)) return starts;
  }
  take(starts - first);
#else
  count = encode_serially(bases, K, codes);
#endif
  return count;
}

/// Adds up `Columns` columns. Sixteen bits hold the sum of 256 rows.
template <int Columns>
HWY_INLINE void sum_columns(const std::int8_t* table, Index stride, const std::uint16_t* codes,
                            Index count, std::int64_t* sums) {
  using Tag = hn::CappedTag<std::int16_t, std::min(Columns, 32)>;
  const Tag tag;
  const hn::Rebind<std::int8_t, Tag> narrow;
  constexpr int lanes = hn::MaxLanes(tag);
  constexpr int vectors = Columns / lanes;
  // Short rows are summed in several chains, to hide the latency of an addition.
  constexpr int chains = std::max(1, 4 / vectors);
  hn::Vec<Tag> totals[chains][vectors];
  for (auto& chain : totals) {
    for (auto& total : chain) total = hn::Zero(tag);
  }
  const auto add = [&](int chain, Index i) HWY_ATTR {
    const std::int8_t* row = table + codes[i] * stride;
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
      totals[chain][v] += hn::PromoteTo(tag, hn::LoadU(narrow, row + v * lanes));
    }
  };
  Index i = 0;
  for (; i + 8 <= count; i += 8) {
#pragma GCC unroll 8
    for (int j = 0; j < 8; ++j) add(j % chains, i + j);
  }
  for (; i < count; ++i) add(0, i);
  std::int16_t partial[Columns];
  for (int v = 0; v < vectors; ++v) {
    for (int chain = 1; chain < chains; ++chain) totals[0][v] += totals[chain][v];
    hn::StoreU(totals[0][v], tag, partial + v * lanes);
  }
  for (int column = 0; column < Columns; ++column) sums[column] += partial[column];
}

/// The most neurons that `train_ahead` takes.
constexpr int most_ahead = 1024;

/// The first neuron with the least distance. Its number stands in for the last bits of a distance,
/// so that one minimum finds it; the other minimum only checks that.
HWY_INLINE int first_least(const std::int32_t* distances, int neurons) {
  constexpr std::int32_t number_mask = most_ahead - 1;
  std::int32_t key = INT32_MAX;
  std::int32_t least = INT32_MAX;
  for (int neuron = 0; neuron < neurons; ++neuron) {
    key = std::min(key, (distances[neuron] & ~number_mask) | neuron);
    least = std::min(least, distances[neuron]);
  }
  int winner = key & number_mask;
  while (distances[winner] != least) ++winner;
  return winner;
}

/// `train_ring` for one thread and whole blocks, to the same bits. A step waits for the one before,
/// so the next vector is measured ahead of each pull, and again only where that moved neurons.
void train_ahead(const Ring ring, const float* vectors, int count) {
  using Steps = RingSteps<ring_lanes, vector_k>;
  const int blocks = ring.neurons / ring_lanes;
  alignas(64) std::int32_t distances[most_ahead];
  // By a neuron's offset from the winner, which is at `ring.neurons`.
  float closeness[2 * most_ahead];
  int reach = -1;
  Schedule schedule(ring.format);
  int winner = Steps::nearest(ring, {0, blocks}, vectors).neuron;
  for (int step = 0; step < count; ++step, vectors += vector_k, schedule.decay()) {
    if (reach != schedule.reach()) {
      reach = schedule.reach();
      for (int i = 0; i < 2 * ring.neurons; ++i) {
        closeness[i] = Steps::closeness(Steps::ring_distance(ring, i - ring.neurons), reach);
      }
    }
    const float* next = step + 1 < count ? vectors + vector_k : vectors;
    const auto measure = [&](int block) HWY_ATTR {
#pragma GCC unroll 1
      for (int lane = 0; lane < ring_lanes; ++lane) {
        distances[block * ring_lanes + lane] = Steps::distance_bits(ring, block, lane, next);
      }
    };
    for (int block = 0; block < blocks; ++block) measure(block);
    const Steps::Window window = Steps::window_around(ring, winner, reach);
    for (int i = 0, block = window.first; i < window.count; ++i, block = window.after(block)) {
      const float* near = closeness + ring.neurons + block * ring_lanes - winner;
      float rates[ring_lanes];
#pragma GCC unroll 1
      for (int lane = 0; lane < ring_lanes; ++lane) rates[lane] = schedule.beta() * near[lane];
      Steps::move(ring, block, vectors, rates);
      measure(block);
    }
    winner = first_least(distances, blocks * ring_lanes);
  }
}

template <int Dimensions>
void train_ring(const Ring ring, Blocks blocks, const float* vectors, int count,
                const Agreement& agree) {
  using Steps = RingSteps<ring_lanes, Dimensions>;
  Schedule schedule(ring.format);
  for (int step = 0; step < count; ++step, vectors += ring.dimensions) {
    const Match own = Steps::nearest(ring, blocks, vectors);
    Steps::pull(ring, blocks, vectors, (agree ? agree(step, own) : own).neuron, schedule);
    schedule.decay();
  }
}

class CpuGenomeKernels final : public GenomeKernels {
 public:
  Index encode(std::string_view bases, int k, std::uint16_t* codes) const override {
    return k == vector_k ? encode_kmers<vector_k>(bases, codes)
                         : encode_kmers<composition_k>(bases, codes);
  }

  void sum_rows(const std::int8_t* table, Index stride, std::span<const std::uint16_t> codes,
                std::int64_t* sums) const override {
    std::fill_n(sums, column_group, 0);
    std::fill(sums + column_group, sums + stride, 0);
    for (Index first = 0; first < std::ssize(codes); first += 256) {
      const std::uint16_t* part = codes.data() + first;
      const Index count = std::min<Index>(256, std::ssize(codes) - first);
      if (stride == column_group) {
        sum_columns<column_group>(table, column_group, part, count, sums);
        continue;
      }
      Index column = 0;
      for (; column + 128 <= stride; column += 128) {
        sum_columns<128>(table + column, stride, part, count, sums + column);
      }
      for (; column < stride; column += column_group) {
        sum_columns<column_group>(table + column, stride, part, count, sums + column);
      }
    }
  }

  void train(const Ring& ring, Blocks blocks, const float* vectors, int count,
             const Agreement& agree) const override {
    if (!agree && count > 0 && ring.dimensions == vector_k && ring.neurons % ring_lanes == 0 &&
        ring.neurons <= most_ahead) {
      return train_ahead(ring, vectors, count);
    }
    const auto run = ring.dimensions == vector_k ? train_ring<vector_k> : train_ring<0>;
    run(ring, blocks, vectors, count, agree);
  }

  void search(const Ring& ring, std::span<const std::uint16_t> codes,
              float* distances) const override {
    const Blocks all = {0, (ring.neurons + ring_lanes - 1) / ring_lanes};
    for (const std::uint16_t code : codes) {
      float vector[vector_k];
      paper_vector(code, vector);
      *distances++ = RingSteps<ring_lanes, vector_k>::nearest(ring, all, vector).distance();
    }
  }
};

}  // namespace

const GenomeKernels* offer_kernels() {
  static const CpuGenomeKernels kernels{};
  return &kernels;
}

}  // namespace skerry::genome::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::genome {
HWY_EXPORT(offer_kernels);
const GenomeKernels& GenomeKernels::get() { return *HWY_DYNAMIC_DISPATCH(offer_kernels)(); }
}  // namespace skerry::genome
#endif
