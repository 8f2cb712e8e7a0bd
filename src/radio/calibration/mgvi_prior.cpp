#include "radio/calibration/mgvi_prior.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/kernels/maths.hpp"
#include "skerry/error.hpp"
#include "solve/conjugate_gradient.hpp"

namespace skerry::radio {
namespace {

/// The deviation of each column's constant: a factor of e, and about any phase.
constexpr ByPart<double> constant_deviations = {1, 3};

double dot(const Floats& a, const Floats& b) {
  double total = 0;
  for (std::size_t first = 0; first < a.size();) {
    std::array<float, lanes> sums = {};
    for (const std::size_t end = std::min(a.size(), first + 4096); first < end; first += lanes) {
      for (Index lane = 0; lane < lanes; ++lane) sums[lane] += a[first + lane] * b[first + lane];
    }
    total += std::reduce(sums.begin(), sums.end(), 0.0);
  }
  return total;
}

}  // namespace

WeightProfile::WeightProfile(const Floats& diagonal, const GainGrid& grid)
    : by_column(grid.columns()),
      by_axis{std::vector<double>(grid.times), std::vector<double>(grid.frequencies)} {
  double total = 0;
  for (Index cell = 0; cell < grid.cells(); ++cell) {
    double sum = 0;
    for (Index column = 0; column < grid.columns(); ++column) {
      by_column[column] +=
          diagonal[cell * grid.columns() + column] / static_cast<double>(grid.cells());
      sum += diagonal[cell * grid.columns() + column];
    }
    by_axis[0][cell / grid.frequencies] += sum;
    by_axis[1][cell % grid.frequencies] += sum;
    total += sum;
  }
  for (std::vector<double>& weights : by_axis) {
    for (double& weight : weights)
      weight = weight * static_cast<double>(weights.size()) / total + 1e-9;
  }
}

GainPrior::GainPrior(Part part, const PriorScales& scales, const GridAxes& axes,
                     const GainGrid& grid, const WeightProfile& weights, Team& team)
    : part_(part), grid_(grid), team_(team) {
  const double variance = scales.deviation * scales.deviation;
  // Weighted sums over an axis, of each mode's square and of the mode itself.
  std::array<std::vector<double>, 2> squares, sums;
  team.for_each(2, [&](Index axis, int) {
    // What the root leaves out must be small beside the posterior's variance.
    const double cells = std::clamp(scales.covariances[axis].scale / usual_step(axes[axis]), 1.0,
                                    static_cast<double>(axes[axis].size())) *
                         static_cast<double>(axes[1 - axis].size());
    const double precision =
        variance * scales.covariances[1 - axis](0) * std::ranges::max(weights.by_column) * cells;
    Root root = covariance_root(axes[axis], scales.covariances[axis],
                                std::clamp(0.03 / precision, 1e-10, 1e-3));
    orthogonalise(root, weights.by_axis[axis]);
    const Index count = std::ssize(axes[axis]), rank = ranks_[axis] = std::ssize(root) + 1;
    root.emplace_back(count, 1);
    roots_[axis].resize(count * rank);
    transposes_[axis].resize(count * rank);
    squares[axis].resize(rank);
    sums[axis].resize(rank);
    for (Index k = 0; k < rank; ++k) {
      for (Index i = 0; i < count; ++i) {
        roots_[axis][i * rank + k] = transposes_[axis][k * count + i] =
            static_cast<float>(root[k][i]);
        squares[axis][k] += weights.by_axis[axis][i] * root[k][i] * root[k][i];
        sums[axis][k] += weights.by_axis[axis][i] * root[k][i];
      }
    }
  });

  const Index width = grid.columns(), last = modes() - 1;
  deviations_.resize(modes());
  used_.resize(width);
  reciprocals_.resize(modes() * width);
  couplings_.resize(modes() * width);
  const double constant = constant_deviations[part];
  deviations_[last] = static_cast<float>(constant);
  for (Index column = 0; column < width; ++column) {
    const double weight = weights.by_column[column];
    if (!(weight > 0)) continue;
    used_[column] = 1;
    // The constant overlaps the other modes, so the matrix is an arrowhead.
    double rest = weight * constant * constant * squares[0].back() * squares[1].back();
    for (Index i = 0; i + 1 < ranks_[0]; ++i) {
      for (Index j = 0; j + 1 < ranks_[1]; ++j) {
        const Index mode = i * ranks_[1] + j;
        const double pivot = 1 + weight * variance * squares[0][i] * squares[1][j];
        const double overlap = weight * scales.deviation * constant * sums[0][i] * sums[1][j];
        deviations_[mode] = static_cast<float>(scales.deviation);
        reciprocals_[mode * width + column] = static_cast<float>(1 / pivot);
        couplings_[mode * width + column] = static_cast<float>(overlap / pivot);
        rest -= overlap * overlap / pivot;
        determined_ += 1 - 1 / pivot;
      }
    }
    reciprocals_[last * width + column] = static_cast<float>(1 / (1 + std::max(rest, 0.0)));
    ++determined_;
  }
}

void GainPrior::multiply_in_time(const Floats& matrix, Index rows, const Floats& from,
                                 Floats& to) const {
  constexpr Index block = 8 * lanes;
  const Index inner = std::ssize(matrix) / rows, length = std::ssize(to) / rows;
  team_.for_each(ceil_div(length, block), [&](Index index, int) {
    const Index first = index * block, count = std::min(block, length - first);
    MathsKernels<float>::get().multiply_add({matrix.data(), rows, inner, inner},
                                            {&from[first], inner, count, length},
                                            {&to[first], rows, count, length});
  });
}

Floats GainPrior::expand_in_time(const Floats& xi) const {
  const Index length = std::ssize(xi) / modes();
  Floats scaled(xi.size()), result = halfway(length / grid_.columns());
  for (Index mode = 0; mode < modes(); ++mode) {
    const float deviation = deviations_[mode];
    for (Index i = mode * length; i < (mode + 1) * length; ++i) scaled[i] = deviation * xi[i];
  }
  multiply_in_time(roots_[0], grid_.times, scaled, result);
  return result;
}

Floats GainPrior::reduce_in_time(const Floats& halfway) const {
  const Index length = std::ssize(halfway) / (grid_.times * ranks_[1]);
  Floats xi(modes() * length);
  multiply_in_time(transposes_[0], ranks_[0], halfway, xi);
  for (Index mode = 0; mode < modes(); ++mode) {
    const float deviation = deviations_[mode];
    for (Index i = mode * length; i < (mode + 1) * length; ++i) xi[i] *= deviation;
  }
  return xi;
}

void GainPrior::expand_in_frequency(const Floats& halfway, Index time, float* cells) const {
  const Index rank = ranks_[1], length = std::ssize(halfway) / (grid_.times * rank);
  std::fill_n(cells, grid_.frequencies * length, 0.0F);
  MathsKernels<float>::get().multiply_add({roots_[1].data(), grid_.frequencies, rank, rank},
                                          {&halfway[time * rank * length], rank, length, length},
                                          {cells, grid_.frequencies, length, length});
}

void GainPrior::reduce_in_frequency(const float* cells, Index time, Floats& halfway) const {
  const Index rank = ranks_[1], length = std::ssize(halfway) / (grid_.times * rank);
  float* result = &halfway[time * rank * length];
  std::fill_n(result, rank * length, 0.0F);
  MathsKernels<float>::get().multiply_add(
      {transposes_[1].data(), rank, grid_.frequencies, grid_.frequencies},
      {cells, grid_.frequencies, length, length}, {result, rank, length, length});
}

Floats GainPrior::sandwich(const Floats& xi,
                           const std::function<void(Index, float*, float*)>& change) const {
  const Index length = std::ssize(xi) / modes();
  Floats halfway = expand_in_time(xi);
  std::vector<Floats> spaces(team_.size());
  team_.for_each(grid_.times, [&](Index time, int worker) {
    Floats& space = spaces[worker];
    space.resize((grid_.frequencies + 2) * length);
    expand_in_frequency(halfway, time, space.data());
    for (Index i = 0; i < grid_.frequencies; ++i)
      change(time * grid_.frequencies + i, &space[i * length], &space[grid_.frequencies * length]);
    reduce_in_frequency(space.data(), time, halfway);
  });
  return reduce_in_time(halfway);
}

Floats GainPrior::field(const Floats& xi) const {
  const Floats halfway = expand_in_time(xi);
  const Index length = grid_.frequencies * grid_.columns();
  Floats result(grid_.times * length);
  for (Index time = 0; time < grid_.times; ++time)
    expand_in_frequency(halfway, time, &result[time * length]);
  return result;
}

void GainPrior::project(Floats& xi) const {
  const Index pitch = grid_.pitch(), length = std::ssize(xi) / modes();
  std::array<float, 2> shares = {};
  for (Index hand = 0; hand < grid_.hands && part_ == phases; ++hand)
    shares[hand] =
        1 / std::max(1.0F, std::reduce(&used_[hand * pitch], used_.data() + (hand + 1) * pitch));
  team_.for_rows(modes(), length, [&](Range range, int) {
    for (Index first = range.begin * length; first < range.end * length; first += pitch) {
      const Index hand = first / pitch % grid_.hands;
      const float* used = &used_[hand * pitch];
      float* values = &xi[first];
      const float kept = deviations_[first / length] > 0 ? 1 : 0;
      const float mean =
          part_ == phases ? shares[hand] * std::transform_reduce(values, values + pitch, used, 0.0F)
                          : 0;
      for (Index p = 0; p < pitch; ++p) values[p] = kept * used[p] * (values[p] - mean);
    }
  });
}

void GainPrior::precondition(const Floats& residual, Floats& result) const {
  const Index width = grid_.columns(), length = std::ssize(residual) / modes(), last = modes() - 1;
  team_.for_each(length / width, [&](Index row, int) {
    Floats constant(&residual[last * length + row * width],
                    residual.data() + last * length + (row + 1) * width);
    for (Index mode = 0; mode < last; ++mode) {
      const float *from = &residual[mode * length + row * width],
                  *coupling = &couplings_[mode * width];
      for (Index i = 0; i < width; ++i) constant[i] -= coupling[i] * from[i];
    }
    for (Index i = 0; i < width; ++i)
      result[last * length + row * width + i] = constant[i] *= reciprocals_[last * width + i];
    for (Index mode = 0; mode < last; ++mode) {
      const Index first = mode * length + row * width;
      const float *reciprocal = &reciprocals_[mode * width], *coupling = &couplings_[mode * width];
      for (Index i = 0; i < width; ++i)
        result[first + i] = reciprocal[i] * residual[first + i] - coupling[i] * constant[i];
    }
  });
  project(result);
}

/// All the rows as one system, since they share a matrix.
class GainPrior::System final : public PreconditionedSystem {
 public:
  System(const GainPrior& prior, const GainLikelihood& likelihood, Floats b, double tolerance)
      : solution(b.size()),
        prior_(prior),
        likelihood_(likelihood),
        rows_(std::ssize(b) / prior.size(1)),
        enough_(tolerance * tolerance * prior.determined() * static_cast<double>(rows_)),
        residual_(std::move(b)),
        preconditioned_(solution),
        direction_(solution) {
    prior.project(residual_);
  }

