#include "skerry/genome.hpp"

#include <cmath>

#include "every_instruction_set.hpp"
#include "genome/kernels/genome.hpp"
#include "genome/model.hpp"
#include "genome/portable/kmers.hpp"
#include "genome/rings.hpp"
#include "genome/simulate.hpp"

namespace skerry::genome {
namespace {

SKERRY_TEST_SUITE(GenomeSteps);

/// Rounds through the storage types, which share no code with the rings' rounding.
float rounded(float value, const std::string& format) {
  if (format == "float32") return value;
  if (format == "float16") return static_cast<float>(Float16(value));
  if (format == "bfloat16") return static_cast<float>(BFloat16(value));
  if (format == "e5m2") return static_cast<float>(Float8E5M2(value));
  if (format == "e4m3") return static_cast<float>(Float8E4M3(value));
  const int places = std::stoi(format.substr(5)) - 3;
  return std::ldexp(std::nearbyint(std::ldexp(value, places)), -places);
}

std::vector<float> distances_from(const float* vector, const std::vector<float>& weights) {
  std::vector<float> distances(weights.size() / 8);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    distances[i / 8] += std::abs(vector[i % 8] - weights[i]);
  }
  return distances;
}

/// Algorithm 1, line by line. Only floats have the cut: in fixed point it must change nothing.
void train_by_the_book(std::vector<float>& weights, const std::vector<float>& vectors,
                       const std::string& format) {
  const int neurons = static_cast<int>(weights.size() / 8);
  const float least_rate =
      format.starts_with("fixed") ? 0 : std::ldexp(1.0F, -parse_format(format).precision() - 4);
  float beta = 1;
  for (std::size_t first = 0; first < vectors.size(); first += 8) {
    const std::vector<float> distances = distances_from(&vectors[first], weights);
    const auto winner = static_cast<int>(std::ranges::min_element(distances) - distances.begin());
    for (int i = 0; i < 8 * neurons; ++i) {
      const int gap = std::abs(i / 8 - winner);
      const float rate = std::ldexp(beta, -std::min(gap, neurons - gap));
      // Volatile, so that the product is not fused with the subtraction.
      const volatile float step = rate * (weights[i] - vectors[first + i % 8]);
      if (gap == 0 || rate >= least_rate) weights[i] = rounded(weights[i] - step, format);
    }
    beta = std::max(beta * 0.99F, 0.01F);
  }
}

TEST_P(GenomeSteps, RingsFollowAlgorithmOneToTheBit) {
  Random random(1, Random::testing, 0);
  std::vector<float> vectors(8 * 600);
  for (std::size_t i = 0; i < vectors.size(); i += 8)
    paper_vector(random.below(65536), &vectors[i]);
  for (const std::string format : {"float32", "float16", "bfloat16", "e5m2", "e4m3", "fixed8",
                                   "fixed13", "fixed23", "fixed24", "fixed32"}) {
    for (const int neurons : {128, 149}) {
      std::vector<float> weights(8 * neurons);
      for (float& weight : weights) weight = rounded(4 * random.uniform() - 2, format);
      OwnedRing ring(weights, 8, parse_format(format));
      Team alone;
      ring.train(vectors, alone);
      train_by_the_book(weights, vectors, format);
      ASSERT_EQ(ring.weights(), weights) << format << " " << neurons;

      const std::vector<std::uint16_t> codes = {0, 12345, 40000, 65535};
      const std::vector<float> found = ring.search(codes);
      for (std::size_t i = 0; i < codes.size(); ++i) {
        float vector[8];
        paper_vector(codes[i], vector);
        ASSERT_EQ(found[i], std::ranges::min(distances_from(vector, weights)));
      }
    }
  }
}

TEST_P(GenomeSteps, EncodingSkipsAmbiguousBasesAnywhere) {
  Random random(2, Random::testing, 0);
  for (int trial = 0; trial < 4000; ++trial) {
    std::string bases(trial % 200, 'N');
    for (char& base : bases) base = "ACGTacgt"[random.below(8)];
    for (int i = 0; i < trial % 3 && !bases.empty(); ++i) {
      bases[random.below(bases.size())] = static_cast<char>(random.below(256));
    }
    const int k = trial % 7 < 4 ? 6 : 8;
    std::vector<std::uint16_t> expected;
    for (std::size_t first = 0; first + k <= bases.size(); ++first) {
      const std::string word = bases.substr(first, k);
      if (word.find_first_not_of("ACTGactgUu") != std::string::npos) continue;
      std::size_t code = 0;
      for (const char base : word) code = 4 * code + std::string("ACTGactg..U...u").find(base) % 4;
      expected.push_back(code);
    }
    std::vector<std::uint16_t> codes(bases.size() + code_padding);
    codes.resize(GenomeKernels::get().encode(bases, k, codes.data()));
    ASSERT_EQ(codes, expected) << bases;
  }
}

TEST_P(GenomeSteps, RowsAddUpWithoutOverflow) {
  Random random(3, Random::testing, 0);
  for (const Index stride : {16, 48, 272}) {
    std::vector<std::int8_t> table(50 * stride);
    for (std::size_t i = 0; i < table.size(); ++i) {
      table[i] = static_cast<std::int8_t>(i % stride < 2 ? 127 + i % stride : random.below(256));
    }
    std::vector<std::uint16_t> codes(1003);
    std::vector<std::int64_t> expected(stride);
    for (std::uint16_t& code : codes) {
      code = random.below(50);
      for (Index i = 0; i < stride; ++i) expected[i] += table[code * stride + i];
    }
    std::vector<std::int64_t> sums(stride, 7);
    GenomeKernels::get().sum_rows(table.data(), stride, codes, sums.data());
    EXPECT_EQ(sums, expected);
  }
}

TEST(Genome, NeitherWayOfDividingWorkChangesTheModel) {
  const std::vector<Reference> references = {{"a", simulate_genome(0, 0, 0, 30000)},
                                             {"b", simulate_genome(0, 1, 0, 30000)}};
  TrainOptions options = {.encoding = Encoding::bases, .format = "float16"};
  const Model alone = train(references, options, {.threads = 1});
  for (const Split split : {Split::maps, Split::neurons}) {
    options.split = split;
    const Model shared = train(references, options, {.threads = 2});
    EXPECT_EQ(shared.weights, alone.weights);
    EXPECT_EQ(shared.margins, alone.margins);
  }
}

}  // namespace
}  // namespace skerry::genome
