#pragma once

#include "field/problem.hpp"

// The four ways to solve a Problem, each in float32 and float64. The options are already checked.
namespace skerry::field {

template <class T>
Filtered conjugate_gradient_filter(Problem& problem, const FilterOptions& options,
                                   const Execution& execution, Team& team);

template <class T>
Posterior exact_sample(Problem& problem, const SampleOptions& options, const Execution& execution,
                       Team& team);

template <class T>
Filtered messenger_filter(Problem& problem, const FilterOptions& options,
                          const Execution& execution, Team& team);

template <class T>
Posterior messenger_sample(Problem& problem, const SampleOptions& options,
                           const Execution& execution, Team& team);

}  // namespace skerry::field
