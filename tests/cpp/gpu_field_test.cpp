// With one seed, a GPU takes the host's random numbers, and so must give the host's results.

#include <gtest/gtest.h>

#include <cmath>

#include "on_gpu.hpp"
#include "skerry/field.hpp"
#include "skerry/lens.hpp"

namespace skerry::field {
namespace {

double distance(const Array& found, const Array& expected) {
  double error = 0;
  double norm = 0;
  for (Index i = 0; i < expected.size(); ++i) {
    error += std::pow(found[i] - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return found.shape() == expected.shape() ? std::sqrt(error / norm) : HUGE_VAL;
}

struct Case {
  Shape shape;
  Boundary boundary = Boundary::periodic;
  double beam = 0;
  bool fit_mean = false;
  Precision precision = Precision::float32;

  Model model() const {
    const Array noise(shape, DType::float64);
    const Array mask(shape, DType::float64);
    for (Index i = 0; i < noise.size(); ++i) {
      noise.data<double>()[i] = 1.2 + std::sin(0.37 * static_cast<double>(i));
      mask.data<double>()[i] = i / 5 % 7 != 3;
    }
    return {.noise_var = noise,
            .spectrum = Spectrum({0.1, 3}, {30, 0.2}),
            .mask = mask,
            .fit_mean = fit_mean,
            .beam = beam,
            .boundary = boundary};
  }
  Array data(std::uint64_t seed = 1) const {
    Model source = model();
    source.fit_mean = false;
    return simulate(shape, source, {seed}).data;
  }
};

const std::vector<Case> cases = {{{40, 72}},
                                 {{37, 21}, Boundary::periodic, 2, true, Precision::float64},
                                 {{20, 35}, Boundary::open, 1.5},
                                 {{5, 6, 9}, Boundary::periodic, 0, true},
                                 {{700}, Boundary::open}};

class Kept final : public SampleSink {
 public:
  void open(Index count, const Shape& shape, DType dtype) override {
    samples = Array({count, element_count(shape)}, dtype);
  }
  void write(Index index, const Array& sample) override {
    std::ranges::copy(sample.bytes(), samples.slice(index).bytes().begin());
  }
  Array samples;
};

void expect_the_hosts_samples(const Case& problem, SampleOptions options) {
  SCOPED_TRACE(to_string(problem.shape));
  Kept kept;
  options.sink = &kept;
  options.precision = problem.precision;
  const Array data = problem.data();
  const Posterior expected = sample(data, problem.model(), options);
  const Array expected_samples = kept.samples;
  const Posterior found = sample(data, problem.model(), options, on_gpu());
  EXPECT_LT(distance(found.mean, expected.mean), 1e-4);
  EXPECT_LT(distance(found.variance, expected.variance), 3e-4);
  EXPECT_LT(distance(kept.samples, expected_samples), 1e-4);
  if (options.method == SampleMethod::exact) return;
  EXPECT_LT(distance(found.trace, expected.trace), 1e-4);
  ASSERT_EQ(found.probes.size(), expected.probes.size());
  for (std::size_t i = 0; i < found.probes.size(); ++i) {
    EXPECT_EQ(found.probes[i].name, expected.probes[i].name);
    EXPECT_NEAR(found.probes[i].r_hat / expected.probes[i].r_hat, 1, 1e-2);
  }
}

constexpr SampleOptions chains = {.method = SampleMethod::messenger,
                                  .samples = 26,
                                  .chains = 3,
                                  .burn_in = 0,
                                  .save_every = 5,
                                  .seed = 4};
constexpr SampleOptions draws = {.samples = 2, .save_every = 1, .seed = 4};

TEST(GpuField, FiltersAreTheHosts) {
  for (const Case& problem : cases) {
    SCOPED_TRACE(to_string(problem.shape));
    const FilterOptions options = {.precision = problem.precision};
    const Filtered expected = filter(problem.data(), problem.model(), options);
    const Filtered found = filter(problem.data(), problem.model(), options, on_gpu());
    EXPECT_LT(distance(found.image, expected.image), 1e-4);
    EXPECT_NEAR(found.iterations, expected.iterations, 1);
  }
}

TEST(GpuField, TheMessengerFilterIsTheHosts) {
  const FilterOptions options = {.method = FilterMethod::messenger, .tolerance = 1e-2};
  const Filtered expected = filter(cases[0].data(), cases[0].model(), options);
  const Filtered found = filter(cases[0].data(), cases[0].model(), options, on_gpu());
  EXPECT_LT(distance(found.image, expected.image), 1e-5);
  EXPECT_EQ(found.iterations, expected.iterations);
}

TEST(GpuField, DrawsAreTheHosts) {
  for (const Case& problem : cases) expect_the_hosts_samples(problem, draws);
}

TEST(GpuField, ChainsAreTheHosts) {
  for (const Case& problem : cases) expect_the_hosts_samples(problem, chains);
}

TEST(GpuField, LargeTilesGiveTheHostsSamples) {
  for (const Case& problem : {Case{{4100, 8}}, Case{{8, 4100}}}) {
    SampleOptions one_chain = chains;
    one_chain.chains = 1;
    one_chain.samples = 8;
    expect_the_hosts_samples(problem, one_chain);
    expect_the_hosts_samples(problem, draws);
  }
}

TEST(GpuField, LensingMapsAreTheHosts) {
  for (const Case& problem :
       {cases[0], Case{{15, 33}, Boundary::open, 1, false, Precision::float64}}) {
    const lens::Shear shear = {problem.data(1), problem.data(2)};
    const lens::MapOptions options = {.precision = problem.precision, .sampling = draws};
    const lens::Maps expected = lens::map(shear, problem.model(), options);
    const lens::Maps found = lens::map(shear, problem.model(), options, on_gpu());
    EXPECT_LT(distance(found.kappa_e, expected.kappa_e), 2e-4);
    EXPECT_LT(distance(found.kappa_b, expected.kappa_b), 2e-4);
    EXPECT_LT(distance(found.ks_e, expected.ks_e), 1e-5);
    EXPECT_LT(distance(found.posterior.mean, expected.posterior.mean), 2e-4);
    EXPECT_LT(distance(found.posterior.variance, expected.posterior.variance), 1e-3);
  }
}

}  // namespace
}  // namespace skerry::field
