#include <fmt/format.h>

#include <mutex>
#include <random>

#include "core/gpu.hpp"
#include "regress/system_steps.hpp"
#include "regress/validation.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

double dot(const Vector& x, const Vector& y) {
  return ProductKernels<double>::get().dot(x.data(), y.data(), std::ssize(x));
}

double norm(const Vector& x) {
  double largest = 0;
  for (const double value : x) largest = std::max(largest, std::abs(value));
  double square = 0;
  for (const double value : x) square += value == 0 ? 0 : std::pow(value / largest, 2);
  return largest * std::sqrt(square);
}

Vector random_vector(Index size, std::uint64_t seed) {
  std::mt19937_64 generator(seed);
  Vector values(size);
  for (double& value : values) value = static_cast<double>(generator()) * 0x1p-63 - 1;
  return values;
}

[[noreturn]] void refuse(std::string_view reason) {
  throw InputError(fmt::format(
      "the matrix is neither positive definite nor diagonally dominant ({}), so the Jacobi "
      "iteration cannot solve it; `regress fit --model ols --no-intercept` can",
      reason));
}

/// Iterative refinement: corrections come from Jacobi steps on a narrow copy of L A R, which has a
/// unit diagonal, and residuals come from the original in float64.
class JacobiSystem {
 public:
  JacobiSystem(const Data& data, const SolveOptions& options, const Execution& execution)
      : a_(Matrix::create(data)),
        n_(a_->rows),
        options_(options),
        execution_(execution),
        ranks_(Ranks::of(execution)),
        gpu_(Gpu::of(execution)),
        team_(execution.threads) {
    check_stopping(options.tolerance, options.max_iterations, options.omega);
    if (a_->is_sparse) throw InputError("the matrix of a linear system must be dense");
    if (a_->columns != n_) {
      throw InputError(fmt::format("the matrix must be square, but it is {}x{}", n_, a_->columns));
    }
    result_.storage = options.storage;
  }

  Solution solve(std::span<const double> b) {
    check_finite(b, n_, "the right side");
    inspect();
    store();
    Vector x(n_);
    Vector residual(b.begin(), b.end());
    const double size = norm(residual);
    result_.residual = size > 0 ? 1 : 0;
    while (result_.residual > options_.tolerance) {
      const Vector scaled = times(left_, residual);
      const double before = norm(scaled);
      const std::optional<Vector> correction = correct(scaled, before);
      double after = HUGE_VAL;
      if (correction) {
        Vector trial = x;
        for (Index i = 0; i < n_; ++i) trial[i] += right_[i] * (*correction)[i] * before;
        Vector remainder = original_product(trial);
        for (Index i = 0; i < n_; ++i) remainder[i] = b[i] - remainder[i];
        after = norm(times(left_, remainder));
        ++result_.refinements;
        if (after < before) {
          x = std::move(trial);
          residual = std::move(remainder);
          result_.residual = norm(residual) / size;
        }
      }
      if (!(after < before / 2) && result_.residual > options_.tolerance) widen();
    }
    result_.x = Array({n_}, DType::float64);
    result_.x.write(0, x);
    return result_;
  }

