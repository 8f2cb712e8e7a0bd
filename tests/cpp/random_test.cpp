#include "core/random.hpp"

#include <cmath>
#include <numbers>

#include "every_instruction_set.hpp"

namespace skerry {
namespace {

SKERRY_TEST_SUITE(Normals);

Buffer<float> draw(const StreamKey& key, Index block, Index count) {
  Buffer<float> values(count);
  NormalStream(key, block).fill(values.data(), count);
  return values;
}

/// Expects no correlation, of the values or of their squares, beyond five standard errors.
void expect_independent(const float* a, const float* b, Index count, Index stride = 1) {
  double values = 0;
  double squares = 0;
  for (Index i = 0; i < count * stride; i += stride) {
    values += a[i] * b[i];
    squares += (a[i] * a[i] - 1) * (b[i] * b[i] - 1) / 2;
  }
  EXPECT_LT(std::abs(values), 5 * std::sqrt(count));
  EXPECT_LT(std::abs(squares), 5 * std::sqrt(count));
}

TEST_P(Normals, MomentsAndTailsAreGaussian) {
  constexpr Index count = 1 << 24;
  const auto values = draw({.seed = 7}, 0, count);
  std::array<double, 4> moments{};
  std::array<double, 24> histogram{};
  for (Index i = 0; i < count; ++i) {
    double power = 1;
    for (double& moment : moments) moment += power *= values[i];
    ++histogram[std::clamp(static_cast<int>(std::floor(2 * values[i])) + 12, 0, 23)];
  }
  const std::array<double, 4> expected = {0, 1, 0, 3};
  const std::array<double, 4> variances = {1, 2, 15, 96};
  for (int order = 0; order < 4; ++order) {
    EXPECT_NEAR(moments[order] / count, expected[order], 5 * std::sqrt(variances[order] / count));
  }
  const auto below = [](int edge) {
    return std::erfc((12 - edge) / 2.0 / std::numbers::sqrt2) / 2;
  };
  for (int bin = 0; bin < 24; ++bin) {
    const double share = (below(bin + 1) - below(bin)) * count;
    EXPECT_NEAR(histogram[bin], share, 5 * std::sqrt(share) + 1) << "bin " << bin;
  }
}

TEST_P(Normals, LanesAndSuccessiveValuesAreIndependent) {
  constexpr Index rounds = 1 << 14;
  const auto values = draw({.seed = 1}, 0, 64 * rounds);
  for (Index a = 0; a < 32; ++a) {
    for (Index b = a + 1; b < 64; ++b) expect_independent(&values[a], &values[b], rounds, 64);
  }
}

TEST_P(Normals, NeighbouringKeysAreIndependent) {
  constexpr Index count = 1 << 18;
  const auto base = draw({}, 0, count);
  expect_independent(base.data(), draw({}, 1, count).data(), count);
  for (const StreamKey& key : {StreamKey{.seed = 1}, {.purpose = 1}, {.chain = 1}, {.step = 1}}) {
    expect_independent(base.data(), draw(key, 0, count).data(), count);
  }
}

TEST_P(Normals, FirstValuesOfFreshStreamsAreIndependent) {
  constexpr Index streams = 1 << 15;
  const Buffer<float> values(32 * (streams + 1));
  for (Index step = 0; step <= streams; ++step) {
    NormalStream({.step = step}, 0).fill(&values[32 * step], 32);
  }
  for (Index other = 1; other < 64; ++other) {
    expect_independent(values.data(), &values[other], streams, 32);
  }
}

TEST_P(Normals, EveryInstructionSetAndTypeGivesTheSameValues) {
  constexpr Index count = 4096;
  const Buffer<double> wide(count);
  NormalStream({.seed = 3}, 5).fill(wide.data(), count);
  use_instruction_set(instruction_sets().front());
  const auto narrow = draw({.seed = 3}, 5, count);
  for (Index i = 0; i < count; ++i) ASSERT_NEAR(wide[i], narrow[i], 2e-6);
}

}  // namespace
}  // namespace skerry
