#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "on_gpu.hpp"
#include "regress/matrix.hpp"
#include "regress/packed_matrix.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

constexpr Storage storages[] = {Storage::f8, Storage::bf16, Storage::f16, Storage::f32,
                                Storage::f64};

Vector uniforms(Index count, int seed) {
  std::mt19937_64 generator(seed);
  Vector values(count);
  for (double& value : values) value = static_cast<double>(generator()) * 0x1p-63 - 1;
  return values;
}

double distance(const Array& a, const Array& b) {
  double largest = a.shape() == b.shape() ? 0 : HUGE_VAL;
  for (Index i = 0; i < std::min(a.size(), b.size()); ++i)
    largest = std::isnan(a[i] - b[i]) ? HUGE_VAL : std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

/// One of several ranks, whose sums are left for the test to add.
struct OneOf : Ranks {
  OneOf(int rank, int size) {
    rank_ = rank;
    size_ = size;
  }
};

void expect_same_product(Index size, Storage storage, bool symmetric, OneOf ranks) {
  // Cubes reach down into the subnormals of the 8-bit format.
  Vector pool = uniforms(2 * size, 1);
  for (double& value : pool) value *= value * value;
  const Vector x = uniforms(size, 2);
  PackedMatrix a(size, storage, symmetric, ranks);
  for (const Range rows : own_rows(size, ranks)) {
    for (Index i = rows.begin; i < rows.end; ++i)
      a.set_row(i, std::span(pool).subspan(i * 7 % size, a.row_length(i)));
  }
  Team team;
  Vector expected(size);
  a.multiply(x.data(), expected.data(), team);
  a.move_to(Gpu::of(on_gpu()));
  const Buffer<double> y(Vector(size, NAN), a.gpu());
  a.multiply(Buffer<double>(x, a.gpu()).data(), y.data(), team);
  EXPECT_LT(distance(Array::view(y.copy_on(nullptr).data(), {size}),
                     Array::view(expected.data(), {size})),
            (storage == Storage::f64 ? 1e-14 : 3e-6) * std::sqrt(size))
      << size << " rows, storage " << static_cast<int>(storage) << ", symmetric " << symmetric;
}

TEST(GpuRegress, ProductsEqualTheCpusInEveryStorage) {
  for (const Storage storage : storages) {
    for (const bool symmetric : {false, true}) {
      expect_same_product(1, storage, symmetric, {0, 1});
      expect_same_product(531, storage, symmetric, {0, 1});
      expect_same_product(1101, storage, symmetric, {1, 3});
    }
  }
}

TEST(GpuRegress, LargeProductsTakeSeveralPasses) {
  const bool is_real = Gpu::of(on_gpu())->free_bytes() > 4e9;
  for (const Storage storage : {Storage::f8, Storage::f64})
    expect_same_product(is_real ? 70001 : 2101, storage, true, {0, is_real ? 64 : 2});
}

TEST(GpuRegress, SolvesInTheCpusNumberOfSteps) {
  constexpr Index size = 70;
  const Vector x = uniforms(size, 3);
  for (const double skew : {1.0, 0.1}) {
    Vector a(size * size);
    for (Index i = 0; i < size * size; ++i)
      a[i] = std::pow(0.45, std::abs(i / size - i % size)) * (i / size > i % size ? skew : 1);
    const Dense matrix = {Array::view(a.data(), {size, size})};
    const Array product = predict(matrix, x, 0);
    const std::span b(product.data<double>(), size);
    const SolveOptions options = {.tolerance = 1e-12};
    const Solution solution = solve(matrix, b, options, on_gpu());
    EXPECT_LT(distance(solution.x, Array::view(x.data(), {size})), 1e-10);
    EXPECT_EQ(solution.symmetric, skew == 1);
    EXPECT_NEAR(solution.iterations, solve(matrix, b, options).iterations, 2);
    EXPECT_THROW(solve(matrix, b, {.max_iterations = 3}, on_gpu()), ConvergenceError);
  }
}

void expect_same_fit(Index rows, Index columns, DType dtype, bool column_major, Options options,
                     const char* method) {
  const Shape shape = column_major ? Shape{columns, rows} : Shape{rows, columns};
  const Vector values = uniforms(rows * columns, 4);
  const Dense x = {Array::view(values.data(), shape).as(dtype), column_major};
  Vector y = uniforms(rows, 5);
  options.weights = uniforms(rows, 6);
  for (Index i = 0; i < rows; ++i) {
    y[i] += 2 * values[column_major ? i : i * columns];
    options.weights[i] = std::max(0.0, options.weights[i] + 0.9);
  }
  options.lambda_count = 9;
  options.lambda_min_ratio = 0.05;
  options.tolerance = 1e-12;
  options.folds = 3;
  Execution execution = on_gpu();
  execution.threads = 2;
  const Fit fit = cross_validate(x, y, options, execution);
  const Fit expected = cross_validate(x, y, options);
  EXPECT_EQ(fit.method, method);
  EXPECT_LT(distance(fit.coefficients, expected.coefficients), 1e-8);
  const CrossValidation none;
  EXPECT_LT(
      distance(fit.validation.value_or(none).errors, expected.validation.value_or(none).errors),
      1e-8);
}

TEST(GpuRegress, GramMatricesGiveTheCpusFit) {
  expect_same_fit(403, 131, DType::float64, false, {}, "gram");
  expect_same_fit(1001, 63, DType::float32, true, {}, "gram");
}

TEST(GpuRegress, LargeDataPassesInPieces) {
  expect_same_fit(33001, 3, DType::float64, true, {}, "gram");
}

TEST(GpuRegress, ScreeningGivesTheCpusFit) {
  expect_same_fit(37, 601, DType::float32, false, {}, "working-set");
  expect_same_fit(141, 203, DType::float64, true, {}, "working-set");
}

TEST(GpuRegress, JacobiStepsGiveTheCpusFit) {
  expect_same_fit(40, 60, DType::float64, false,
                  {.model = Model::elastic_net, .upper = {1}, .solver = Solver::jacobi}, "jacobi");
  expect_same_fit(90, 7, DType::float64, false, {.model = Model::gaenet}, "jacobi");
}

}  // namespace
}  // namespace skerry::regress
