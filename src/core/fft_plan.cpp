#include "core/fft_plan.hpp"

#include <bit>
#include <numbers>
#include <numeric>

#include "core/kernels/fft.hpp"

namespace skerry {
namespace {

/// Empty if a factor is too large for a butterfly.
std::vector<Index> radices_of(Index length) {
  std::vector<Index> radices;
  int twos = std::countr_zero(static_cast<std::uint64_t>(length));
  length >>= twos;
  while (twos > 0) {
    const int taken = twos == 4 ? 2 : std::min(twos, 3);
    radices.push_back(Index{1} << taken);
    twos -= taken;
  }
  for (Index radix = 3; radix <= largest_radix; radix += 2) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<Index>{};
}

template <class T>
void plan_stages(FftPlan<T>& plan, const std::vector<Index>& radices) {
  std::vector<std::complex<T>> roots(plan.length);
  for (Index i = 0; 2 * i <= plan.length; ++i) {
    roots[i] = static_cast<std::complex<T>>(root_of_unity(i, plan.length));
    if (i > 0) roots[plan.length - i] = std::conj(roots[i]);
  }
  Index length = plan.length;
  plan.frequencies = {0};
  for (const Index radix : radices) {
    auto& stage = plan.stages.emplace_back();
    stage.radix = radix;
    stage.length = length;
    const Index runs = plan.length / length;
    length /= radix;
    stage.twiddles.reserve(length * (radix - 1));
    for (Index j = 0; j < length; ++j) {
      for (Index q = 1; q < radix; ++q) stage.twiddles.push_back(roots[j * q * runs]);
    }
    for (Index q = 0; q < radix; ++q) stage.roots.push_back(roots[q * (plan.length / radix)]);
    std::vector<Index> split;
    split.reserve(runs * radix);
    for (const Index frequency : plan.frequencies) {
      for (Index q = 0; q < radix; ++q) split.push_back(frequency + q * runs);
    }
    plan.frequencies = std::move(split);
  }
}

template <class T>
void plan_bluestein(FftPlan<T>& plan) {
  const Index size = fast_length(2 * plan.length - 1);
  plan.padded = std::make_unique<FftPlan<T>>(size);
  plan.frequencies.resize(plan.length);
  std::iota(plan.frequencies.begin(), plan.frequencies.end(), 0);
  const Buffer<Pack<double>> filter(size);
  for (Index i = 0; i < plan.length; ++i) {
    const auto chirp = root_of_unity(i * i % (2 * plan.length), 2 * plan.length);
    plan.chirp.push_back(static_cast<std::complex<T>>(chirp));
    for (const Index position : {i, (size - i) % size}) {
      filter[position].re[0] = chirp.real() / static_cast<double>(size);
      filter[position].im[0] = -chirp.imag() / static_cast<double>(size);
    }
  }
  FftKernels<double>::get().forward(FftPlan<double>(size), filter.data(), 1, nullptr);
  for (Index i = 0; i < size; ++i)
    plan.chirp_spectrum.emplace_back(filter[i].re[0], filter[i].im[0]);
}

}  // namespace

Index fast_length(Index length) {
  Index best = static_cast<Index>(std::bit_ceil<std::uint64_t>(std::max<Index>(length, 2)));
  for (Index fives = 2; fives < best; fives *= 5) {
    for (Index odd = fives; odd < best; odd *= 3) {
      Index candidate = odd;
      while (candidate < length) candidate *= 2;
      best = std::min(best, candidate);
    }
  }
  return best;
}

std::complex<double> root_of_unity(Index numerator, Index denominator) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator) /
                             static_cast<double>(denominator));
}

template <class T>
FftPlan<T>::FftPlan(Index size) : length(size) {
  const std::vector<Index> radices = radices_of(length);
  if (radices.empty() && length > 1) {
    plan_bluestein(*this);
  } else {
    plan_stages(*this, radices);
  }
}

template <class T>
std::vector<Index> FftPlan<T>::positions() const {
  std::vector<Index> result(length);
  for (Index i = 0; i < length; ++i) result[frequencies[i]] = i;
  return result;
}

template struct FftPlan<float>;
template struct FftPlan<double>;

}  // namespace skerry
