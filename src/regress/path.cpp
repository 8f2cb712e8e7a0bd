#include "regress/path.hpp"

#include "regress/certificate.hpp"
#include "regress/jacobi_fit.hpp"

namespace skerry::regress {
namespace {

double entry_or(const Vector& values, Index j, double fallback) {
  return values.empty() ? fallback : values[values.size() == 1 ? 0 : j];
}

/// The objective's sⱼ for a column of unit norm.
double unit_of(const Scaling& scaling, const Options& options, Index j) {
  return (options.standardize ? scaling.deviations[j] : 1) / scaling.norms[j];
}

double target_unit(const Scaling& scaling) {
  return scaling.target_deviation > 0 ? scaling.target_deviation
                                      : (scaling.target_norm > 0 ? scaling.target_norm : 1);
}

/// Without an intercept, the target's norm may be mostly its mean, which must not hide the signal.
Accuracy accuracy_for(const Scaling& scaling, double tolerance) {
  const double least = std::max(1e-10 * scaling.target_deviation, 1e-13 * scaling.target_norm);
  return {scaling.target_norm, tolerance, least * least};
}

std::vector<Term> terms_of(const Scaling& scaling, const Penalty& penalty, double l1_ratio) {
  const Options& options = penalty.options;
  std::vector<Term> terms(scaling.norms.size());
  for (Index j = 0; j < std::ssize(terms); ++j) {
    const double factor = entry_or(options.penalty_factors, j, 1);
    const double weight = entry_or(penalty.adaptive_weights, j, 1);
    const double norm = scaling.norms[j];
    if (norm == 0 || std::isinf(factor) || (factor > 0 && weight >= penalty.weight_ceiling))
      continue;
    const double unit = unit_of(scaling, options, j);
    terms[j] = {.l1 = factor * weight * (penalty.is_gaenet ? (unit > 0 ? 1 : 0) : l1_ratio * unit),
                .l2 = factor * (penalty.is_gaenet ? options.lambda2 : 1 - l1_ratio) * unit * unit,
                .lower = entry_or(options.lower, j, -HUGE_VAL) * norm,
                .upper = entry_or(options.upper, j, HUGE_VAL) * norm};
  }
  return terms;
}

/// How hard the slope `g` pulls a coefficient away from 0, in a direction that it may take.
double pull(const Term& term, double g) {
  return std::max(term.upper > 0 ? g : 0, term.lower < 0 ? -g : 0);
}

/// Follows the path with a window of eight values of λ. One pass over the data checks all eight;
/// those certified leave the window, and the columns that spoiled the others join the working set.
class PathFollower {
 public:
  PathFollower(Problem& problem, const Penalty& penalty, std::vector<Term> terms,
               const Progress& progress)
      : problem_(problem),
        penalty_(penalty),
        options_(penalty.options),
        terms_(std::move(terms)),
        is_member_(terms_.size()),
        stopping_{accuracy_for(problem.scaling, options_.tolerance), options_.max_iterations,
                  [this, &progress] { progress(done_); }} {
    adopt_members();
    Shape always;
    for (Index j = 0; j < std::ssize(terms_); ++j) {
      if (is_outside(j) && (penalty.is_gaenet || terms_[j].l1 == 0)) always.push_back(j);
    }
    admit(always);
  }

  Path follow(std::span<const double> lambdas) {
    Path path;
    const Index count = std::ssize(lambdas);
    if (has_outsiders()) problem_.full_gradient(state_.b, slopes_);
    for (Index first = 0; first < count; first = std::ssize(path)) {
      done_ = static_cast<double>(first) / static_cast<double>(count);
      const Lanes old = state_.lambda;
      for (Index lane = 0; lane < batch; ++lane) {
        state_.lambda[lane] = lambdas[std::min(first + lane, count - 1)];
      }
      if (has_outsiders()) screen(old);
      warm_start(old);
      const Lanes gaps = solve();
      for (Index lane = 0; lane < batch && first + lane < count; ++lane) {
        if (!(gaps[lane] <= options_.tolerance)) break;
        path.push_back(point_at(lane, gaps[lane]));
      }
    }
    return path;
  }

  const Panel& coefficients() const { return state_.b; }

 private:
  bool is_outside(Index j) const { return is_member_[j] == 0 && !terms_[j].is_fixed(); }
  bool has_outsiders() const { return outsiders_ > 0; }

  void adopt_members() {
    for (std::size_t k = state_.terms.size(); k < problem_.members.size(); ++k) {
      is_member_[problem_.members[k]] = 1;
      state_.terms.push_back(terms_[problem_.members[k]]);
    }
    state_.b.resize(state_.terms.size());
    outsiders_ = 0;
    for (Index j = 0; j < std::ssize(terms_); ++j) outsiders_ += is_outside(j) ? 1 : 0;
  }

  void admit(std::span<const Index> columns) {
    problem_.admit(columns);
    adopt_members();
  }

