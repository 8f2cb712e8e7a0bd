#include "regress/least_squares.hpp"

#include <fmt/format.h>

#include <numeric>

#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

/// Rows that are folded into the triangle at once.
constexpr Index block_rows = 128;

/// A matrix stored by columns.
struct Columns {
  Index rows;
  Index count;
  Buffer<double> values = Buffer<double>(rows * count);

  double* operator[](Index column) const { return &values[column * rows]; }
};

/// The reflection that folds `tail` into `head`, which it changes.
class Reflection {
 public:
  Reflection(double& head, const double* tail, Index length) : tail_(tail), length_(length) {
    const double square = kernels_.dot(tail, tail, length);
    // Rounding errors shrink at every fold of a sparse column, until their inverse would overflow.
    if (square < 1e-290) return;
    const double folded = -std::copysign(std::sqrt(head * head + square), head);
    pivot_ = head - folded;
    factor_ = 1 / (folded * pivot_);
    head = folded;
  }

  void apply(double& head, double* tail) const {
    if (factor_ == 0) return;
    const double amount = factor_ * (pivot_ * head + kernels_.dot(tail_, tail, length_));
    head += amount * pivot_;
    kernels_.axpy(amount, tail_, tail, length_);
  }

 private:
  const ProductKernels<double>& kernels_ = ProductKernels<double>::get();
  const double* tail_;
  Index length_;
  double pivot_ = 0;
  double factor_ = 0;
};

/// Makes `triangle` the R of itself stacked on the first `length` rows of `block`.
void fold(const Columns& triangle, const Columns& block, Index length) {
  // Several reflections go through each later column while it is in the cache.
  constexpr Index width = 16;
  std::vector<Reflection> reflections;
  for (Index left = 0; left < triangle.count; left += width) {
    reflections.clear();
    for (Index j = left; j < triangle.count; ++j) {
      for (Index k = 0; k < std::ssize(reflections); ++k) {
        reflections[k].apply(triangle[j][left + k], block[j]);
      }
      if (j < left + width) reflections.emplace_back(triangle[j][j], block[j], length);
    }
  }
}

/// The weighted columns (1, x − shift, y − shift), or a triangle with the same products.
Columns reduce_rows(const Sample& sample, const Vector& weights, const Vector& shift, Team& team,
                    const Progress& progress) {
  const Index count = sample.x.columns + 2;
  const bool tall = sample.x.rows > count;
  const Index height = std::min(sample.x.rows, count);
  const double bytes = 8.0 * static_cast<double>(height) * static_cast<double>(count);
  require_memory(bytes, "least squares on so many columns");
  if (sample.x.is_streamed && bytes > sample.x.gram_bytes) {
    throw InputError(fmt::format("least squares on {} columns needs a --memory-limit of {:.0f}M",
                                 sample.x.columns, std::ceil(2 * bytes / (1 << 20))));
  }
  Team alone(1);
  Team& crew =
      tall && sample.x.entries > 1e5 && bytes * team.size() < sample.x.gram_bytes ? team : alone;
  std::vector<Columns> triangles;
  std::vector<Columns> blocks;
  for (int worker = 0; worker < crew.size(); ++worker) {
    triangles.push_back({height, count});
    blocks.push_back({tall ? block_rows : 0, count});
  }
  const auto add_rows = [&](const auto& x, Index first, Index top, int worker) {
    const Index length = std::min(block_rows, x.rows - top);
    const Columns& to = tall ? blocks[worker] : triangles[0];
    for (Index i = 0; i < length; ++i) {
      const Index row = first + top + i;
      const Index at = tall ? i : row;
      const double root = std::sqrt(weights[row]);
      to[0][at] = sample.intercept ? root : 0;
      for (Index j = 0; j < x.columns; ++j) to[j + 1][at] = root * (x(top + i, j) - shift[j]);
      to[count - 1][at] = root * (sample.y[row] - shift.back());
    }
    if (tall) fold(triangles[worker], to, length);
    if (worker == 0) progress(1.0 * (first + top) / sample.x.rows);
  };
  sample.x.each_block([&](const Block& block, Index first) {
    const auto add_block = [&](const auto& x) {
      crew.for_each(ceil_div(x.rows, block_rows), [&](Index index, int worker) {
        add_rows(x, first, index * block_rows, worker);
      });
    };
    std::visit(add_block, block);
  });
  for (int worker = 1; worker < crew.size(); ++worker) fold(triangles[0], triangles[worker], count);
  return std::move(triangles[0]);
}

