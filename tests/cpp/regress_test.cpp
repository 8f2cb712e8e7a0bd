#include "skerry/regress.hpp"

#include <cmath>
#include <random>

#include "every_instruction_set.hpp"

namespace skerry::regress {
namespace {

std::vector<double> normals(Index count, int seed) {
  std::mt19937_64 generator(seed);
  std::normal_distribution<double> normal;
  std::vector<double> values(count);
  for (double& value : values) value = normal(generator);
  return values;
}

/// The largest breach of the elastic net's optimality conditions, at the last λ, over that λ.
double breach(const Fit& fit, const Array& x, const std::vector<double>& y) {
  const Index rows = x.shape()[0];
  const Index columns = x.shape()[1];
  const Array b = fit.coefficients.slice(std::ssize(fit.lambdas) - 1);
  const Array fitted =
      predict(Dense{x}, std::span(b.data<double>(), columns), fit.intercepts.back());
  double worst = 0;
  for (Index j = 0; j < columns; ++j) {
    double slope = 0;
    for (Index i = 0; i < rows; ++i) slope += x[i * columns + j] * (y[i] - fitted[i]) / rows;
    slope = slope / fit.lambdas.back() - (1 - fit.l1_ratio) * b[j];
    worst = std::max(worst, b[j] == 0 ? std::abs(slope) - fit.l1_ratio
                                      : std::abs(slope - std::copysign(fit.l1_ratio, b[j])));
  }
  return worst;
}

SKERRY_TEST_SUITE(Regress);

TEST_P(Regress, FitsAreOptimalInMemoryAndStreamed) {
  for (const Shape& shape : {Shape{1403, 19}, Shape{37, 601}}) {
    const std::vector<double> values = normals(element_count(shape), 1);
    const std::vector<double> y = normals(shape[0], 2);
    const Array x = Array::view(values.data(), shape);
    const auto read = [&](Index first, Index /*count*/, std::span<std::byte> block) {
      std::ranges::copy(x.bytes().subspan(first * shape[1] * 8, block.size()), block.begin());
    };
    const Streamed streamed = {shape[0], shape[1], DType::float64, false, read, 1 << 20};
    for (const Data& data : {Data(Dense{x}), Data(streamed)}) {
      for (const double ratio : {0.0, 0.5, 1.0}) {
        const Options options = {.model = Model::elastic_net,
                                 .l1_ratios = {ratio},
                                 .lambda_count = 5,
                                 .standardize = false,
                                 .tolerance = 1e-12,
                                 .folds = 2};
        EXPECT_LT(breach(cross_validate(data, y, options, {.threads = 2}), x, y), 1e-4);
      }
    }
  }
}

TEST_P(Regress, SolvesInEveryStorage) {
  constexpr Index size = 53;
  std::vector<double> a(size * size);
  for (Index i = 0; i < size * size; ++i) a[i] = std::pow(0.4, std::abs(i / size - i % size));
  const Dense matrix = {Array::view(a.data(), {size, size})};
  const std::vector<double> x = normals(size, 3);
  const Array b = predict(matrix, x, 0);
  for (const Storage storage :
       {Storage::f8, Storage::bf16, Storage::f16, Storage::f32, Storage::f64}) {
    const Solution solution =
        solve(matrix, std::span(b.data<double>(), size), {.storage = storage, .tolerance = 1e-12});
    for (Index i = 0; i < size; ++i) EXPECT_NEAR(solution.x[i], x[i], 1e-10);
  }
}

}  // namespace
}  // namespace skerry::regress
