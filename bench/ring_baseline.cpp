// Times the library's rings against a scalar float32 build of the paper's Algorithm 1, and prints
// the seconds for 20,000 vectors as JSON.
#include <fmt/format.h>

#include <cmath>

#include "genome/model.hpp"
#include "genome/portable/kmers.hpp"
#include "genome/rings.hpp"
#include "genome/simulate.hpp"
#include "timing.hpp"

namespace skerry::genome {
namespace {

using Neuron = std::array<float, vector_k>;

std::pair<float, int> nearest(const std::vector<Neuron>& ring, const Neuron& vector) {
  std::pair<float, int> best = {HUGE_VALF, 0};
  for (int j = 0; j < std::ssize(ring); ++j) {
    float distance = 0;
    for (int i = 0; i < vector_k; ++i) distance += std::abs(vector[i] - ring[j][i]);
    if (distance < best.first) best = {distance, j};
  }
  return best;
}

/// It updates only the 19 neurons on either side of the winner, as the paper does in float32.
std::vector<Neuron> train_scalar(const std::vector<std::uint16_t>& codes, int neurons) {
  constexpr int reach = 19;
  std::vector<Neuron> ring(neurons);
  Random random(0, Random::weights, 0);
  for (Neuron& neuron : ring) {
    for (float& weight : neuron) weight = 4 * random.uniform() - 2;
  }
  float beta = 1;
  for (const std::uint16_t code : codes) {
    Neuron vector;
    paper_vector(code, vector.data());
    const int winner = nearest(ring, vector).second;
    for (int offset = -reach; offset <= reach; ++offset) {
      const float rate = beta * power_of_two(-std::abs(offset));
      Neuron& neuron = ring[(winner + offset) & (neurons - 1)];
      for (int i = 0; i < vector_k; ++i) neuron[i] -= rate * (neuron[i] - vector[i]);
    }
    beta = std::max(beta * 0.99F, 0.01F);
  }
  return ring;
}

void compare(int neurons, const std::string& format) {
  Random random(0, Random::windows, 0);
  const auto codes = draw_slices(simulate_genome(0, 0, 0, 100000), 20000, random);
  std::vector<Neuron> scalar;
  const double scalar_train = best_time(5, [&] { scalar = train_scalar(codes, neurons); });
  double scalar_total = 0;
  const double scalar_search = best_time(5, [&] {
    for (const std::uint16_t code : codes) {
      Neuron vector;
      paper_vector(code, vector.data());
      scalar_total += nearest(scalar, vector).first;
    }
  });
  Team alone;
  std::optional<OwnedRing> ring;
  const double train = best_time(5, [&] {
    ring = train_paper_ring(codes, neurons, parse_format(format), {0, Random::weights, 0}, alone);
  });
  const double search = best_time(5, [&] { ring->search(codes); });
  fmt::print(R"({{"train": [{}, {}], "search": [{}, {}], "scalar_total": {}}})", scalar_train,
             train, scalar_search, search, scalar_total);
}

}  // namespace
}  // namespace skerry::genome

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 3) return 2;
  skerry::genome::compare(std::stoi(argv[1]), argv[2]);
}
