#include "genome/train.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/gpu.hpp"
#include "genome/model.hpp"
#include "genome/portable/calling.hpp"
#include "genome/profile.hpp"
#include "genome/rings.hpp"
#include "genome/simulate.hpp"
#include "genome/tuning.hpp"
#include "skerry/error.hpp"

namespace skerry::genome {
namespace {

/// Below this, a profile is mostly counting noise.
constexpr Index least_genome = 20000;
constexpr Index paper_vectors = 20000;
/// The share of training reads, of any length, that the margins let be called wrongly.
constexpr double wrong_calls = 0.003;

void check_reference(const Reference& reference) {
  Index clear = 0;
  for (KmerCursor cursor(reference.bases.data(), reference.bases.size(), vector_k);
       cursor.advance();) {
    ++clear;
  }
  if (clear < least_genome || 4 * clear < std::ssize(reference.bases)) {
    throw InputError(fmt::format(
        "'{}' has {} clear bases (runs of A, C, G and T) in {} letters; a genome needs {}, and a "
        "quarter of its length",
        reference.label, clear, reference.bases.size(), least_genome));
  }
}

/// Algorithm 1 on windows' 6-mer frequencies, and then each neuron's log-likelihoods.
std::vector<float> train_composition_ring(std::string_view genome, const Spectrum& profile,
                                          Index neurons, Random random, Team& team) {
  const auto& places = canonical_index();
  const auto as_vector = [&](const Spectrum& counts, double total, float* vector) {
    for (int code = 0; code < kmer_count; ++code) {
      vector[places[code]] = static_cast<float>(counts[code] / total);
    }
  };
  std::vector<float> start(neurons * canonical_count);
  for (Index neuron = 0; neuron < neurons; ++neuron) {
    as_vector(profile, 1, &start[neuron * canonical_count]);
  }
  const Index count = 300 + 100 * neurons;
  std::vector<float> vectors(count * canonical_count);
  std::string window;
  for (Index i = 0; i < count;) {
    Spectrum counts(kmer_count);
    draw_read(genome, 4000, {}, random, window);
    const auto kmers = static_cast<double>(add_kmers(window, counts));
    if (kmers > 0) as_vector(counts, kmers, &vectors[i++ * canonical_count]);
  }
  OwnedRing ring(start, canonical_count, {Format::float32, 32});
  ring.train(vectors, team);

  std::vector<float> weights = ring.weights();
  for (Index neuron = 0; neuron < neurons; ++neuron) {
    float* own = &weights[neuron * canonical_count];
    // A neuron remembers only its last few hundred windows; the whole genome steadies it.
    Spectrum mixed(kmer_count);
    for (int code = 0; code < kmer_count; ++code) {
      mixed[code] = (own[places[code]] + profile[code]) / 2;
    }
    as_vector(log_likelihoods(mixed), 1, own);
  }
  return weights;
}

/// Brings weights into the range of every format. What all genomes share decides no call.
void centre(std::vector<float>& weights) {
  std::vector<double> means(canonical_count);
  const auto share = static_cast<double>(canonical_count) / static_cast<double>(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) means[i % canonical_count] += share * weights[i];
  for (std::size_t i = 0; i < weights.size(); ++i) {
    weights[i] = static_cast<float>(std::clamp(weights[i] - means[i % canonical_count], -3.5, 3.5));
  }
}

/// Sets each margin so that few simulated reads of that length, exact or noisy, are called wrongly.
void calibrate(Model& model, const std::vector<Reference>& references, std::uint64_t seed,
               const Execution& execution) {
  Team team(execution.threads);
  std::vector<Classifier> classifiers(team.size(), Classifier(model, execution));
  double margin = 0;
  for (int level = 0; level < margin_count; ++level) {
    execution.progress("calibrating", static_cast<double>(level) / margin_count);
    // A little over the level, so that deletions leave the shortest reads long enough to call.
    const Index length = (least_kmers << level) + 2 * vector_k;
    std::vector<double> wrong(std::clamp<Index>(8000000 / length, 1000, 8000));
    for (const double error_rate : {0.0, 0.1}) {
      team.for_each(std::ssize(wrong), [&](Index index, int worker) {
        Random random(seed, Random::calibration, index * margin_count + level);
        const Index genome = index % std::ssize(references);
        std::string read;
        draw_read(references[genome].bases, length, {.rate = error_rate}, random, read);
        const Call call = classifiers[worker](read);
        wrong[index] = call.confident && call.genome != genome ? call.margin : 0;
      });
      std::ranges::sort(wrong, std::greater());
      margin =
          std::max(margin, wrong[std::lround(wrong_calls * static_cast<double>(wrong.size()))]);
    }
    model.margins[level] = margin;
  }
}

}  // namespace

Model train_uncalibrated(const std::vector<Reference>& references, const TrainOptions& options,
                         const Execution& execution) {
  require_cpu(execution, "genome train");
  const Format format = parse_format(options.format);
  const Index genomes = std::ssize(references);
  Model model = {.encoding = options.encoding,
                 .format = options.format,
                 .neurons = neuron_count(options.encoding, options.neurons),
                 .labels = {},
                 .weights = {},
                 .profiles = std::vector<std::uint8_t>(genomes * canonical_count),
                 .margins = std::vector<double>(margin_count)};
  for (const Reference& reference : references) model.labels.push_back(reference.label);
  check_labels(model.labels);

  const Index ring_size = model.neurons * dimensions_of(model.encoding);
  std::vector<float> weights(genomes * ring_size);
  Team team(execution.threads);
  Team alone;
  const bool by_maps = options.split == Split::maps;
  (by_maps ? team : alone).for_each(genomes, [&](Index genome, int worker) {
    if (worker == 0) {
      execution.progress("training", static_cast<double>(genome) / static_cast<double>(genomes));
    }
    check_reference(references[genome]);
    const std::string& bases = references[genome].bases;
    Spectrum counts(kmer_count);
    add_kmers(bases, counts);
    std::ranges::copy(pack_profile(counts), &model.profiles[genome * canonical_count]);
    Team own;
    Team& sharers = by_maps ? own : team;
    Random random(options.seed, Random::windows, genome);
    std::ranges::copy(
        model.encoding == Encoding::composition
            ? train_composition_ring(bases, profile_of(model, genome), model.neurons, random,
                                     sharers)
            : train_paper_ring(draw_slices(bases, paper_vectors, random), model.neurons, format,
                               Random(options.seed, Random::weights, genome), sharers)
                  .weights(),
        &weights[genome * ring_size]);
  });
  if (model.encoding == Encoding::composition) {
    centre(weights);
    tune(references, weights, options.seed, team, execution);
    centre(weights);
  }
  model.weights = pack(weights, format);
  return model;
}

Model train(const std::vector<Reference>& references, const TrainOptions& options,
            const Execution& execution) {
  Model model = train_uncalibrated(references, options, execution);
  calibrate(model, references, options.seed, execution);
  return model;
}

}  // namespace skerry::genome