  /// How far past the old window's end a straight line through it must reach for `lambda`.
  static double reach(const Lanes& old, Index anchor, double lambda) {
    const double span = old[anchor] - old.back();
    return span > 0 ? std::clamp((old.back() - lambda) / span, 0.0, 8.0) : 0;
  }

  /// Admits the columns that broke the last window, or whose slope is heading for the threshold.
  void screen(const Lanes& old) {
    constexpr double margin = 0.92;
    constexpr Index anchor = 4;
    const double lambda = state_.lambda.back();
    const double ahead = reach(old, anchor, lambda);
    std::vector<std::pair<double, Index>> candidates;
    for (Index j = 0; j < std::ssize(terms_); ++j) {
      if (!is_outside(j)) continue;
      const Lanes& g = slopes_[j];
      const double score =
          pull(terms_[j], g.back() + ahead * (g.back() - g[anchor])) / terms_[j].l1;
      if (score > margin * lambda) candidates.emplace_back(-score, j);
    }
    for (const auto& [score, j] : violators_) candidates.emplace_back(-score, j);
    const std::size_t most = std::max<std::size_t>(64, state_.terms.size());
    if (candidates.size() > most) {
      std::ranges::nth_element(candidates, candidates.begin() + most);
      candidates.resize(most);
    }
    Shape columns;
    for (const auto& [score, j] : candidates) columns.push_back(j);
    std::ranges::sort(columns);
    columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
    admit(columns);
  }

  /// A λ that stays in the window keeps its solution. New ones continue the path in a line.
  void warm_start(const Lanes& old) {
    constexpr Index anchor = batch - 3;
    std::array<Index, batch> source;
    Lanes ahead;
    for (Index lane = 0; lane < batch; ++lane) {
      source[lane] =
          std::min<Index>(std::ranges::find(old, state_.lambda[lane]) - old.begin(), batch - 1);
      ahead[lane] = reach(old, anchor, state_.lambda[lane]);
    }
    for (Lanes& b : state_.b) {
      const Lanes before = b;
      for (Index lane = 0; lane < batch; ++lane) {
        const double base = before[source[lane]];
        const double guess = base + ahead[lane] * (base - before[anchor]);
        b[lane] = guess * base > 0 ? guess : 0;
      }
    }
  }

  Lanes solve() {
    Loss& loss = problem_.loss();
    const bool by_jacobi = options_.solver == Solver::jacobi || penalty_.is_gaenet;
    if (by_jacobi && penalty_.gpu) loss.copy_to(*penalty_.gpu);
    if (by_jacobi && std::exchange(jacobi_size_, state_.b.size()) != state_.b.size()) {
      jacobi_ = {options_.omega ? *options_.omega : stable_omega(loss, state_.terms),
                 options_.omega.has_value()};
    }
    if (penalty_.is_gaenet) {
      Vector thetas;
      for (const Index j : problem_.members) {
        const double unit = terms_[j].l1 > 0 ? unit_of(problem_.scaling, options_, j) : 1;
        thetas.push_back(options_.theta * std::pow(target_unit(problem_.scaling) / unit, 2));
      }
      return solve_gaenet(loss, state_, thetas, options_.theta, stopping_, jacobi_);
    }
    if (by_jacobi) {
      solve_by_jacobi(loss, state_, stopping_, jacobi_);
      solver_.confirm(loss, state_, stopping_);
    } else {
      solver_.solve(loss, state_, stopping_);
    }
    return certify();
  }

  /// The gaps over all columns.
  Lanes certify() {
    violators_.clear();
    if (has_outsiders()) problem_.full_gradient(state_.b, slopes_);
    Lanes inverse;
    for (Index lane = 0; lane < batch; ++lane)
      inverse[lane] = 1 / std::max(state_.lambda[lane], 1e-100);
    std::vector<Term> terms = state_.terms;
    for (Index j = 0; has_outsiders() && j < std::ssize(terms_); ++j) {
      if (!is_outside(j)) continue;
      double high = 0;
      double low = 0;
      for (Index lane = 0; lane < batch; ++lane) {
        high = std::max(high, slopes_[j][lane] * inverse[lane]);
        low = std::min(low, slopes_[j][lane] * inverse[lane]);
      }
      const double strongest = std::max(pull(terms_[j], high), pull(terms_[j], low));
      if (strongest <= terms_[j].l1) continue;
      violators_.emplace_back(strongest / terms_[j].l1 / inverse[0], j);
      terms.push_back(terms_[j]);
    }
    Lanes gaps = {};
    for (Index lane = 0; lane < batch; ++lane) {
      Vector b = lane_of(state_.b, lane);
      Vector g = lane_of(state_.g, lane);
      b.resize(terms.size());
      for (const auto& [score, j] : violators_) g.push_back(slopes_[j][lane]);
      gaps[lane] = relative_gap(terms, state_.lambda[lane], b, g, state_.residual_square[lane],
                                stopping_.target_norm);
      // Only Newton steps can clear a column whose slope may be forgiven, so it must join first.
      if (!violators_.empty() &&
          !is_settled(terms, state_.lambda[lane], b, state_.residual_square[lane], stopping_)) {
        gaps[lane] = HUGE_VAL;
      }
    }
    return gaps;
  }

