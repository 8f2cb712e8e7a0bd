#pragma once

#include "regress/problem.hpp"

namespace skerry::regress {

/// Throws InputError if an option is out of range, or means nothing for the model.
void check_options(const Options& options, Index columns);

/// Throws InputError unless there are `count` values and all are finite.
void check_finite(std::span<const double> values, Index count, std::string_view what);

void check_stopping(double tolerance, Index max_iterations, std::optional<double> omega);

/// Scaled to sum to 1.
Vector checked_weights(const Options& options, Index rows);

/// The fold of each row, from 0.
std::vector<int> assign_folds(const Options& options, const Vector& weights);

constexpr bool is_adaptive(Model model) {
  return model == Model::adaptive_lasso || model == Model::adaptive_elastic_net ||
         model == Model::gaenet;
}

}  // namespace skerry::regress
