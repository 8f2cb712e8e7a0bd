#include "regress/loss.hpp"

#include <cstring>

#include "regress/active_set.hpp"
#include "regress/matrix.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

// An odd number of cache lines in a row keeps neighbouring rows in different cache sets.
Index step_for(Index size) { return ((ceil_div(size, batch) + 1) | 1) * batch; }

Lanes square_norm(const Residual& r) {
  Lanes squares = DescentKernels::get().dot(r.values, r.values);
  for (Index lane = 0; lane < batch; ++lane) squares[lane] -= r.offset[lane] * r.offset[lane];
  return squares;
}

}  // namespace

double Loss::gradient(const Vector& b, Vector& g) {
  Panel point(b.size());
  Panel slope;
  for (std::size_t j = 0; j < b.size(); ++j) point[j][0] = b[j];
  const double square = gradient(point, slope)[0];
  g.resize(b.size());
  for (std::size_t j = 0; j < b.size(); ++j) g[j] = slope[j][0];
  return square;
}

void Loss::copy_to(Gpu& /*gpu*/) {
  throw InputError(
      "Jacobi steps on a GPU need a Gram matrix, but these columns are too many or too nearly "
      "dependent for one; use --device cpu");
}

GramLoss::GramLoss(Index capacity, double target_square, Team& team)
    : gram_(capacity * step_for(capacity)), target_square_(target_square), team_(team) {}

void GramLoss::reserve(Index size) {
  const Index old = step_;
  step_ = step_for(size);
  const Index length = std::ssize(correlations);
  for (Index i = length - 1; i > 0 && step_ > old; --i) {
    std::memmove(row(i), &gram_[i * old], length * sizeof(double));
  }
}

Strided<double> GramLoss::matrix() const {
  return {gram_.data(), std::ssize(correlations), std::ssize(correlations), step_, 1};
}

void GramLoss::copy_to(Gpu& gpu) {
  if (correlations.empty() || resident_gram()) return;
  resident_.reset();
  resident_ = {{matrix(), gpu}, {correlations, &gpu}};
}

const ResidentGram* GramLoss::resident_gram() const {
  const bool current = resident_ && resident_->correlations.size() == std::ssize(correlations);
  return current ? &*resident_ : nullptr;
}

Lanes GramLoss::gradient(const Panel& b, Panel& g) {
  g.assign(b.size(), {});
  if (const ResidentGram* copy = resident_gram()) {
    copy->gram.add_transposed_product(b.data(), g);
  } else {
    multiply_panel(matrix(), b.data(), g.data(), team_);
  }
  Lanes squares;
  squares.fill(target_square_);
  for (std::size_t j = 0; j < b.size(); ++j) {
    for (Index lane = 0; lane < batch; ++lane) {
      g[j][lane] = correlations[j] - g[j][lane];
      squares[lane] -= b[j][lane] * (correlations[j] + g[j][lane]);
    }
  }
  return squares;
}

double GramLoss::gradient(const Vector& b, Vector& g) {
  const auto& kernels = ProductKernels<double>::get();
  const Index size = std::ssize(b);
  g = correlations;
  for (Index j = 0; j < size; ++j) {
    if (b[j] != 0) kernels.axpy(-b[j], row(j), g.data(), size);
  }
  return target_square_ - kernels.dot(b.data(), correlations.data(), size) -
         kernels.dot(b.data(), g.data(), size);
}

// The products with coordinates that are already updated also give bᵀ G b, at no cost.
Lanes GramLoss::sweep(Panel& b, const Term* terms, const Lanes& lambda) {
  const auto& products = ProductKernels<double>::get();
  const auto& descent = DescentKernels::get();
  const Strided<double> gram = matrix();
  Lanes squares;
  squares.fill(target_square_);
  for (Index first = 0; first < gram.rows; first += batch) {
    const Index count = std::min(batch, gram.rows - first);
    const Strided<double> own = gram.part(first, count, first, count);
    alignas(64) Lanes earlier[batch] = {};
    alignas(64) Lanes all[batch];
    products.multiply(gram.part(first, count, 0, first), {flat(b)}, earlier->data(), batch);
    std::ranges::copy(earlier, all);
    products.multiply(gram.part(first, count, first, gram.rows - first), {b[first].data()},
                      all->data(), batch);
    descent.relax_block(own, &correlations[first], all, terms + first, lambda, &b[first]);
    alignas(64) Lanes within[batch] = {};
    products.multiply(own, {b[first].data()}, within->data(), batch);
    for (Index j = 0; j < count; ++j) {
      for (Index lane = 0; lane < batch; ++lane) {
        squares[lane] += b[first + j][lane] *
                         (within[j][lane] + 2 * (earlier[j][lane] - correlations[first + j]));
      }
    }
  }
  return squares;
}

void GramLoss::cross(Index column, std::span<const Index> others, double* out) {
  const double* products = row(column);
  for (const Index other : others) *out++ = products[other];
}

double GramLoss::sweep_cost() const {
  const auto size = static_cast<double>(correlations.size());
  return size * (size / 6 + 20) + 200;
}