  PathPoint point_at(Index lane, double gap) const {
    const Scaling& scaling = problem_.scaling;
    const double total = scaling.target_norm * scaling.target_norm;
    PathPoint point;
    point.intercept = scaling.target_mean;
    point.gap = gap;
    point.r_squared = total > 0 ? 1 - std::max(0.0, state_.residual_square[lane]) / total : 1;
    for (std::size_t k = 0; k < state_.b.size(); ++k) {
      if (state_.b[k][lane] == 0) continue;
      const Index j = problem_.members[k];
      // Scaling back must not round a coefficient across its bound.
      const double value =
          std::clamp(state_.b[k][lane] / scaling.norms[j], entry_or(options_.lower, j, -HUGE_VAL),
                     entry_or(options_.upper, j, HUGE_VAL));
      point.columns.push_back(j);
      point.coefficients.push_back(value);
      point.intercept -= value * scaling.means[j];
    }
    return point;
  }

  Problem& problem_;
  const Penalty& penalty_;
  const Options& options_;
  std::vector<Term> terms_;
  std::vector<char> is_member_;
  Index outsiders_ = 0;
  double done_ = 0;
  Stopping stopping_;
  Batch state_;
  /// Every column's slope in the last window.
  Panel slopes_;
  std::vector<std::pair<double, Index>> violators_;
  BatchSolver solver_;
  JacobiWeight jacobi_ = {1, false};
  /// The size of the working set that the weight was found for.
  std::size_t jacobi_size_ = 0;
};

}  // namespace

double largest_lambda(Problem& problem, const Penalty& penalty) {
  // A ridge has no such λ. Like glmnet, take that of a very small α.
  const std::vector<Term> terms =
      terms_of(problem.scaling, penalty, std::max(penalty.l1_ratio, 1e-3));
  std::vector<Term> unpenalised = terms;
  for (Term& term : unpenalised) term = term.l1 > 0 ? Term{} : Term{0, 0, term.lower, term.upper};
  Panel b(problem.members.size());
  if (!std::ranges::all_of(unpenalised, &Term::is_fixed)) {
    Options plain = penalty.options;
    plain.solver = Solver::automatic;
    const Penalty none = {plain, 1};
    const Progress quiet = [](double) {};
    PathFollower follower(problem, none, unpenalised, quiet);
    follower.follow(Vector{1});
    b = follower.coefficients();
  }
  Panel g;
  problem.full_gradient(b, g);
  double largest = 0;
  for (std::size_t j = 0; j < terms.size(); ++j) {
    const double slope = std::abs(g[j][0]);
    if (terms[j].l1 == 0 || slope <= slope_rounding(problem.scaling.target_norm, 0)) continue;
    largest = std::max(largest, (penalty.is_gaenet ? slope * slope : slope) / terms[j].l1);
  }
  return largest > 0 ? largest : 1;
}

std::pair<double, double> ridge_strengths(const Scaling& scaling, const Penalty& penalty) {
  double least = HUGE_VAL;
  double most = 0;
  for (const Term& term : terms_of(scaling, penalty, penalty.l1_ratio)) {
    if (term.l2 == 0 || penalty.is_gaenet) continue;
    least = std::min(least, term.l2);
    most = std::max(most, term.l2);
  }
  return {std::min(least, most), most};
}

std::vector<Term> unpenalised_terms(const Scaling& scaling, const Penalty& penalty, double lambda) {
  std::vector<Term> terms = terms_of(scaling, penalty, penalty.l1_ratio);
  for (Term& term : terms) {
    const bool matters = lambda * term.l1 > 10 * slope_rounding(scaling.target_norm, 0) ||
                         lambda * term.l2 > least_curvature / 100;
    if (matters || penalty.is_gaenet) term = {};
  }
  return terms;
}

Path solve_path(Problem& problem, const Penalty& penalty, std::span<const double> lambdas,
                const Progress& progress) {
  return PathFollower(problem, penalty, terms_of(problem.scaling, penalty, penalty.l1_ratio),
                      progress)
      .follow(lambdas);
}

Vector adaptive_weights(const Scaling& scaling, const PathPoint& pilot, const Options& options,
                        double rows) {
  Vector weights(scaling.norms.size(), std::pow(rows, options.gamma));
  for (std::size_t k = 0; k < pilot.columns.size(); ++k) {
    const Index j = pilot.columns[k];
    const double size =
        std::abs(pilot.coefficients[k]) * (options.standardize ? scaling.deviations[j] : 1);
    weights[j] = std::pow(size / target_unit(scaling) + 1 / rows, -options.gamma);
  }
  return weights;
}

}  // namespace skerry::regress
