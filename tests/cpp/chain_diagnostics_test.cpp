#include "solve/chain_diagnostics.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <deque>
#include <random>

namespace skerry {
namespace {

/// Four autoregressive chains of unit variance; the last is shifted by `shift`.
Mixing autoregressive(double memory, Index steps, double shift) {
  std::mt19937 generator(5);
  std::normal_distribution<double> normal;
  std::deque<ChainRecord> records;
  std::vector<const ChainRecord*> chains;
  std::vector<Index> lengths;
  for (int chain = 0; chain < 4; ++chain) {
    chains.push_back(&records.emplace_back(2));
    lengths.push_back(steps + (chain == 0 ? 1 : 0));
    double value = normal(generator);
    for (Index step = 0; step < lengths.back(); ++step) {
      value = memory * value + std::sqrt(1 - memory * memory) * normal(generator);
      records.back().add(step, std::array{1.0, value + (chain == 3 ? shift : 0)});
    }
  }
  return ChainRecord::mixing(chains, lengths, 1);
}

TEST(ChainDiagnostics, EffectiveSizeMatchesTheoryForAutoregressiveChains) {
  for (const auto& [memory, steps] : {std::pair{0.0, 300}, {0.9, 16384}, {0.99, 200000}}) {
    const Mixing mixing = autoregressive(memory, steps, 0);
    EXPECT_NEAR(mixing.effective_samples / (4 * steps * (1 - memory) / (1 + memory)), 1, 0.2);
    EXPECT_NEAR(mixing.r_hat, 1, 0.01);
  }
}

TEST(ChainDiagnostics, AStrayChainRaisesRHat) {
  // Two of the eight halves are shifted by 2, so their means have a variance of 6/7.
  const Mixing mixing = autoregressive(0, 10000, 2);
  EXPECT_NEAR(mixing.r_hat, std::sqrt(1 + 6.0 / 7), 0.02);
  EXPECT_LT(mixing.effective_samples, 20);
}

TEST(ChainDiagnostics, VeryShortChainsGiveNoFigure) {
  EXPECT_TRUE(std::isnan(autoregressive(0, 3, 0).r_hat));
}

}  // namespace
}  // namespace skerry
