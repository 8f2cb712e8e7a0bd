// Times the regression system on a GPU, and prints JSON.
// Usage: time_regress steps GIGABYTES | gram ROWS COLUMNS | calls

#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "../timing.hpp"
#include "core/random.hpp"
#include "regress/kernels/strips.hpp"
#include "regress/resident.hpp"
#include "regress/system_steps.hpp"

namespace skerry::regress {
namespace {

using Json = nlohmann::json;

Execution on_gpu() { return {.device = Device::cuda}; }

/// `columns` is a multiple of 32.
Array normals(Index rows, Index columns, std::uint64_t seed) {
  Array values({rows, columns}, DType::float64);
  Team(0).for_each(rows, [&](Index i, int) {
    NormalStream({.seed = seed}, i).fill(values.data<double>() + i * columns, columns);
  });
  return values;
}

/// Whole steps, with their passes over the vectors and the host's looks at the course.
Json time_steps(double bytes, Storage storage, bool symmetric) {
  constexpr Index steps = 64;
  const auto size =
      static_cast<Index>(std::sqrt(bytes * (symmetric ? 2 : 1) / element_bytes(storage)));
  Vector pool(round_up(2 * size, 32));
  normals(1, std::ssize(pool), 1).read(0, pool);
  for (double& value : pool) value /= static_cast<double>(size);
  PackedMatrix a(size, storage, symmetric, Ranks::of({}));
  Team team(0);
  team.for_each(size, [&](Index i, int) {
    a.set_row(i, std::span(pool).subspan(size - i, a.row_length(i)));
  });
  a.move_to(Gpu::of(on_gpu()));
  pool.resize(size);
  const double seconds = best_time(3, [&] {
    Course course = {1e-3, 0, steps, symmetric, false};
    take_steps(a, pool, course, team, [] {});
    if (course.steps_left > 0) std::abort();
  });
  return {{"storage", storage},
          {"symmetric", symmetric},
          {"size", size},
          {"bytes", a.bytes().size()},
          {"seconds", seconds / steps}};
}

/// The kernels alone, on rows that are already there.
Json time_gram(Index rows, Index columns) {
  Gpu* const gpu = Gpu::of(on_gpu());
  const auto& kernels = gpu->kernels<GramKernels>();
  const Array values = normals(rows, round_up(columns, 32), 1);
  const ResidentBlock x(Strided<double>{values.data<double>(), rows, columns, columns, 1}, *gpu);
  std::vector<GroupedRows::Place> places(round_up(rows, GroupedRows::unit));
  for (Index i = 0; i < rows; ++i) places[i] = {i, 1, 1};
  const Buffer<GroupedRows::Place> sorted(places, gpu);
  const Buffer<Index> starts(Shape{0, sorted.size()}, gpu);
  const Buffer<double> shift(columns, gpu);
  const Buffer<double> parts(kernels.parts_size(columns + 2, 1), gpu);
  const Buffer<double> out((columns + 2) * (columns + 2), gpu);
  const GramSums sums = {columns + 2, 1, parts.data()};
  return best_time(5, [&] {
    kernels.add_rows(x.view(), {sorted.data(), sorted.size(), starts.data(), shift.data()}, sums);
    kernels.read_sums(sums, 0, out.data(), columns + 2);
    gpu->wait();
  });
}

/// Whole calls from arrays on the host, with every core in both cases.
Json time_calls() {
  Json times;
  const auto compare = [&](const char* name, const std::function<void(const Execution&)>& call) {
    times[name] = {best_time(2, [&] { call(on_gpu()); }), best_time(2, [&] { call({}); })};
  };
  const auto compare_fits = [&](const char* name, Index rows, Index columns, auto job,
                                const Options& options) {
    const Dense x = {normals(rows, columns, 1)};
    Vector y(rows);
    normals(1, round_up(rows, 32), 2).read(0, y);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < 50; ++j) y[i] += x.values[i * columns + j] / 4;
    }
    compare(name, [&](const Execution& execution) { job(x, y, options, execution); });
  };
  compare_fits("lasso, 100000x4000", 100000, 4000, fit, {.lambda_min_ratio = 0.05});
  compare_fits("ten folds, 200000x992", 200000, 992, cross_validate, {});
  compare_fits("ten folds, 2000x100000", 2000, 100000, cross_validate, {.lambda_min_ratio = 0.2});
  compare_fits("gaenet, 8000x2016", 8000, 2016, fit,
               {.model = Model::gaenet, .lambda_count = 8, .pilot_lambda = 0.05});

  constexpr Index size = 32768;
  const Dense a = {Array({size, size}, DType::float32)};
  Vector b(size);
  normals(1, size, 3).read(0, b);
  std::vector<float> band(size);
  for (Index i = 0; i < size; ++i) band[i] = static_cast<float>(i < 600 ? std::pow(0.9, i) : 0);
  Team(0).for_each(size, [&](Index i, int) {
    for (Index j = 0; j < size; ++j) a.values.data<float>()[i * size + j] = band[std::abs(i - j)];
  });
  compare("solve, 32768^2", [&](const Execution& execution) { solve(a, b, {}, execution); });
  return times;
}

Json run(const std::vector<std::string>& words) {
  if (words.at(1) == "calls") return time_calls();
  if (words[1] == "gram") return time_gram(std::stoll(words.at(2)), std::stoll(words.at(3)));
  Json times;
  for (const Storage storage :
       {Storage::f8, Storage::bf16, Storage::f16, Storage::f32, Storage::f64}) {
    for (const bool symmetric : {true, false})
      times.push_back(time_steps(1e9 * std::stod(words.at(2)), storage, symmetric));
  }
  return times;
}

}  // namespace
}  // namespace skerry::regress

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  std::cout << skerry::regress::run({argv, argv + argc});
}
