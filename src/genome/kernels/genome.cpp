#include "genome/kernels/genome.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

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

/// Sixteen bits hold the sum of this many rows.
constexpr Index most_rows = 256;

/// Adds up `Columns` columns of at most `most_rows` rows.
template <int Columns>
HWY_INLINE void sum_columns(const std::int8_t* table, Index stride, const std::uint16_t* codes,
                            Index count, std::int16_t* sums) {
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
  const auto add = [&](int chain, Index code) HWY_ATTR {
    const std::int8_t* row = table + code * stride;
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
      totals[chain][v] += hn::PromoteTo(tag, hn::LoadU(narrow, row + v * lanes));
    }
  };
  Index i = 0;
  for (; i + 8 <= count; i += 8) {
#pragma GCC unroll 8
    for (int j = 0; j < 8; ++j) add(j % chains, codes[i + j]);
  }
  for (; i < count; ++i) add(0, codes[i]);
  for (int v = 0; v < vectors; ++v) {
    for (int chain = 1; chain < chains; ++chain) totals[0][v] += totals[chain][v];
    hn::StoreU(totals[0][v], tag, sums + v * lanes);
  }
}

template <int Columns>
HWY_INLINE void add_columns(const std::int8_t* table, Index stride, const std::uint16_t* codes,
                            Index count, std::int64_t* sums) {
  std::int16_t partial[Columns];
  sum_columns<Columns>(table, stride, codes, count, partial);
  for (int column = 0; column < Columns; ++column) sums[column] += partial[column];
}

/// `TableView::hold_contest` on one group of columns, with a score and a signature for each genome.
/// A score's key has the genome's number below it, so that one maximum finds both.
HWY_INLINE Contest hold_small_contest(const std::int16_t* sums, int genomes) {
  constexpr int places = column_group / 2;
  std::int32_t pairs[places];
  std::memcpy(pairs, sums, sizeof pairs);
  std::int32_t keys[places];
  std::int32_t first = INT32_MIN;
#pragma GCC unroll 1
  for (int i = 0; i < places; ++i) {
    const std::int32_t key = pairs[i] << 16 | (places - i);
    keys[i] = i < genomes ? key : INT32_MIN;
    first = std::max(first, keys[i]);
  }
  std::int32_t second = INT32_MIN;
#pragma GCC unroll 1
  for (const std::int32_t key : keys)
    second = std::max(second, key ^ ((key ^ INT32_MIN) & -(key == first)));
  const int leader = places - (first & 0xffff);
  return {.score = first >> 16,
          .runner_up = genomes > 1 ? second >> 16 : Contest::nobody,
          .signature = sums[2 * leader + 1],
          .genome = leader};
}

using Floats = hn::CappedTag<float, ring_lanes>;
using PaperSteps = RingSteps<ring_lanes, vector_k>;

/// Lowers each distance to that of the nearest of up to `search_tile` blocks' neurons. A base has
/// four values, so its gaps from the weights are worked out once. They add up in the usual order.
constexpr int search_tile = 8;
void search_blocks(const Ring& ring, Blocks blocks, std::span<const std::uint16_t> codes,
                   float* distances) {
  alignas(64) float gaps[vector_k][4][search_tile * ring_lanes];
  const int neurons = (blocks.end - blocks.begin) * ring_lanes;
  for (int digit = 0; digit < 4; ++digit) {
    float vector[vector_k];
    paper_vector(digit * 0x5555, vector);
    for (int i = 0; i < vector_k; ++i) {
      for (int neuron = 0; neuron < neurons; ++neuron) {
        const int row = (blocks.begin + neuron / ring_lanes) * vector_k + i;
        const float weight = ring.weights[row * ring_lanes + neuron % ring_lanes];
        gaps[i][digit][neuron] = std::abs(vector[i] - weight);
      }
    }
  }
  const Floats tag;
  for (const std::uint16_t code : codes) {
    auto least = hn::Set(tag, *distances);
#pragma GCC unroll 2
    for (int neuron = 0; neuron < neurons; neuron += hn::MaxLanes(tag)) {
      auto sum = hn::Load(tag, gaps[0][code >> 14] + neuron);
#pragma GCC unroll 8
      for (int i = 1; i < vector_k; ++i) {
        sum += hn::Load(tag, gaps[i][(code >> (14 - 2 * i)) & 3] + neuron);
      }
      least = hn::Min(least, sum);
    }
    *distances++ = hn::GetLane(hn::MinOfLanes(tag, least));
  }
}