  bool converged() override {
    // The matrix is at least I, so the residual bounds the error. That bound is very loose for
    // strong data, where the preconditioner gives a second one, with room for its own error.
    prior_.precondition(residual_, preconditioned_);
    product_ = dot(residual_, preconditioned_);
    return product_ <= 1e-4 * enough_ || dot(residual_, residual_) <= enough_;
  }

  double precondition() override { return product_; }

  double search(double beta) override {
    const auto share = static_cast<float>(beta);
    for (std::size_t i = 0; i < direction_.size(); ++i)
      direction_[i] = preconditioned_[i] + share * direction_[i];
    image_ = prior_.sandwich(direction_, [&](Index cell, float* values, float* space) {
      likelihood_.apply_metric(prior_.part_, cell, values, rows_, space);
    });
    std::ranges::transform(image_, direction_, image_.begin(), std::plus());
    return dot(image_, direction_);
  }

  void step(double alpha) override {
    const auto size = static_cast<float>(alpha);
    for (std::size_t i = 0; i < solution.size(); ++i) solution[i] += size * direction_[i];
    for (std::size_t i = 0; i < solution.size(); ++i) residual_[i] -= size * image_[i];
    // Rounding would build up a common phase, which no step removes.
    if (prior_.part_ == phases) prior_.project(residual_);
  }

  Floats solution;

 private:
  const GainPrior& prior_;
  const GainLikelihood& likelihood_;
  Index rows_;
  double enough_, product_ = 0;
  Floats residual_, preconditioned_, direction_, image_;
};

Floats GainPrior::solve(const GainLikelihood& likelihood, Floats b, double tolerance) const {
  System system(*this, likelihood, std::move(b), tolerance);
  const auto iterations = conjugate_gradient(system, 5000);
  if (!iterations) {
    throw ConvergenceError(
        "MGVI's linear solve did not converge; use longer intervals, or --method gauss-newton");
  }
  return std::move(system.solution);
}

}  // namespace skerry::radio
