#include <gtest/gtest.h>

#include "genome/simulate.hpp"
#include "on_gpu.hpp"
#include "skerry/error.hpp"
#include "skerry/genome.hpp"

namespace skerry::genome {
namespace {

/// Random weights, since the search does not care where they come from. Real profiles and
/// margins that some reads reach make confidence depend on every one of its tests.
Model make_model(Encoding encoding, const std::string& format, int bytes, Index genomes,
                 Index neurons) {
  static const Model trained = train({{"a", simulate_genome(0, 0, 0, 30000)}});
  Model model = {encoding, format, neurons, {}, {}, {}, std::vector(10, 0.25)};
  for (Index genome = 0; genome < genomes; ++genome) {
    model.labels.push_back(std::to_string(genome));
    model.profiles.insert(model.profiles.end(), trained.profiles.begin(), trained.profiles.end());
  }
  model.weights.resize(genomes * neurons * (encoding == Encoding::bases ? 8 : 2080) * bytes);
  Random random(1, Random::testing, 0);
  // A float then stays within 2.
  const std::uint64_t mask = format == "fixed8" ? 0xff : 0xbf;
  for (std::uint8_t& byte : model.weights) byte = random.next() & mask;
  return model;
}

/// Returns how many calls are confident.
int expect_the_hosts_calls(const Model& model, int reads, Index longest) {
  const std::string genome = simulate_genome(0, 0, 0, 30000);
  Random random(2, Random::testing, 0);
  std::string bases = "unused";
  std::vector<std::size_t> bounds = {bases.size()};
  for (int i = 0; i < reads; ++i) {
    std::string read;
    const auto length = static_cast<Index>(random.below(i % 2 ? longest : 12));
    if (length > 0) draw_read(genome, length, {}, random, read);
    if (i % 5 == 0) read += read.substr(0, 300) + read.substr(0, 300);
    for (int j = 0; j < i % 3 && !read.empty(); ++j) {
      read[random.below(read.size())] = static_cast<char>(random.below(256));
    }
    bounds.push_back((bases += read).size());
  }
  for (int letter = 0; letter < 256; ++letter) {
    bounds.push_back((bases += std::string(9, static_cast<char>(letter))).size());
  }
  bounds.push_back((bases += std::string(1000, 'G')).size());

  std::vector<Call> host(bounds.size() - 1);
  std::vector<Call> device(host.size());
  Classifier{model}(bases, bounds, host);
  Classifier{model, on_gpu()}(bases, bounds, device);
  const auto fields = [](const Call& call) {
    return std::tuple(call.genome, call.confident, call.kmers, call.score, call.margin);
  };
  int confident = 0;
  for (std::size_t i = 0; i < host.size() && !testing::Test::HasFailure(); ++i) {
    EXPECT_EQ(fields(device[i]), fields(host[i])) << model.format << ", read " << i;
    confident += host[i].confident;
  }
  return confident;
}

TEST(GpuGenome, EveryKindOfModelMakesTheHostsCalls) {
  for (const Model& model : {make_model(Encoding::composition, "fixed8", 1, 8, 1),
                             make_model(Encoding::composition, "fixed8", 1, 1, 1),
                             make_model(Encoding::composition, "float32", 4, 3, 2),
                             make_model(Encoding::composition, "e4m3", 1, 70, 1),
                             make_model(Encoding::bases, "float16", 2, 2, 128)}) {
    const int confident = expect_the_hosts_calls(model, 200, 2000);
    EXPECT_GT(confident, 20);
    EXPECT_LT(confident, 100);
  }
}

TEST(GpuGenome, LargeReadsAndBatchesMakeTheHostsCalls) {
  expect_the_hosts_calls(make_model(Encoding::composition, "fixed8", 1, 8, 1), 40, 29000);
  // Their sums are too many for one launch.
  expect_the_hosts_calls(make_model(Encoding::composition, "fixed8", 1, 1000, 1), 17000, 9);
}

TEST(GpuGenome, OneReadIsABatchAndTrainingIsRefused) {
  const Model model = make_model(Encoding::composition, "fixed8", 1, 2, 1);
  Classifier device(model, on_gpu());
  EXPECT_EQ(device("ACGTTGCATGCA").score, Classifier(model)("ACGTTGCATGCA").score);
  EXPECT_EQ(device("").genome, -1);
  EXPECT_THROW(train({{"a", simulate_genome(0, 0, 0, 30000)}}, {}, on_gpu()), InputError);
}

}  // namespace
}  // namespace skerry::genome