void back_substitute(const Columns& r, const Shape& kept, Vector& x) {
  for (Index k = std::ssize(x) - 1; k >= 0; --k) {
    x[k] /= r[kept[k]][k];
    ProductKernels<double>::get().axpy(-x[k], r[kept[k]], x.data(), k);
  }
}

/// Triangularises the columns in order, skipping any that the earlier ones explain to within
/// rounding. Returns those kept.
Shape independent_columns(const Columns& r, const Vector& shift, const Vector& factors,
                          double storage_error) {
  const auto& kernels = ProductKernels<double>::get();
  Shape kept;
  Vector sizes(r.count);
  std::vector<Reflection> reflections;
  for (Index j = 0; j < r.count; ++j) {
    const double norm = std::sqrt(kernels.dot(r[j], r[j], r.rows));
    const Index rank = std::ssize(kept);
    for (Index k = 0; k < rank; ++k) reflections[k].apply(r[j][k], r[j] + k + 1);
    if (j + 1 == r.count || (j > 0 && !factors.empty() && std::isinf(factors[j - 1]))) continue;
    const double rest = std::sqrt(kernels.dot(r[j] + rank, r[j] + rank, r.rows - rank));
    if (rest <= 1e-12 * norm + (j > 0 ? 1e-15 * std::abs(shift[j - 1]) : 0)) continue;
    if (j > 0) sizes[j] = std::hypot(norm, shift[j - 1]);
    if (storage_error > 0 && rest < 1e-2 * norm) {
      // Every column in the combination that nearly gives this one brings its own rounding.
      Vector shares(r[j], r[j] + rank);
      back_substitute(r, kept, shares);
      double size = sizes[j];
      for (Index k = 0; k < rank; ++k) size += std::abs(shares[k]) * sizes[kept[k]];
      if (rest <= storage_error * size) continue;
    }
    reflections.emplace_back(r[j][rank], r[j] + rank + 1, r.rows - rank - 1);
    kept.push_back(j);
  }
  return kept;
}

/// A column, and the share of its norm that earlier ones leave unexplained.
struct NearCopy {
  Index column;
  double difference;
};

std::optional<NearCopy> find_near_copy(const Sample& sample, std::span<const Term> terms,
                                       Team& team, const Progress& progress) {
  const auto& kernels = ProductKernels<double>::get();
  Vector shift(terms.size());
  if (sample.intercept) shift = sample.x.moments(sample.weights, team).means;
  shift.push_back(0);
  const Columns r = reduce_rows(sample, sample.weights, shift, team, progress);
  // The error of the reflections grows slowly with the blocks of rows that they fold.
  const double rounding = 0x1p-52 * (4 + std::sqrt(1.0 * sample.x.rows / block_rows));
  // Newton steps find any descent along a wider difference than this.
  constexpr double resolved = 3e-9;
  Shape kept;
  Vector norms(r.count);
  std::vector<Reflection> reflections;
  for (Index j = sample.intercept ? 0 : 1; j + 1 < r.count && std::ssize(kept) < r.rows; ++j) {
    if (j > 0 && terms[j - 1].is_fixed()) continue;
    norms[j] = std::sqrt(kernels.dot(r[j], r[j], r.rows));
    const Index rank = std::ssize(kept);
    for (Index k = 0; k < rank; ++k) reflections[k].apply(r[j][k], r[j] + k + 1);
    const double rest = std::sqrt(kernels.dot(r[j] + rank, r[j] + rank, r.rows - rank));
    Vector shares(r[j], r[j] + rank);
    back_substitute(r, kept, shares);
    double size = 0;
    double stored_size = 0;
    // Whether the bounds leave the coefficients free to go along the difference, and against it.
    std::array<bool, 2> is_open = {true, true};
    for (Index k = 0; k <= rank; ++k) {
      const Index column = k < rank ? kept[k] : j;
      if (column == 0) continue;
      const double share = k < rank ? -shares[k] : 1;
      size += std::abs(share) * norms[column];
      stored_size += std::abs(share) * std::hypot(norms[column], shift[column - 1]);
      if (std::abs(share) * norms[column] < 1e-4 * norms[j]) continue;
      is_open[share > 0 ? 0 : 1] &= std::isinf(terms[column - 1].upper);
      is_open[share > 0 ? 1 : 0] &= std::isinf(terms[column - 1].lower);
    }
    if (rest > std::max(resolved * size, rounding * stored_size)) {
      reflections.emplace_back(r[j][rank], r[j] + rank + 1, r.rows - rank - 1);
      kept.push_back(j);
    } else if (rest > rounding * stored_size && (is_open[0] || is_open[1])) {
      return NearCopy{j - 1, rest / norms[j]};
    }
  }
  return std::nullopt;
}

}  // namespace

