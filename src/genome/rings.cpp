#include "genome/rings.hpp"

#include <cstring>

#include "genome/kernels/genome.hpp"
#include "genome/portable/kmers.hpp"

namespace skerry::genome {
namespace {

/// Where the threads that share a ring exchange their matches, once for each vector.
class Meeting {
 public:
  explicit Meeting(int members) : seats_(members) {}

  Match agree(int member, int step, Match own) {
    // Nobody can be two steps ahead of another, so two matches a seat are enough.
    seats_[member].matches[step % 2] = own;
    seats_[member].step.store(step, std::memory_order_release);
    for (const Seat& seat : seats_) {
      for (int polls = 0; seat.step.load(std::memory_order_acquire) < step; ++polls) {
        if (polls > 2000) std::this_thread::yield();
      }
      if (seat.matches[step % 2].beats(own)) own = seat.matches[step % 2];
    }
    return own;
  }

 private:
  struct alignas(64) Seat {
    std::atomic<int> step = -1;
    Match matches[2];
  };
  std::vector<Seat> seats_;
};

}  // namespace

OwnedRing::OwnedRing(std::span<const float> weights, Index dimensions, Format format)
    : storage_(round_up(std::ssize(weights), dimensions * ring_lanes)),
      ring_{storage_.data(), static_cast<int>(std::ssize(weights) / dimensions),
            static_cast<int>(dimensions), format} {
  constexpr float far_away = 0x1p60F;
  std::fill_n(storage_.data(), storage_.size(), far_away);
  for (Index neuron = 0; neuron < ring_.neurons; ++neuron) {
    for (Index i = 0; i < dimensions; ++i) {
      storage_[place(neuron, i)] = weights[neuron * dimensions + i];
    }
  }
}

Index OwnedRing::place(Index neuron, Index dimension) const {
  return (neuron / ring_lanes * ring_.dimensions + dimension) * ring_lanes + neuron % ring_lanes;
}

void OwnedRing::train(std::span<const float> vectors, Team& team) {
  const int count = static_cast<int>(vectors.size() / ring_.dimensions);
  const int blocks = static_cast<int>(ceil_div(ring_.neurons, ring_lanes));
  const int members = std::min(team.size(), blocks);
  Meeting meeting(members);
  team.for_each(members, [&](Index index, int /*worker*/) {
    const int member = static_cast<int>(index);
    Agreement agree;
    if (members > 1) agree = [&](int step, Match own) { return meeting.agree(member, step, own); };
    const Blocks share = {blocks * member / members, blocks * (member + 1) / members};
    GenomeKernels::get().train(ring_, share, vectors.data(), count, agree);
  });
}

std::vector<float> OwnedRing::search(std::span<const std::uint16_t> codes) const {
  std::vector<float> distances(codes.size());
  GenomeKernels::get().search(ring_, codes, distances.data());
  return distances;
}

std::vector<float> OwnedRing::weights() const {
  std::vector<float> weights;
  for (Index neuron = 0; neuron < ring_.neurons; ++neuron) {
    for (Index i = 0; i < ring_.dimensions; ++i) weights.push_back(storage_[place(neuron, i)]);
  }
  return weights;
}

OwnedRing train_paper_ring(std::span<const std::uint16_t> codes, Index neurons, Format format,
                           Random random, Team& team) {
  std::vector<float> weights(neurons * vector_k);
  for (float& weight : weights) weight = initial_weight(random, format);
  // Copying four bases' values at a time is several times faster than working them out.
  float halves[256][vector_k];
  for (int code = 0; code < 256; ++code) paper_vector(code << 8, halves[code]);
  std::vector<float> vectors(codes.size() * vector_k);
  for (Index i = 0; i < std::ssize(codes); ++i) {
    std::memcpy(&vectors[i * vector_k], halves[codes[i] >> 8], 4 * sizeof(float));
    std::memcpy(&vectors[i * vector_k + 4], halves[codes[i] & 255], 4 * sizeof(float));
  }
  OwnedRing ring(weights, vector_k, format);
  ring.train(vectors, team);
  return ring;
}

}  // namespace skerry::genome
