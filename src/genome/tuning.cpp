#include "genome/tuning.hpp"

#include <cmath>
#include <numeric>

#include "genome/kernels/genome.hpp"
#include "genome/portable/kmers.hpp"
#include "genome/profile.hpp"
#include "genome/simulate.hpp"

namespace skerry::genome {
namespace {

/// A window is scored by its own genome and the likeliest others, up to this many in all.
constexpr Index most_rivals = 12;
constexpr double first_rate = 0.02;

struct Window {
  Index genome = 0;
  std::vector<std::uint16_t> kmers;
};

/// For each genome, itself and then those whose first neurons are nearest to its own.
std::vector<std::vector<Index>> find_rivals(std::span<const float> weights, Index genomes,
                                            Team& team) {
  const Index stride = std::ssize(weights) / genomes;
  std::vector<std::vector<Index>> rivals(genomes);
  team.for_each(genomes, [&](Index genome, int /*worker*/) {
    std::vector<std::pair<float, Index>> others;
    const float* own = &weights[genome * stride];
    for (Index other = 0; other < genomes; ++other) {
      const float distance =
          std::transform_reduce(own, own + canonical_count, &weights[other * stride], 0.0F,
                                std::plus(), [](float a, float b) { return (a - b) * (a - b); });
      others.emplace_back(other == genome ? -1 : distance, other);
    }
    std::ranges::sort(others);
    others.resize(std::min(genomes, most_rivals));
    for (const auto& other : others) rivals[genome].push_back(other.second);
  });
  return rivals;
}

/// From short and exact to long and noisy, with any mix of errors.
void draw_window(std::string_view genome, Random random, Window& window) {
  const auto length = static_cast<Index>(120 * std::pow(25, random.uniform()));
  const double insertions = 0.1 + 0.6 * random.uniform();
  const bool noisy = random.uniform() < (length < 400 ? 0.2 : 0.75);
  const Errors errors = {.rate = noisy ? 0.18 * random.uniform() : 0,
                         .insertions = insertions,
                         .deletions = (1 - insertions) * random.uniform(),
                         .repeats = 0.7 * random.uniform()};
  std::string read;
  draw_read(genome, length, errors, random, read);
  window.kmers.resize(read.size() + code_padding);
  window.kmers.resize(GenomeKernels::get().encode(read, composition_k, window.kmers.data()));
  const auto& places = canonical_index();
  for (std::uint16_t& kmer : window.kmers) kmer = places[kmer];
}

void descend(const Window& window, const std::vector<Index>& rivals, Index neurons, double rate,
             std::span<float> weights) {
  const auto& kmers = window.kmers;
  // A genome varies along its length, so a long window is worth less than its k-mers suggest.
  const double sharpness = 1 / (1 + static_cast<double>(kmers.size()) / 400);
  std::array<float*, most_rivals> winners{};
  std::array<double, most_rivals> odds{};
  odds.fill(-HUGE_VAL);
  for (std::size_t rival = 0; rival < rivals.size(); ++rival) {
    for (Index neuron = 0; neuron < neurons; ++neuron) {
      float* own = &weights[(rivals[rival] * neurons + neuron) * canonical_count];
      const double score =
          sharpness * std::transform_reduce(kmers.begin(), kmers.end(), 0.0F, std::plus(),
                                            [own](std::uint16_t kmer) { return own[kmer]; });
      if (score <= odds[rival]) continue;
      odds[rival] = score;
      winners[rival] = own;
    }
  }
  const double best = std::ranges::max(odds);
  for (double& value : odds) value = std::exp(value - best);
  const double total = std::reduce(odds.begin(), odds.end());
  for (std::size_t rival = 0; rival < rivals.size(); ++rival) {
    const double surprise = (rival == 0) - odds[rival] / total;
    if (std::abs(surprise) < 0.005) continue;
    const auto step = static_cast<float>(rate * sharpness * surprise);
    for (const std::uint16_t kmer : kmers) winners[rival][kmer] += step;
  }
}

}  // namespace

void tune(const std::vector<Reference>& references, std::span<float> weights, std::uint64_t seed,
          Team& team, const Execution& execution) {
  const Index genomes = std::ssize(references);
  if (genomes == 1) return;
  const Index neurons = std::ssize(weights) / genomes / canonical_count;
  const auto rivals = find_rivals(weights, genomes, team);
  const Index steps = genomes * std::clamp<Index>(1000000 / genomes, 1000, 40000);
  std::vector<Window> windows(512);
  for (Index first = 0; first < steps; first += std::ssize(windows)) {
    const double done = static_cast<double>(first) / static_cast<double>(steps);
    execution.progress("tuning", done);
    team.for_each(std::ssize(windows), [&](Index index, int /*worker*/) {
      Window& window = windows[index];
      window.genome = (first + index) % genomes;
      draw_window(references[window.genome].bases,
                  {seed, Random::tuning, static_cast<std::uint64_t>(first + index)}, window);
    });
    for (const Window& window : windows) {
      descend(window, rivals[window.genome], neurons, first_rate * (1 - done), weights);
    }
  }
}

}  // namespace skerry::genome
