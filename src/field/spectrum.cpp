#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/kernels/maths.hpp"
#include "skerry/error.hpp"
#include "skerry/field.hpp"

namespace skerry::field {
namespace {

void check_table(const std::vector<double>& k, const std::vector<double>& power) {
  if (k.empty() || k.size() != power.size()) {
    throw InputError("the spectrum needs at least one row, and as many powers as wavenumbers");
  }
  for (std::size_t row = 0; row < k.size(); ++row) {
    if (!(k[row] >= 0 && power[row] >= 0 && std::isfinite(k[row] + power[row]))) {
      throw InputError(fmt::format(
          "row {} of the spectrum has k = {} and P = {}; both must be finite and not negative",
          row + 1, k[row], power[row]));
    }
    if (row > 0 && (k[row] - k[row - 1]) * (k.back() - k.front()) <= 0) {
      throw InputError(
          fmt::format("the spectrum's k must be distinct and in order, but row {} has {} after {}",
                      row + 1, k[row], k[row - 1]));
    }
  }
}

}  // namespace

Spectrum::Spectrum(std::vector<double> k, std::vector<double> power)
    : k_(std::move(k)), power_(std::move(power)) {
  check_table(k_, power_);
  if (k_.front() > k_.back()) {
    std::ranges::reverse(k_);
    std::ranges::reverse(power_);
  }
  segments_.push_back({k_[0] * k_[0], power_[0], 0, true});
  for (std::size_t row = 1; row < k_.size(); ++row) {
    const double k0 = k_[row - 1];
    const double k1 = k_[row];
    const double p0 = power_[row - 1];
    const double p1 = power_[row];
    if (k0 == 0 || p0 == 0 || p1 == 0) {
      const double slope = (p1 - p0) / (k1 - k0);
      segments_.push_back({k1 * k1, p0 - slope * k0, slope, true});
    } else {
      const double slope = (std::log(p1) - std::log(p0)) / (2 * std::log(k1 / k0));
      segments_.push_back({k1 * k1, std::log(p0) - slope * std::log(k0 * k0), slope, false});
    }
  }
  const Segment last = segments_.back();
  segments_.push_back(!last.linear && last.slope < 0
                          ? Segment{HUGE_VAL, last.offset, last.slope, false}
                          : Segment{HUGE_VAL, power_.back(), 0, true});
}

Spectrum Spectrum::from_d_ell(std::vector<double> ell, std::vector<double> d_ell) {
  check_table(ell, d_ell);
  for (std::size_t row = 0; row < ell.size(); ++row) {
    // At l = 0 the factor vanishes, so such a row can only be a placeholder.
    d_ell[row] *= ell[row] == 0 ? 0 : 2 * std::numbers::pi / (ell[row] * (ell[row] + 1));
  }
  return {std::move(ell), std::move(d_ell)};
}

double Spectrum::operator()(double k) const {
  double value = k * k;
  evaluate_at_squares({&value, 1});
  return value;
}

void Spectrum::evaluate_at_squares(std::span<double> values) const {
  constexpr Index chunk = 512;
  const auto& maths = MathsKernels<double>::get();
  double powers[chunk];
  const Segment* used[chunk];
  const Segment* segment = segments_.data();
  for (Index first = 0; first < std::ssize(values); first += chunk) {
    const auto squares = values.subspan(first, std::min(chunk, std::ssize(values) - first));
    const Index count = std::ssize(squares);
    for (Index i = 0; i < count; ++i) powers[i] = std::max(squares[i], 1e-300);
    maths.log({powers, squares.size()});
    for (Index i = 0; i < count; ++i) {
      if (segment > segments_.data() && squares[i] <= segment[-1].end_squared) {
        segment = &*std::ranges::lower_bound(segments_, squares[i], {}, &Segment::end_squared);
      }
      while (squares[i] > segment->end_squared) ++segment;
      used[i] = segment;
      powers[i] =
          segment->linear ? 0 : std::max(segment->offset + segment->slope * powers[i], -700.0);
    }
    maths.exp({powers, squares.size()});
    for (Index i = 0; i < count; ++i) {
      squares[i] = used[i]->linear
                       ? std::max(0.0, used[i]->offset + used[i]->slope * std::sqrt(squares[i]))
                       : powers[i];
    }
  }
}

}  // namespace skerry::field