ResidualLoss::ResidualLoss(const Vector& target, Columns columns)
    : target_(target), columns_(std::move(columns)) {}

void ResidualLoss::residual(const Panel& b, Residual& r) const {
  r.values.resize(target_.size());
  r.offset = {};
  for (std::size_t i = 0; i < target_.size(); ++i) r.values[i].fill(target_[i]);
  columns_([&](std::span<const Column> run, Index first) {
    DescentKernels::get().subtract(run, &b[first], r);
  });
}

Lanes ResidualLoss::gradient(const Panel& b, Panel& g) {
  residual(b, fresh_);
  g.resize(b.size());
  columns_([&](std::span<const Column> run, Index first) {
    DescentKernels::get().correlate(run, fresh_, &g[first]);
  });
  return square_norm(fresh_);
}

void ResidualLoss::begin(const Panel& b) {
  residual(b, current_);
  previous_ = current_;
}

void ResidualLoss::extrapolate(const Lanes& beta) {
  const auto& kernels = DescentKernels::get();
  kernels.extrapolate(beta, current_.values.data(), previous_.values.data(), std::ssize(target_));
  kernels.extrapolate(beta, &current_.offset, &previous_.offset, 1);
}

Lanes ResidualLoss::sweep(Panel& b, const Term* terms, const Lanes& lambda) {
  columns_([&](std::span<const Column> run, Index first) {
    DescentKernels::get().relax_columns(run, terms + first, lambda, &b[first], current_);
  });
  return square_norm(current_);
}

void ResidualLoss::build_kernel() {
  constexpr Index depth = 128;
  const Index n = std::ssize(target_);
  const Index panels = ceil_div(n, batch);
  GramLoss& kernel = kernel_.emplace(n, 0, alone_);
  kernel.reserve(n);
  kernel.correlations = target_;
  Panel scaled(panels * depth);
  columns_([&](std::span<const Column> run, Index first) {
    for (Index left = 0; left < std::ssize(run); left += depth) {
      const Index count = std::min(depth, std::ssize(run) - left);
      for (Index k = 0; k < count; ++k) {
        const double factor = 1 / kernel_ridges_[first + left + k];
        for (Index i = 0; i < n; ++i) {
          scaled[i / batch * depth + k][i % batch] = factor * run[left + k].values[i];
        }
      }
      ProductKernels<double>::get().multiply({run[left].values, n, count, 1, n},
                                             {flat(scaled), panels, depth * batch}, kernel.row(0),
                                             kernel.step());
    }
  });
}

// b = D⁻¹ Zᵀ a, where (Z D⁻¹ Zᵀ + λ) a = y.
bool ResidualLoss::solve_dual(std::span<const Term> terms, const Lanes& lambda, Panel& b) {
  const Index n = std::ssize(target_);
  if (std::ssize(terms) < 2 * n || 32.0 * n * n > dual_bytes || lambda.back() == 0) return false;
  Vector ridges;
  for (const Term& term : terms) {
    const bool plain =
        term.l1 == 0 && term.l2 > 0 && std::isinf(term.lower) && std::isinf(term.upper);
    if (!plain && !term.is_fixed()) return false;
    ridges.push_back(plain ? term.l2 : HUGE_VAL);
  }
  if (ridges != kernel_ridges_) {
    kernel_ridges_ = ridges;
    build_kernel();
  }
  const std::vector<Term> unit(n, {0, 1, -HUGE_VAL, HUGE_VAL});
  ActiveSet cholesky;
  Vector a(n);
  fresh_ = {Panel(n)};
  for (Index lane = 0; lane < batch && kernel_; ++lane) {
    if (lane == 0 || lambda[lane] != lambda[lane - 1])
      cholesky.solve(*kernel_, unit, lambda[lane], {0, -1, 0}, 2, a);
    for (Index i = 0; i < n; ++i) fresh_.values[i][lane] = a[i];
  }
  columns_([&](std::span<const Column> run, Index first) {
    DescentKernels::get().correlate(run, fresh_, &b[first]);
  });
  for (std::size_t j = 0; j < b.size(); ++j) {
    for (double& value : b[j]) value /= ridges[j];
  }
  return true;
}

void ResidualLoss::cross(Index column, std::span<const Index> others, double* out) {
  scattered_.resize(target_.size());
  columns_([&](std::span<const Column> run, Index) {
    const Column& x = run[column];
    for (Index k = 0; k < x.count; ++k) scattered_[x.rows ? x.rows[k] : k] = x.values[k];
    for (const Index other : others) {
      const Column& z = run[other];
      double sum =
          z.rows ? 0 : ProductKernels<double>::get().dot(z.values, scattered_.data(), z.count);
      for (Index k = 0; z.rows && k < z.count; ++k) sum += z.values[k] * scattered_[z.rows[k]];
      *out++ = sum - x.mean * z.mean;
    }
    for (Index k = 0; k < x.count; ++k) scattered_[x.rows ? x.rows[k] : k] = 0;
  });
}

}  // namespace skerry::regress
