#include "regress/certificate.hpp"

namespace skerry::regress {

// With h the penalty and h* its conjugate, the gap is (1 − t)² ‖r‖² / 2 + Σ [h(b) + h*(t g) − t g
// b]. Every term is at least 0, so nothing large cancels.
double relative_gap(std::span<const Term> terms, double lambda, std::span<const double> b,
                    std::span<const double> g, double residual_square, double target_norm) {
  double size = 0;
  for (const double value : b) size += std::abs(value);
  if (!std::isfinite(size + residual_square)) return HUGE_VAL;
  const double rounding = slope_rounding(target_norm, size);

  struct Slope {
    std::size_t column;
    double value;
  };
  std::vector<Slope> slopes;
  slopes.reserve(b.size());
  double t = 1;
  for (std::size_t j = 0; j < b.size(); ++j) {
    const Term& term = terms[j];
    const double l1 = lambda * term.l1;
    if (b[j] == 0 && std::abs(g[j]) <= l1) continue;
    // An unpenalised column needs a slope of exactly 0, so rounding error is forgiven.
    double slope = std::clamp(balance(term, lambda, b[j], g[j]), g[j] - rounding, g[j] + rounding);
    if (l1 == 0 && lambda * term.l2 == 0 && std::abs(slope) <= rounding) slope = 0;
    slopes.push_back({j, slope});
    const bool unbounded = std::isinf(slope > 0 ? term.upper : term.lower);
    if (unbounded && lambda * term.l2 == 0 && t * std::abs(slope) > l1) t = l1 / std::abs(slope);
  }

  double objective = std::max(0.0, residual_square) / 2;
  double gap = (1 - t) * (1 - t) * objective;
  for (const auto [j, slope] : slopes) {
    const double l1 = lambda * terms[j].l1;
    const double l2 = lambda * terms[j].l2;
    const double penalty = std::abs(b[j]) * (l1 + l2 * std::abs(b[j]) / 2);
    const double pull = t * std::abs(slope) - l1;
    const double room = slope > 0 ? terms[j].upper : -terms[j].lower;
    double conjugate = 0;
    if (pull > 0 && (l2 > 0 || std::isfinite(room))) {
      const double best = l2 > 0 ? std::min(room, pull / l2) : room;
      conjugate = best * (pull - l2 * best / 2);
    }
    objective += penalty;
    gap += penalty + conjugate - t * slope * b[j];
  }
  if (std::isnan(gap)) return HUGE_VAL;
  return gap > 0 ? gap / std::max(objective, rounding * rounding) : 0;
}

bool is_settled(std::span<const Term> terms, double lambda, std::span<const double> b,
                double residual_square, const Accuracy& accuracy, double gain) {
  double size = 0;
  double objective = std::max(0.0, residual_square) / 2;
  double ridge = HUGE_VAL;
  for (std::size_t j = 0; j < b.size(); ++j) {
    if (terms[j].is_fixed()) continue;
    const double value = std::abs(b[j]);
    size += value;
    objective += lambda * value * (terms[j].l1 + terms[j].l2 * value / 2);
    ridge = std::min(ridge, lambda * terms[j].l2);
  }
  const double norm = accuracy.target_norm;
  const double hidden = std::pow(slope_rounding(norm, size), 2) / (ridge + least_curvature);
  // Damping shortens the flattest steps, hence the margin.
  return std::min(gain, hidden) <= std::max(1e-2 * accuracy.tolerance * objective, accuracy.floor);
}

Vector lane_of(const Panel& panel, Index lane) {
  Vector values(panel.size());
  for (std::size_t j = 0; j < panel.size(); ++j) values[j] = panel[j][lane];
  return values;
}

}  // namespace skerry::regress
