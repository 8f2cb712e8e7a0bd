#include "solve/chain_diagnostics.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "solve/moments.hpp"

namespace skerry {
namespace {

/// Half of a chain, as the deviations of its batch means from their own mean.
struct HalfChain {
  std::vector<double> deviations;
  double mean = 0;
  /// Of single steps, not of batches.
  double variance = 0;
};

double autocovariance(const std::vector<HalfChain>& halves, Index lag) {
  double sum = 0;
  for (const HalfChain& half : halves) {
    const auto& x = half.deviations;
    sum += std::inner_product(x.begin() + lag, x.end(), x.begin(), 0.0);
  }
  return sum / static_cast<double>(halves.size() * halves.front().deviations.size());
}

/// The sum of the batch means' autocovariances over all lags, disagreement of the halves included.
double long_run_variance(const std::vector<HalfChain>& halves, double between) {
  const Index length = std::ssize(halves.front().deviations);
  const double bias = autocovariance(halves, 0) / static_cast<double>(length - 1);
  const auto at = [&](Index lag) {
    return autocovariance(halves, lag) + between - (lag == 0 ? 0 : bias);
  };
  double sum = -at(0);
  double previous = HUGE_VAL;
  for (Index lag = 0; lag + 1 < length; lag += 2) {
    const double pair = std::min(previous, at(lag) + at(lag + 1));
    if (pair <= 0) break;
    sum += 2 * pair;
    previous = pair;
  }
  return sum;
}

}  // namespace

Index ChainRecord::batch_length(Index steps) {
  return static_cast<Index>(std::bit_ceil<std::uint64_t>(ceil_div(steps, capacity)));
}

void ChainRecord::add(Index step, std::span<const double> values) {
  const Index length = batch_length(step + 1);
  if (length != batch_length(step)) {
    for (Index i = 0; i < capacity / 2 * quantities_; ++i) {
      const Index from = i + i / quantities_ * quantities_;
      const Batch& next = sums_[from + quantities_];
      sums_[i] = {sums_[from].sum + next.sum, sums_[from].squares + next.squares};
    }
    std::fill_n(&sums_[capacity / 2 * quantities_], capacity / 2 * quantities_, Batch{});
  }
  Batch* batches = &sums_[step / length * quantities_];
  for (Index i = 0; i < quantities_; ++i) {
    batches[i].sum += values[i];
    batches[i].squares += values[i] * values[i];
  }
}

Mixing ChainRecord::mixing(std::span<const ChainRecord* const> chains, std::span<const Index> steps,
                           Index quantity) {
  const auto [shortest, longest] = std::ranges::minmax(steps);
  const Index length = batch_length(longest);
  const Index batches = shortest / length / 2;
  if (batches < 2) return {NAN, NAN};
  const auto half_steps = static_cast<double>(batches * length);

  std::vector<HalfChain> halves(2 * chains.size());
  PooledMoments means;
  double within = 0;
  for (Index index = 0; index < std::ssize(halves); ++index) {
    const ChainRecord& chain = *chains[index / 2];
    const Index merged = length / batch_length(steps[index / 2]);
    HalfChain& half = halves[index];
    half.deviations.resize(batches);
    double squares = 0;
    for (Index i = 0; i < batches * merged; ++i) {
      const Batch& batch =
          chain.sums_[(index % 2 * batches * merged + i) * chain.quantities_ + quantity];
      half.deviations[i / merged] += batch.sum / static_cast<double>(length);
      half.mean += batch.sum / half_steps;
      squares += batch.squares;
    }
    for (double& deviation : half.deviations) deviation -= half.mean;
    half.variance = (squares - half_steps * half.mean * half.mean) / (half_steps - 1);
    within += half.variance / static_cast<double>(halves.size());
    means.add(1, half.mean, 0);
  }

  const auto samples = static_cast<double>(std::reduce(steps.begin(), steps.end()));
  const double variance = within * (half_steps - 1) / half_steps + means.variance();
  // A quantity that the prior fixes has nothing to mix.
  if (variance <= 1e-12 * means.mean * means.mean) return {1, samples};
  const double steps_per_sample =
      long_run_variance(halves, means.variance()) * static_cast<double>(length) / variance;
  return {std::sqrt(variance / within), samples / std::max(steps_per_sample, 1.0)};
}

}  // namespace skerry