void refuse_near_copies(const Sample& sample, std::span<const Term> terms, Team& team,
                        const Progress& progress) {
  const Matrix& x = sample.x;
  Shape free;
  std::vector<Term> free_terms;
  for (Index j = 0; j < x.columns; ++j) {
    if (std::isfinite(terms[j].upper - terms[j].lower)) continue;
    free.push_back(j);
    free_terms.push_back(terms[j]);
  }
  const Index count = std::ssize(free);
  constexpr Index most_columns = 8192;
  if (count < 2 || count > most_columns) return;
  std::optional<NearCopy> found;
  if (count < x.columns && 8.0 * count * x.rows < x.gram_bytes / 2) {
    const Array values({count, x.rows}, DType::float64);
    x.read_columns(free, values.data<double>());
    const Data data = Dense{values, true};
    found = find_near_copy({*Matrix::create(data), sample.y, sample.weights, sample.intercept, {}},
                           free_terms, team, progress);
    if (found) found->column = free[found->column];
  } else if (8.0 * (x.columns + 2) * std::min(x.rows, x.columns + 2) < x.gram_bytes) {
    found = find_near_copy(sample, terms, team, progress);
  }
  if (!found) return;
  throw ConvergenceError(fmt::format(
      "column {} has next to no penalty, and differs by only {:.0e} of its size from a copy or "
      "combination of other such columns, so the fit cannot be certified in float64. Drop it, "
      "penalise it more, or replace it by that difference",
      sample.names.empty() ? std::to_string(found->column + 1)
                           : "'" + sample.names[found->column] + "'",
      found->difference));
}

LeastSquares least_squares(const Sample& sample, const Vector& weights, double weight_scale,
                           double storage_error, const Options& options, Team& team,
                           const Progress& progress) {
  const auto& kernels = ProductKernels<double>::get();
  const Index p = sample.x.columns;
  Vector shift = sample.x.moments(weights, team).means;
  shift.push_back(sample.y[std::ranges::max_element(weights) - weights.begin()]);
  if (!std::isfinite(std::reduce(shift.begin(), shift.end())))
    sample.x.reject_numbers(sample.names);
  if (!sample.intercept) shift.assign(p + 1, 0);
  const Columns r = reduce_rows(sample, weights, shift, team, progress);
  if (!std::isfinite(kernels.dot(r[0], r[0], r.values.size())))
    sample.x.reject_numbers(sample.names);
  const Shape kept = independent_columns(r, shift, options.penalty_factors, storage_error);
  const Index rank = std::ssize(kept);

  const double* target = r[p + 1];
  const auto square_from = [&](Index row) {
    return kernels.dot(target + row, target + row, r.rows - row);
  };
  const double residual_square = square_from(rank);
  const double total = square_from(sample.intercept ? 1 : 0);
  const auto rows = static_cast<double>(std::ssize(weights) - std::ranges::count(weights, 0.0));
  const double variance = rows > rank ? residual_square / (rows - rank) : NAN;
  Vector b(target, target + rank);
  back_substitute(r, kept, b);

  // The covariance is the variance times R⁻¹ R⁻ᵀ, and the intercept is `lever`·b.
  Vector lever(rank);
  for (Index k = 0; k < rank; ++k) lever[k] = kept[k] == 0 ? 1 : -shift[kept[k] - 1];
  Vector spreads(rank);
  double intercept_spread = 0;
  for (Index k = 0; k < rank; ++k) {
    Vector column(k + 1);
    column[k] = 1;
    back_substitute(r, kept, column);
    for (Index i = 0; i <= k; ++i) spreads[i] += column[i] * column[i];
    intercept_spread += std::pow(kernels.dot(lever.data(), column.data(), k + 1), 2);
  }

  LeastSquares result;
  result.point.intercept = shift.back() + kernels.dot(lever.data(), b.data(), rank);
  result.point.r_squared = total > 0 ? 1 - residual_square / total : 1;
  result.statistics = {Vector(p, NAN), std::sqrt(variance * intercept_spread),
                       std::sqrt(variance * rows * weight_scale), rank};
  for (Index k = sample.intercept ? 1 : 0; k < rank; ++k) {
    result.point.columns.push_back(kept[k] - 1);
    result.point.coefficients.push_back(b[k]);
    result.statistics.standard_errors[kept[k] - 1] = std::sqrt(variance * spreads[k]);
  }
  return result;
}

}  // namespace skerry::regress
