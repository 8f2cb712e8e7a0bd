#include "cluster.hpp"
#include "genome/portable/kmers.hpp"
#include "genome/portable/ring.hpp"
#include "job.hpp"

namespace skerry::firmware {
namespace {

using namespace genome;  // NOLINT(google-build-using-namespace)
using Steps = RingSteps<1, vector_k>;

constexpr int most_genomes = 1024;
constexpr int most_neurons = buffer_words / vector_k;
/// Slices of the sample that are searched at a time.
constexpr int slices_at_once = 128;

float slices[slices_at_once][vector_k];
/// For each hart and slice, the least distance so far.
float nearest[most_harts][slices_at_once];

void read_slice(const char* bases, float* vector) {
  KmerCursor cursor(bases, vector_k, vector_k);
  if (!cursor.advance()) fail("the paper's job takes only A, C, G and T");
  paper_vector(cursor.code(), vector);
}

class Paper {
 public:
  Paper(const Job& job, uint8_t* store)
      : job_(job),
        store_(store),
        format_{static_cast<Format::Kind>(job.format_kind), job.format_bits},
        ring_size_(job.neurons * vector_k) {}

  /// Harts divide the ring's neurons. Each phase moves towards one vector and searches for the
  /// next.
  void train(int genome) {
    const Ring ring = {buffers[0].weights, job_.neurons, vector_k, format_};
    Random random(job_.seed, Random::weights, genome);
    for (int i = 0; i < ring_size_; ++i) ring.weights[i] = initial_weight(random, format_);
    Schedule schedule(format_);
    const int count = static_cast<int>(job_.length(genome) / vector_k);
    Match winner;
    for (int step = 0; step <= count; ++step) {
      if (step < count) read_slice(job_.bases(genome) + step * vector_k, slices[step % 2]);
      Match matches[most_harts];
      cluster::each_hart([&](int hart) {
        // Neurons are dealt in turn, so that harts share the winner's neighbours too.
        const Blocks own = {hart, ring.neurons, cluster::size()};
        if (step > 0) Steps::pull(ring, own, slices[(step - 1) % 2], winner.neuron, schedule);
        if (step < count) matches[hart] = Steps::nearest(ring, own, slices[step % 2]);
      });
      if (step > 0) schedule.decay();
      winner = matches[0];
      for (int hart = 1; hart < cluster::size(); ++hart) {
        if (matches[hart].beats(winner)) winner = matches[hart];
      }
    }
    for (int i = 0; i < ring_size_; ++i) format_.store(ring.weights[i], stored(genome, i));
  }

  /// Adds to each genome's total, in units of 2^-24, its distances from some slices.
  void search(const char* bases, int count, int genomes, int64_t* totals) {
    cluster::each_hart([&](int hart) {
      for (int i = hart; i < count; i += cluster::size())
        read_slice(bases + i * vector_k, slices[i]);
    });
    const int maps_at_once = job_.by_maps ? cluster::size() : 1;
    for (int first = 0; first < genomes; first += maps_at_once) {
      cluster::each_hart([&](int hart) {
        if (!job_.by_maps) {
          scan(first, cluster::share_start(job_.neurons, hart),
               cluster::share_start(job_.neurons, hart + 1), count, hart);
        } else if (first + hart < genomes) {
          scan(first + hart, 0, job_.neurons, count, hart);
          for (int i = 0; i < count; ++i) totals[first + hart] += in_units(nearest[hart][i]);
        }
      });
      for (int i = 0; i < count && !job_.by_maps; ++i) {
        float least = nearest[0][i];
        for (int hart = 1; hart < cluster::size(); ++hart) {
          if (nearest[hart][i] < least) least = nearest[hart][i];
        }
        totals[first] += in_units(least);
      }
    }
  }

  /// FNV-1a of the ring's bytes.
  uint32_t checksum(int genome) const {
    uint32_t hash = 0x811c9dc5;
    for (const uint8_t* byte = stored(genome, 0); byte != stored(genome + 1, 0); ++byte) {
      hash = (hash ^ *byte) * 0x01000193;
    }
    return hash;
  }

 private:
  static int32_t in_units(float distance) { return static_cast<int32_t>(distance * 0x1p24F); }

  uint8_t* stored(int genome, int weight) const {
    return store_ + (genome * ring_size_ + weight) * format_.bytes();
  }

  /// One hart's search of some neurons, through its own part of each of the two buffers.
  void scan(int genome, int begin, int end, int count, int hart) const {
    constexpr int tile_neurons = most_neurons / most_harts;
    const auto fetch = [&](int first, int buffer) {
      const int neurons = end - first < tile_neurons ? end - first : tile_neurons;
      float* weights = buffers[buffer].weights + hart * tile_neurons * vector_k;
      for (int i = 0; i < neurons * vector_k; ++i) {
        weights[i] = format_.load(stored(genome, first * vector_k + i));
      }
      return Ring{weights, neurons, vector_k, format_};
    };
    for (int i = 0; i < count; ++i) nearest[hart][i] = Match().distance();
    Ring tile = fetch(begin, 0);
    for (int first = begin, buffer = 1; first < end; first += tile_neurons, buffer ^= 1) {
      const Ring next = fetch(first + tile_neurons, buffer);
      for (int i = 0; i < count; ++i) {
        const float distance = Steps::nearest(tile, {0, tile.neurons}, slices[i]).distance();
        if (distance < nearest[hart][i]) nearest[hart][i] = distance;
      }
      tile = next;
    }
  }

  const Job& job_;
  uint8_t* store_;
  Format format_;
  int ring_size_;
};

int64_t totals[most_genomes];

}  // namespace

void run_paper(const Job& job, uint8_t* store) {
  const int genomes = job.sequences - 1;
  if (genomes < 1 || genomes > most_genomes) fail("the paper's job takes 1 to 1024 genomes");
  if (job.neurons < 128 || job.neurons > most_neurons) fail("a ring has 128 to 1024 neurons");
  Paper paper(job, store);
  cluster::begin_stage();
  for (int genome = 0; genome < genomes; ++genome) paper.train(genome);
  cluster::end_stage("train");

  cluster::begin_stage();
  const int count = static_cast<int>(job.length(genomes) / vector_k);
  for (int first = 0; first < count; first += slices_at_once) {
    paper.search(job.bases(genomes) + first * vector_k,
                 count - first < slices_at_once ? count - first : slices_at_once, genomes, totals);
  }
  cluster::end_stage("search");
  for (int genome = 0; genome < genomes; ++genome) {
    print_line("ring", int64_t{paper.checksum(genome)}, totals[genome]);
  }
}

}  // namespace skerry::firmware
