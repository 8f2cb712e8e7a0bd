#pragma once

#include <span>
#include <vector>

#include "skerry/array.hpp"

namespace skerry::radio {

/// The covariance of a Gaussian process along time or frequency.
struct Covariance {
  enum class Form { gaussian, matern_5_2, matern_3_2 };

  double scale = 1;
  Form form = Form::gaussian;
  /// The variance of a part that does not vary along this axis, beside 1 for the part that does.
  double constant = 0;

  double operator()(double distance) const;
};

/// The columns of a matrix A, with A Aᵀ the covariance at some points.
using Root = std::vector<std::vector<double>>;

/// By Cholesky's method with pivots, until no point has over `tolerance` of its variance left.
Root covariance_root(std::span<const double> points, const Covariance& covariance,
                     double tolerance);

/// Rotates the columns, which keeps A Aᵀ, until Aᵀ diag(weights) A is nearly diagonal.
void orthogonalise(Root& root, std::span<const double> weights);

}  // namespace skerry::radio