/// A ring's weights, which lie within 2 of 0, as 16-bit integers. They find the winner in a third
/// of the work, and leave only near ties to the exact search.
class Sketch {
 public:
  static constexpr int most_neurons = 1024;

  HWY_INLINE explicit Sketch(const Ring& ring) : ring_(ring), blocks_(ring.neurons / ring_lanes) {
    for (int block = 0; block < blocks_; ++block) copy(block);
  }

  /// After the block's weights have moved.
  HWY_INLINE void copy(int block) {
    const float* weights = ring_.weights + block * vector_k * ring_lanes;
#pragma GCC unroll 1
    for (int lane = 0; lane < ring_lanes; ++lane) {
      std::int16_t sum = 0;
#pragma GCC unroll 8
      for (int i = 0; i < vector_k; ++i) {
        sum += rows_[block][i][lane] = in_steps(weights[i * ring_lanes + lane]);
      }
      rows_[block][vector_k][lane] = static_cast<std::int16_t>(-(sum >> 1));
    }
  }

  HWY_INLINE int winner(const float* vector) const {
    const hn::CappedTag<std::int16_t, ring_lanes> tag;
    constexpr int lanes = hn::MaxLanes(tag);
    std::int16_t steps[vector_k];
    for (int i = 0; i < vector_k; ++i) steps[i] = in_steps(vector[i]);
    // Half of |v - w| is max(v, w) - w / 2, but for a term that all neurons share.
    alignas(64) std::int16_t scores[most_neurons];
    auto least = hn::Set(tag, INT16_MAX);
    for (int block = 0; block < blocks_; ++block) {
      for (int lane = 0; lane < ring_lanes; lane += lanes) {
        auto score = hn::Load(tag, rows_[block][vector_k] + lane);
#pragma GCC unroll 8
        for (int i = 0; i < vector_k; ++i) {
          score += hn::Max(hn::Set(tag, steps[i]), hn::Load(tag, rows_[block][i] + lane));
        }
        hn::Store(score, tag, scores + block * ring_lanes + lane);
        least = hn::Min(least, score);
      }
    }
    const auto bar = hn::MinOfLanes(tag, least) + hn::Set(tag, slack);
    auto first = hn::Set(tag, INT16_MAX);
    auto last = hn::Zero(tag);
    auto numbers = hn::Iota(tag, 0);
    for (int neuron = 0; neuron < ring_.neurons; neuron += lanes, numbers += hn::Set(tag, lanes)) {
      const auto is_near = hn::Lt(hn::Load(tag, scores + neuron), bar);
      first = hn::Min(first, hn::IfThenElse(is_near, numbers, first));
      last = hn::Max(last, hn::IfThenElseZero(is_near, numbers));
    }
    const int lowest = hn::GetLane(hn::MinOfLanes(tag, first));
    const int highest = hn::GetLane(hn::MaxOfLanes(tag, last));
    if (lowest == highest) [[likely]]
      return lowest;
    Match best;
    for (int neuron = lowest / lanes * lanes; neuron <= highest; neuron += lanes) {
      if (hn::AllFalse(tag, hn::Lt(hn::Load(tag, scores + neuron), bar))) continue;
      const int block = neuron / ring_lanes;
      const Match match = PaperSteps::nearest(ring_, {block, block + 1}, vector);
      if (match.beats(best)) best = match;
    }
    return best.neuron;
  }

 private:
  /// A score is off by under half a step a weight and half a step more, so two by under 9.
  static constexpr std::int16_t slack = 10;
  static HWY_INLINE std::int16_t in_steps(float value) {
    return static_cast<std::int16_t>(static_cast<int>(1024 * value));
  }

