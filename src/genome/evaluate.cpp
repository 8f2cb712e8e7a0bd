#include "genome/evaluate.hpp"

#include <fmt/format.h>

#include <numeric>

#include "genome/model.hpp"
#include "genome/rings.hpp"
#include "genome/simulate.hpp"
#include "genome/train.hpp"
#include "skerry/error.hpp"

namespace skerry::genome {
namespace {

constexpr const char* formats[] = {"float32", "float16", "bfloat16", "e5m2",   "e4m3",
                                   "fixed8",  "fixed16", "fixed24",  "fixed32"};
constexpr Index paper_sizes[] = {128, 256, 512, 1024};

struct LabelledRead {
  Index genome;
  std::string bases;
};

std::vector<LabelledRead> draw_tests(const std::vector<Reference>& references,
                                     const TestReads& tests, std::uint64_t seed) {
  if (tests.length < 8 || tests.length > 100000) {
    throw InputError(fmt::format("--read-length must be from 8 to 100000, not {}", tests.length));
  }
  if (!(tests.error_rate >= 0 && tests.error_rate <= 0.5)) {
    throw InputError(fmt::format("--error-rate must be from 0 to 0.5, not {}", tests.error_rate));
  }
  std::vector<LabelledRead> reads;
  for (const Reference& test : tests.genomes) {
    const auto trained = std::ranges::find(references, test.label, &Reference::label);
    if (trained == references.end()) {
      throw InputError(
          fmt::format("the test label '{}' is not among the training labels", test.label));
    }
    Random random(seed, Random::testing, reads.size());
    for (int i = 0; i < 500; ++i) {
      reads.push_back({trained - references.begin(), {}});
      draw_read(test.bases, tests.length, {.rate = tests.error_rate}, random, reads.back().bases);
    }
  }
  return reads;
}

Trial test_model(const Model& model, const std::vector<LabelledRead>& reads,
                 const Execution& execution) {
  Classifier classify(model, execution);
  const auto wrong = std::ranges::count_if(
      reads, [&](const LabelledRead& read) { return classify(read.bases).genome != read.genome; });
  return {model.encoding, model.format, model.neurons,
          std::ssize(model.weights) / std::ssize(model.labels),
          static_cast<double>(wrong) / static_cast<double>(reads.size())};
}

double paper_error(const std::vector<std::string>& sequences, Index neurons, Format format,
                   std::uint64_t seed) {
  constexpr Index samples_each = 10;
  const Index genomes = std::ssize(sequences);
  Team alone;
  std::vector<OwnedRing> rings;
  for (Index genome = 0; genome < genomes; ++genome) {
    Random random(seed, Random::windows, genome);
    rings.push_back(train_paper_ring(draw_slices(sequences[genome], 20000, random), neurons, format,
                                     Random(seed, Random::weights, genome), alone));
  }
  Index wrong = 0;
  for (Index sample = 0; sample < samples_each * genomes; ++sample) {
    Random random(seed, Random::testing, sample);
    const auto codes = draw_slices(sequences[sample % genomes], 1000, random);
    std::vector<double> scores;
    for (const OwnedRing& ring : rings) {
      const std::vector<float> distances = ring.search(codes);
      scores.push_back(std::accumulate(distances.begin(), distances.end(), 0.0));
    }
    wrong += std::ranges::min_element(scores) - scores.begin() != sample % genomes;
  }
  return static_cast<double>(wrong) / static_cast<double>(samples_each * genomes);
}

}  // namespace

std::vector<Trial> sweep(const std::vector<Reference>& references, const TestReads& tests,
                         std::uint64_t seed, const Execution& execution) {
  const auto reads = draw_tests(references, tests, seed);
  std::vector<Trial> trials;
  for (const Index neurons : {1, 2, 4}) {
    // These are trained in float32 whatever the format, so one training serves them all.
    const Model wide = train_uncalibrated(
        references, {.neurons = neurons, .format = "float32", .seed = seed}, execution);
    for (const char* format : formats) {
      Model model = wide;
      model.format = format;
      model.weights.clear();
      for (Index genome = 0; genome < std::ssize(references); ++genome) {
        std::ranges::copy(pack(unpack(wide, genome), parse_format(format)),
                          std::back_inserter(model.weights));
      }
      trials.push_back(test_model(model, reads, execution));
    }
  }
  for (const Index neurons : paper_sizes) {
    for (const char* format : formats) {
      const TrainOptions options = {
          .encoding = Encoding::bases, .neurons = neurons, .format = format, .seed = seed};
      trials.push_back(
          test_model(train_uncalibrated(references, options, execution), reads, execution));
    }
  }
  return trials;
}

std::vector<Trial> repeat_paper(std::uint64_t seed, const Execution& execution) {
  std::vector<std::string> sequences(10, std::string(100, 'N'));
  Random random(seed, Random::simulation, 0);
  for (std::string& sequence : sequences) {
    for (char& base : sequence) base = "ACGT"[random.below(4)];
  }
  std::vector<Trial> trials;
  for (const Index neurons : paper_sizes) {
    for (const char* format : formats) {
      const Index bytes = neurons * dimensions_of(Encoding::bases) * parse_format(format).bytes();
      trials.push_back({Encoding::bases, format, neurons, bytes, 0});
    }
  }
  Team(execution.threads).for_each(std::ssize(trials), [&](Index index, int worker) {
    if (worker == 0) {
      execution.progress("the paper's table",
                         static_cast<double>(index) / static_cast<double>(trials.size()));
    }
    Trial& trial = trials[index];
    trial.error = paper_error(sequences, trial.neurons, parse_format(trial.format), seed);
  });
  return trials;
}

}  // namespace skerry::genome
