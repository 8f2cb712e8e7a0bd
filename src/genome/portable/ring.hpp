#pragma once

#include "genome/portable/format.hpp"
#include "genome/portable/random.hpp"

// The paper's Algorithm 1. `Lanes` neurons are taken at a time, in loops that compilers turn into
// one vector; the firmware takes one. Without fused multiply-adds, both give the same bits.
namespace skerry::genome {

/// A ring of neurons. Its weights are floats that the format holds exactly.
struct Ring {
  /// In blocks of `Lanes` neurons: [block][dimension][lane].
  float* weights;
  int neurons;
  int dimensions;
  Format format;
};

/// The blocks of a ring that one thread or hart looks after.
struct Blocks {
  int begin;
  int end;
  int step = 1;
};

/// A neuron and its L1 distance. The bits of such floats are in the order of their values.
struct Match {
  int32_t distance_bits = 0x7f800000;
  int32_t neuron = 0;

  float distance() const { return __builtin_bit_cast(float, distance_bits); }
  /// The first neuron wins a tie.
  bool beats(const Match& other) const {
    return distance_bits < other.distance_bits ||
           (distance_bits == other.distance_bits && neuron < other.neuron);
  }
};

/// The paper's start: uniform over the range of the bases' values. Adding 0 clears a zero's sign.
inline float initial_weight(Random& random, Format format) {
  return format.rounding()(4 * random.uniform() - 2) + 0;
}

/// The learning rate, and the ring distance past which the update is cut.
class Schedule {
 public:
  // A weight is at most 4 from a vector. Below this rate, the format rounds the step to zero for
  // every weight of size 1/2 or more, and in fixed point for every weight.
  explicit Schedule(Format format) : least_rate_(power_of_two(-format.precision() - 4)) { cut(); }

  float beta() const { return beta_; }
  int reach() const { return reach_; }
  void decay() {
    beta_ = beta_ * 0.99F > 0.01F ? beta_ * 0.99F : 0.01F;
    cut();
  }

 private:
  void cut() {
    while (reach_ > 0 && beta_ * power_of_two(-reach_) < least_rate_) --reach_;
  }

  float least_rate_;
  /// A float in every format: in 8 bits, 0.99 would round to 1.
  float beta_ = 1;
  int reach_ = 40;
};

/// `Dimensions` is the ring's, or 0 to leave that to run time.
template <int Lanes, int Dimensions>
struct RingSteps {
  /// Lanes past the last neuron must hold weights that are far from any vector.
  [[gnu::always_inline]] static Match nearest(const Ring& ring, Blocks blocks,
                                              const float* vector) {
    Match best;
    int32_t least[Lanes];
    int32_t first[Lanes];
    for (int lane = 0; lane < Lanes; ++lane) {
      least[lane] = best.distance_bits;
      first[lane] = 0;
    }
    for (int block = blocks.begin; block < blocks.end; block += blocks.step) {
#pragma GCC unroll 1
      for (int lane = 0; lane < Lanes; ++lane) {
        const int32_t bits = distance_bits(ring, block, lane, vector);
        first[lane] = bits < least[lane] ? block * Lanes + lane : first[lane];
        least[lane] = lesser(bits, least[lane]);
      }
    }
#pragma GCC unroll 1
    for (int lane = 0; lane < Lanes; ++lane) {
      best.distance_bits = lesser(best.distance_bits, least[lane]);
    }
    best.neuron = ring.neurons;
#pragma GCC unroll 1
    for (int lane = 0; lane < Lanes; ++lane) {
      const int32_t excluded = least[lane] == best.distance_bits ? 0 : 0x40000000;
      best.neuron = lesser(best.neuron, first[lane] | excluded);
    }
    return best;
  }

  /// W -= beta / 2^(ring distance) * (W - vector), rounded to the format.
  [[gnu::always_inline]] static void pull(const Ring& ring, Blocks blocks, const float* vector,
                                          int winner, const Schedule& schedule) {
    const float beta = schedule.beta();
    const int reach = schedule.reach();
    const Window window = window_around(ring, winner, reach);
    for (int i = 0, block = window.first; i < window.count; ++i, block = window.after(block)) {
      if (block < blocks.begin || block >= blocks.end) continue;
      if (blocks.step > 1 && (block - blocks.begin) % blocks.step != 0) continue;
      float rates[Lanes];
#pragma GCC unroll 1
      for (int lane = 0; lane < Lanes; ++lane) {
        const int neuron = block * Lanes + lane;
        const int apart = neuron < ring.neurons ? ring_distance(ring, neuron - winner) : reach + 1;
        rates[lane] = beta * closeness(apart, reach);
      }
      move(ring, block, vector, rates);
    }
  }

  /// The blocks that hold the neurons within reach of a winner.
  struct Window {
    int first;
    int count;
    int ring_blocks;

    int after(int block) const { return block + 1 == ring_blocks ? 0 : block + 1; }
  };

  [[gnu::always_inline]] static Window window_around(const Ring& ring, int winner, int reach) {
    const int neurons = ring.neurons;
    const int all = (neurons + Lanes - 1) / Lanes;
    if (2 * (reach + Lanes) >= neurons) return {0, all, all};
    const int first = unsigned(winner - reach + (winner < reach ? neurons : 0)) / Lanes;
    const int last = unsigned(winner + reach - (winner + reach >= neurons ? neurons : 0)) / Lanes;
    return {first, last - first + 1 + (last < first ? all : 0), all};
  }

  [[gnu::always_inline]] static int ring_distance(const Ring& ring, int offset) {
    return lesser(__builtin_abs(offset), ring.neurons - __builtin_abs(offset));
  }

  /// 1 / 2^(ring distance), or 0 out of reach.
  [[gnu::always_inline]] static float closeness(int distance, int reach) {
    return __builtin_bit_cast(float, distance > reach ? 0 : (127 - distance) << 23);
  }

  [[gnu::always_inline]] static int32_t distance_bits(const Ring& ring, int block, int lane,
                                                      const float* vector) {
    const int dimensions = Dimensions ? Dimensions : ring.dimensions;
    const float* weights = ring.weights + block * dimensions * Lanes;
    float sum = __builtin_fabsf(vector[0] - weights[lane]);
#pragma GCC unroll 8
    for (int i = 1; i < dimensions; ++i) {
      sum += __builtin_fabsf(vector[i] - weights[i * Lanes + lane]);
    }
    return __builtin_bit_cast(int32_t, sum);
  }

  [[gnu::always_inline]] static void move(const Ring& ring, int block, const float* vector,
                                          const float* rates) {
    if (ring.format.precision() <= NarrowRounding::most_precision) {
      move(ring, block, vector, rates, NarrowRounding(ring.format.rounding()));
    } else {
      move(ring, block, vector, rates, ring.format.rounding());
    }
  }

  template <class Round>
  [[gnu::always_inline]] static void move(const Ring& ring, int block, const float* vector,
                                          const float* rates, Round round) {
    const int dimensions = Dimensions ? Dimensions : ring.dimensions;
    float* weights = ring.weights + block * dimensions * Lanes;
    for (int i = 0; i < dimensions; ++i, weights += Lanes) {
      const float target = vector[i];
#pragma GCC unroll 1
      for (int lane = 0; lane < Lanes; ++lane) {
        weights[lane] = round(weights[lane] - rates[lane] * (weights[lane] - target));
      }
    }
  }

 private:
  [[gnu::always_inline]] static int32_t lesser(int32_t a, int32_t b) { return a < b ? a : b; }
};

}  // namespace skerry::genome
