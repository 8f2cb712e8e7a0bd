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
    const double excess = imbalance(term, lambda, b[j], g[j]);
    double slope = g[j] - std::clamp(excess, -rounding, rounding);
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

Vector lane_of(const Panel& panel, Index lane) {
  Vector values(panel.size());
  for (std::size_t j = 0; j < panel.size(); ++j) values[j] = panel[j][lane];
  return values;
}

}  // namespace skerry::regress