 private:
  static Vector times(const Vector& factors, Vector values) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] *= factors[i];
    return values;
  }

  Vector original_product(const Vector& x) {
    Vector y(n_);
    add_product(*a_, x, y, team_, ranks_);
    return y;
  }

  /// Calls task(row, values) on a copy of the first `length(row)` values of this rank's rows.
  template <class Length, class Task>
  void each_row(const Length& length, const Task& task) {
    a_->each_own_block(ranks_, [&](const Block& block, Index first) {
      const auto visit_rows = [&](const auto& a) {
        team_.for_each(ceil_div(a.rows, 16), [&](Index index, int worker) {
          if (worker == 0)
            execution_.progress("reading the matrix", 1.0 * (first + index * 16) / n_);
          Vector values;
          for (Index i = index * 16; i < std::min(a.rows, index * 16 + 16); ++i) {
            values.resize(length(first + i));
            const auto* from = &a(i, 0);
            for (Index j = 0; j < std::ssize(values); ++j) values[j] = from[j * a.column_step];
            task(first + i, values);
          }
        });
      };
      std::visit(visit_rows, block);
    });
  }

  /// Finds the diagonal, and whether the matrix is symmetric or dominant.
  void inspect() {
    const Vector ones(n_, 1);
    Vector diagonal(n_);
    Vector others(n_);
    each_row([&](Index) { return n_; },
             [&](Index i, Vector& row) {
               diagonal[i] = std::exchange(row[i], 0);
               for (double& value : row) value = std::abs(value);
               others[i] = dot(row, ones);
             });
    ranks_.sum(diagonal);
    ranks_.sum(others);
    double worst = 0;
    for (Index i = 0; i < n_; ++i) {
      if (!std::isfinite(diagonal[i] + others[i])) a_->reject_numbers({});
      if (diagonal[i] == 0) refuse(fmt::format("row {} has 0 on the diagonal", i + 1));
      worst = std::max(worst, others[i] / std::abs(diagonal[i]));
    }
    dominant_ = worst <= 1 + 1e-12;
    left_.resize(n_);
    for (Index i = 0; i < n_; ++i) left_[i] = 1 / std::sqrt(std::abs(diagonal[i]));
    const bool positive = std::ranges::min(diagonal) > 0;
    const bool negative = std::ranges::max(diagonal) < 0;
    if (positive || negative) {
      // u·Av = v·Au for random u and v only if A is symmetric, to within its own rounding.
      const Vector u = times(left_, random_vector(n_, 1));
      const Vector v = times(left_, random_vector(n_, 2));
      const Vector of_u = original_product(u);
      const double skew = dot(u, original_product(v)) - dot(v, of_u);
      result_.symmetric = std::abs(skew) <= 1e-6 * norm(times(left_, of_u));
    }
    right_ = left_;
    if (result_.symmetric) {
      for (double& factor : left_) factor = negative ? -factor : factor;
      return;
    }
    if (!dominant_) worst = worst_column(diagonal);
    if (worst > 1 + 1e-12)
      refuse(positive || negative ? "it is not symmetric" : "its diagonal has both signs");
    left_ = right_ = ones;
    for (Index i = 0; i < n_; ++i) (dominant_ ? left_ : right_)[i] = 1 / diagonal[i];
    // With weak dominance, a full step may circle for ever.
    result_.omega = options_.omega.value_or(worst < 0.9 ? 1 : 2.0 / 3);
  }

  /// The largest sum of a column's other entries over its diagonal, in absolute values.
  double worst_column(const Vector& diagonal) {
    Vector sums(n_);
    std::mutex mutex;
    each_row([&](Index) { return n_; },
             [&](Index i, Vector& row) {
               row[i] = 0;
               const std::scoped_lock lock(mutex);
               for (Index j = 0; j < n_; ++j) sums[j] += std::abs(row[j] / diagonal[j]);
             });
    ranks_.sum(sums);
    return std::ranges::max(sums);
  }

  void store() {
    const double bytes = PackedMatrix::bytes_for(n_, result_.storage, result_.symmetric, ranks_);
    double most = bytes;
    ranks_.maximum({&most, 1});
    if (a_->is_streamed && most > 1.75 * a_->gram_bytes) {
      throw InputError(
          fmt::format("the stored matrix needs a --memory-limit of {:.0f}M, a narrower --storage, "
                      "or more MPI ranks",
                      std::ceil(most / 0.875 / (1 << 20))));
    }
    packed_.reset();
    if (gpu_) gpu_->require_memory(bytes, "the stored matrix");
    packed_ = std::make_unique<PackedMatrix>(n_, result_.storage, result_.symmetric, ranks_);
    each_row([&](Index i) { return packed_->row_length(i); },
             [&](Index i, Vector& row) {
               const double factor = left_[i];
               for (std::size_t j = 0; j < row.size(); ++j) row[j] *= factor * right_[j];
               if (!result_.symmetric) row[i] = 0;
               packed_->set_row(i, row);
             });
    packed_->move_to(gpu_);
    if (result_.symmetric) result_.omega = options_.omega ? *options_.omega : stable_omega();
  }

  void widen() {
    if (result_.storage == Storage::f64) {
      throw ConvergenceError(fmt::format(
          "the residual stalled at {:.2g}, above the tolerance {:g}: the matrix is singular or too "
          "ill-conditioned",
          result_.residual, options_.tolerance));
    }
    result_.storage =
        std::max(Storage::f16, static_cast<Storage>(static_cast<int>(result_.storage) + 1));
    execution_.note("refinement stalled, so the matrix is now held in a wider format");
    store();
  }

  double stable_omega() {
    Vector v = random_vector(n_, 3);
    Vector image(n_);
    const Buffer<double> pair(2 * n_, gpu_);
    double largest = 1;
    for (int step = 0; step < 8; ++step) {
      pair.write(v);
      packed_->multiply(pair.data(), pair.data() + n_, team_);
      pair.read(image, n_);
      const double length = norm(image);
      if (length == 0) break;
      largest = length / norm(v);
      for (Index i = 0; i < n_; ++i) v[i] = image[i] / length;
    }
    return 0.9 / largest;
  }

  /// Roughly solves the stored system for b / size. Returns nothing if the storage is too narrow.
  std::optional<Vector> correct(Vector b, double size) {
    constexpr double floors[] = {3e-2, 3e-3, 3e-4, 1e-4, 1e-10};
    const double goal = std::max(floors[static_cast<int>(result_.storage)],
                                 0.5 * options_.tolerance / result_.residual);
    for (double& value : b) value /= size;
    Course course = {result_.omega, goal, options_.max_iterations - result_.iterations,
                     result_.symmetric, !options_.omega};
    Vector found = take_steps(*packed_, b, course, team_, [&] {
      execution_.progress("solving", std::log(result_.residual) / std::log(options_.tolerance));
    });
    result_.omega = course.omega;
    result_.iterations = options_.max_iterations - course.steps_left;
    if (course.outcome == Course::Outcome::reached) return found;
    if (course.outcome == Course::Outcome::curved_down) return check_definite(found);
    if (course.outcome == Course::Outcome::open) {
      throw ConvergenceError(fmt::format(
          "the residual is about {:.2g}, above the tolerance {:g}, after {} iterations; the "
          "matrix is ill-conditioned or singular. Raise --max-iterations, or use "
          "`regress fit --model ols --no-intercept`",
          result_.residual * std::sqrt(course.residual_square), options_.tolerance,
          options_.max_iterations));
    }
    if (!options_.omega) return std::nullopt;
    throw ConvergenceError(fmt::format(
        "the Jacobi iteration diverges with --omega {:g}; leave it out to have it chosen",
        result_.omega));
  }

  /// The stored matrix curves downwards along `direction`. Refuses the original if it does too.
  std::nullopt_t check_definite(const Vector& direction) {
    const Vector v = times(right_, direction);
    if (!dominant_ && dot(times(left_, direction), original_product(v)) <= 0)
      refuse("it has an eigenvalue of 0, or eigenvalues of both signs");
    return std::nullopt;
  }

  std::unique_ptr<Matrix> a_;
  Index n_;
  const SolveOptions& options_;
  const Execution& execution_;
  Ranks& ranks_;
  Gpu* gpu_;
  Team team_;
  Vector left_;
  Vector right_;
  bool dominant_ = false;
  std::unique_ptr<PackedMatrix> packed_;
  Solution result_;
};

}  // namespace

Solution solve(const Data& matrix, std::span<const double> right_side, const SolveOptions& options,
               const Execution& execution) {
  return JacobiSystem(matrix, options, execution).solve(right_side);
}

}  // namespace skerry::regress