  const Ring& ring_;
  int blocks_;
  /// A block's last row is minus half the sum of the others.
  alignas(64) std::int16_t rows_[most_neurons / ring_lanes][vector_k + 1][ring_lanes];
};

/// `train_ring` for the paper's vectors, one thread and whole blocks, to the same bits.
template <class Round>
void train_by_sketch(const Ring ring, const float* vectors, int count, Round round) {
  using Steps = PaperSteps;
  Sketch sketch(ring);
  // By a neuron's offset from the winner, which is at `ring.neurons`.
  float closeness[2 * Sketch::most_neurons];
  int reach = -1;
  Schedule schedule(ring.format);
  for (int step = 0; step < count; ++step, vectors += vector_k, schedule.decay()) {
    if (reach != schedule.reach()) {
      reach = schedule.reach();
      for (int i = 0; i < 2 * ring.neurons; ++i) {
        closeness[i] = Steps::closeness(Steps::ring_distance(ring, i - ring.neurons), reach);
      }
    }
    const int winner = sketch.winner(vectors);
    const Steps::Window window = Steps::window_around(ring, winner, reach);
    for (int i = 0, block = window.first; i < window.count; ++i, block = window.after(block)) {
      const float* near = closeness + ring.neurons + block * ring_lanes - winner;
      float rates[ring_lanes];
#pragma GCC unroll 1
      for (int lane = 0; lane < ring_lanes; ++lane) rates[lane] = schedule.beta() * near[lane];
      Steps::move(ring, block, vectors, rates, round);
      sketch.copy(block);
    }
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
    for (Index first = 0; first < std::ssize(codes); first += most_rows) {
      const std::uint16_t* part = codes.data() + first;
      const Index count = std::min(most_rows, std::ssize(codes) - first);
      if (stride == column_group) {
        add_columns<column_group>(table, column_group, part, count, sums);
        continue;
      }
      Index column = 0;
      for (; column + 128 <= stride; column += 128) {
        add_columns<128>(table + column, stride, part, count, sums + column);
      }
      for (; column < stride; column += column_group) {
        add_columns<column_group>(table + column, stride, part, count, sums + column);
      }
    }
  }

  void classify(const TableView& table, std::string_view bases, std::span<const std::size_t> bounds,
                std::uint16_t* codes, std::int64_t* sums, Call* calls) const override {
    const TableShape shape = table.shape;
    const bool is_small = table.stride == column_group && shape.columns_per_genome() == 2;
    const auto code_at = [=](std::uint32_t position) { return middle(codes[position], shape.k); };
    for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
      const Index kmers =
          encode({bases.data() + bounds[i], bounds[i + 1] - bounds[i]}, shape.k, codes);
      if (is_small && kmers <= most_rows) {
        std::int16_t narrow[column_group];
        sum_columns<column_group>(table.rows, column_group, codes, kmers, narrow);
        calls[i] = table.call(hold_small_contest(narrow, shape.genomes), kmers, code_at);
      } else {
        sum_rows(table.rows, table.stride, std::span(codes, kmers), sums);
        calls[i] = table.call(sums, kmers, code_at);
      }
    }
  }

  void train(const Ring& ring, Blocks blocks, const float* vectors, int count,
             const Agreement& agree) const override {
    if (!agree && ring.dimensions == vector_k && ring.neurons % ring_lanes == 0 &&
        ring.neurons <= Sketch::most_neurons) {
      const Rounding round = ring.format.rounding();
      return ring.format.precision() <= NarrowRounding::most_precision
                 ? train_by_sketch(ring, vectors, count, NarrowRounding(round))
                 : train_by_sketch(ring, vectors, count, round);
    }
    const auto run = ring.dimensions == vector_k ? train_ring<vector_k> : train_ring<0>;
    run(ring, blocks, vectors, count, agree);
  }

  void search(const Ring& ring, std::span<const std::uint16_t> codes,
              float* distances) const override {
    const int blocks = (ring.neurons + ring_lanes - 1) / ring_lanes;
    std::fill_n(distances, codes.size(), HUGE_VALF);
    for (int first = 0; first < blocks; first += search_tile) {
      search_blocks(ring, {first, std::min(first + search_tile, blocks)}, codes, distances);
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
