#include "regress/cross_products.hpp"

#include <numeric>

namespace skerry::regress {
namespace {

/// Rows that are packed at once; their panels then stay in the second-level cache.
constexpr Index depth = 160;

Index side_for(Index columns) { return (ceil_div(columns + 2, batch) | 1) * batch; }

/// Every column is in the working set from the start.
class CompleteProblem final : public Problem {
 public:
  CompleteProblem(Scaling initial, Team& team)
      : Problem(std::move(initial)),
        gram(std::ssize(scaling.norms), scaling.target_norm * scaling.target_norm, team) {
    gram.reserve(std::ssize(scaling.norms));
    members.resize(scaling.norms.size());
    std::iota(members.begin(), members.end(), 0);
  }

  Loss& loss() override { return gram; }
  void admit(std::span<const Index> /*columns*/) override {}
  void full_gradient(const Panel& b, Panel& g) override { gram.gradient(b, g); }

  GramLoss gram;
};

/// Adds the lower triangle of PᵀP to `sums`, for `count` packed rows P.
void add_square(const double* packed, Index count, Index panels, double* sums, Index side) {
  constexpr Index step = (depth + 1) * batch;
  constexpr Index band = 72;
  for (Index left = 0; left < panels; left += band) {
    for (Index panel = left; panel < panels; ++panel) {
      ProductKernels<double>::get().multiply(
          {packed + panel * step, batch, count, 1, batch},
          {packed + left * step, std::min(band, panel + 1 - left), step},
          sums + (panel * side + left) * batch, side);
    }
  }
}

/// The rows of a block that starts at row `first`.
std::vector<Shape> rows_by_group(std::span<const int> groups, int count, Index first, Range range) {
  std::vector<Shape> rows(count);
  for (Index i = range.begin; i < range.end; ++i)
    rows[groups.empty() ? 0 : groups[first + i]].push_back(i);
  return rows;
}

}  // namespace

double CrossProducts::bytes(Index columns, int count) {
  return 8.0 * count * std::pow(static_cast<double>(side_for(columns)), 2);
}

CrossProducts::CrossProducts(const Sample& sample, std::span<const int> groups, int count,
                             Team& team, const Execution& execution)
    : columns_(sample.x.columns),
      side_(side_for(columns_)),
      count_(count),
      intercept_(sample.intercept),
      sums_(count * side_ * side_) {
  // Sums about one of the column's own values lose no digits to a large offset.
  const Index heaviest = std::ranges::max_element(sample.weights) - sample.weights.begin();
  shift_ = sample.x.read_row(heaviest);
  shift_.push_back(sample.y[heaviest]);

  if (Gpu* gpu = Gpu::of(execution)) {
    add_on_gpu(sample, groups, *gpu, execution);
  } else {
    add_on_cpu(sample, groups, team, execution);
  }
  Ranks::of(execution).sum(std::span(sums_.data(), sums_.size()));
  for (int group = 0; group < count; ++group) {
    for (Index j = 0; j <= columns_; ++j) {
      if (!std::isfinite(row(group, j)[j])) sample.x.reject_numbers(sample.names);
    }
  }
}

void CrossProducts::add_on_cpu(const Sample& sample, std::span<const int> groups, Team& team,
                               const Execution& execution) {
  const bool shared = bytes(columns_, count_) * team.size() < sample.x.gram_bytes;
  Team alone(1);
  Team& crew = shared ? team : alone;
  constexpr Index step = (depth + 1) * batch;
  const Index panels = ceil_div(columns_ + 2, batch);
  std::vector<Buffer<double>> own_sums(crew.size());
  std::vector<Buffer<double>> packed(crew.size());
  const auto add_rows = [&](const auto& x, Index first, std::span<const Index> rows, int group,
                            int worker) {
    if (!packed[worker]) packed[worker] = Buffer<double>(panels * step);
    if (worker > 0 && !own_sums[worker]) own_sums[worker] = Buffer<double>(sums_.size());
    double* to = packed[worker].data();
    const auto column = [&](Index j) { return to + j / batch * step + j % batch; };
    double roots[depth];
    for (Index i = 0; i < std::ssize(rows); ++i) {
      roots[i] = std::sqrt(sample.weights[first + rows[i]]);
      column(columns_)[i * batch] = roots[i] * (sample.y[first + rows[i]] - shift_.back());
      column(columns_ + 1)[i * batch] = roots[i];
    }
    products_for(x).pack(x, rows, roots, shift_.data(), to, step);
    add_square(to, std::ssize(rows), panels,
               &(worker > 0 ? own_sums[worker] : sums_)[group * side_ * side_], side_);
  };
  sample.x.each_own_block(Ranks::of(execution), [&](const Block& block, Index first) {
    const auto add_block = [&](const auto& x) {
      const Index height = 4 * depth * count_;
      crew.for_each(ceil_div(x.rows, height), [&](Index index, int worker) {
        const Index end = std::min(x.rows, (index + 1) * height);
        if (worker == 0) execution.progress("Gram matrix", 1.0 * (first + end) / sample.x.rows);
        const auto rows = rows_by_group(groups, count_, first, {index * height, end});
        for (int group = 0; group < count_; ++group) {
          for (std::span<const Index> rest = rows[group]; !rest.empty();) {
            const Index size = ceil_div(std::ssize(rest), ceil_div(std::ssize(rest), depth));
            add_rows(x, first, rest.first(size), group, worker);
            rest = rest.subspan(size);
          }
        }
      });
    };
    std::visit(add_block, block);
  });
  for (const Buffer<double>& part : own_sums) {
    ProductKernels<double>::get().axpy(1, part.data(), sums_.data(), part.size());
  }
}

void CrossProducts::add_on_gpu(const Sample& sample, std::span<const int> groups, Gpu& gpu,
                               const Execution& execution) {
  const auto& kernels = gpu.kernels<GramKernels>();
  const Index size = kernels.parts_size(columns_ + 2, count_);
  gpu.require_memory(8.0 * static_cast<double>(size + side_ * side_), "the Gram matrix");
  const Buffer<double> parts(size, &gpu);
  const Buffer<double> triangle(side_ * side_, &gpu);
  const Buffer<double> shift(shift_, &gpu);
  const GramSums sums = {columns_ + 2, count_, parts.data()};
  // The rows pass through in pieces, so the data need not fit on the GPU.
  const Index height =
      std::clamp<Index>(static_cast<Index>(gpu.free_bytes()) / 64 / side_, 64, 32768);
  const auto add_piece = [&](const Block& piece, Index first, Index count) {
    std::vector<GroupedRows::Place> places;
    Shape starts = {0};
    for (const Shape& rows : rows_by_group(groups, count_, first, {0, count})) {
      for (const Index i : rows)
        places.push_back(
            {i, std::sqrt(sample.weights[first + i]), sample.y[first + i] - shift_.back()});
      starts.push_back(round_up(std::ssize(places), GroupedRows::unit));
      places.resize(starts.back());
    }
    const ResidentBlock x(piece, gpu);
    const Buffer<GroupedRows::Place> sorted(places, &gpu);
    const Buffer<Index> bounds(starts, &gpu);
    kernels.add_rows(x.view(), {sorted.data(), sorted.size(), bounds.data(), shift.data()}, sums);
  };
  sample.x.each_own_block(Ranks::of(execution), [&](const Block& block, Index first) {
    const auto add_block = [&](const auto& x) {
      for (Index top = 0; top < x.rows; top += height) {
        execution.progress("Gram matrix", 1.0 * (first + top) / sample.x.rows);
        const Index count = std::min(height, x.rows - top);
        add_piece(x.part(top, count, 0, columns_), first + top, count);
      }
    };
    std::visit(add_block, block);
  });
  for (int group = 0; group < count_; ++group) {
    kernels.read_sums(sums, group, triangle.data(), side_);
    triangle.read(std::span(&sums_[group * side_ * side_], side_ * side_));
  }
}

std::unique_ptr<Problem> CrossProducts::problem(int left_out, Team& team) const {
  const Index p = columns_;
  // Adding the kept groups, unlike subtracting the other from the total, cancels nothing.
  const auto kept = [&](Index i, Index begin, Index end) {
    Vector sum(end - begin);
    for (int group = 0; group < count_; ++group) {
      if (group == left_out) continue;
      ProductKernels<double>::get().axpy(1, row(group, i) + begin, sum.data(), end - begin);
    }
    return sum;
  };
  Vector drift = kept(p + 1, 0, p + 2);
  const double weight = drift.back();
  ColumnMoments moments = {shift_, Vector(p + 1)};
  for (Index j = 0; j <= p; ++j) {
    drift[j] /= weight;
    moments.means[j] += drift[j];
    const double square = kept(j, j, j + 1)[0] / weight;
    const double variance = square - drift[j] * drift[j];
    moments.variances[j] = variance > 1e-13 * square ? variance : 0;
  }
  const Vector restored = intercept_ ? Vector(p + 1) : moments.means;
  auto result = std::make_unique<CompleteProblem>(Scaling(std::move(moments), intercept_), team);
  Vector factors(p + 1, result->scaling.target_norm > 0 ? 1 : 0);
  for (Index j = 0; j < p; ++j) {
    factors[j] = result->scaling.norms[j] > 0 ? 1 / result->scaling.norms[j] : 0;
  }
  GramLoss& gram = result->gram;
  for (Index i = 0; i <= p; ++i) {
    Vector products = kept(i, 0, i);
    for (Index j = 0; j < i; ++j) {
      products[j] = (products[j] / weight - drift[i] * drift[j] + restored[i] * restored[j]) *
                    factors[i] * factors[j];
    }
    if (i == p) {
      gram.correlations = std::move(products);
      break;
    }
    for (Index j = 0; j < i; ++j) gram.row(i)[j] = gram.row(j)[i] = products[j];
    gram.row(i)[i] = 1;
  }
  return result;
}

double CrossProducts::error(int group, double intercept, std::span<const Index> columns,
                            std::span<const double> coefficients) const {
  // The residual of a row is v·u.
  Vector v(columns_ + 2);
  v[columns_] = 1;
  v.back() = shift_.back() - intercept;
  for (std::size_t k = 0; k < columns.size(); ++k) {
    v[columns[k]] = -coefficients[k];
    v.back() -= coefficients[k] * shift_[columns[k]];
  }
  double square = 0;
  for (Index i = 0; i < std::ssize(v); ++i) {
    if (v[i] == 0) continue;
    const double* sums = row(group, i);
    square += v[i] * (2 * ProductKernels<double>::get().dot(sums, v.data(), i) + sums[i] * v[i]);
  }
  return std::max(0.0, square) / row(group, columns_ + 1)[columns_ + 1];
}

}  // namespace skerry::regress
