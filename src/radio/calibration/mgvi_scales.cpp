#include "radio/calibration/mgvi_scales.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "core/kernels/maths.hpp"

namespace skerry::radio {

namespace {

/// The sum over a range of c[i] c[i - shift], for a normalised cosine c on `count` points.
double cosine_overlap(double order, Index count, Range range, Index shift) {
  const auto share = static_cast<double>(range.end - range.begin) / static_cast<double>(count);
  if (order == 0) return share;
  const double rate = std::numbers::pi * order / static_cast<double>(count);
  const auto sine = [&](Index i) { return std::sin(rate * static_cast<double>(2 * i - shift)); };
  return share * std::cos(rate * static_cast<double>(shift)) +
         (sine(range.end) - sine(range.begin)) / (2 * static_cast<double>(count) * std::sin(rate));
}

}  // namespace

double usual_step(std::span<const double> points) {
  std::vector<double> steps;
  for (std::size_t i = 1; i < points.size(); ++i) {
    if (points[i] > points[i - 1]) steps.push_back(points[i] - points[i - 1]);
  }
  std::ranges::sort(steps);
  return steps.empty() ? 1 : steps[steps.size() / 2];
}

ScaleEstimator::Axis::Axis(std::span<const double> points)
    : step(usual_step(points)), range(points.back() - points.front() + step) {
  const Index count = std::ssize(points);
  std::vector<double> orders;
  for (Index order = 0; order < count; order += 1 + order / 6)
    orders.push_back(static_cast<double>(order));
  modes = std::ssize(orders);
  basis.resize(modes * count);
  std::vector<double> by_point(count * modes);
  for (Index i = 0; i < count; ++i) {
    for (Index k = 0; k < modes; ++k) {
      const double angle = std::numbers::pi * orders[k] * (static_cast<double>(i) + 0.5) /
                           static_cast<double>(count);
      by_point[i * modes + k] =
          std::sqrt((k == 0 ? 1.0 : 2.0) / static_cast<double>(count)) * std::cos(angle);
      basis[k * count + i] = static_cast<float>(by_point[i * modes + k]);
    }
  }
  // On a lattice there are few distinct distances.
  const double unit = std::max(step / 4, range / 1e6);
  std::vector<Index> sites(count);
  for (Index i = 0; i < count; ++i) sites[i] = std::lround((points[i] - points[0]) / unit);
  std::vector<Index> places(sites.back() + 1, -1);
  // Adds the pairs of points i and i - shift, for i in a range, which are all one distance apart.
  const auto add_pairs = [&](Range later, Index shift) {
    const Index distance = sites[later.begin] - sites[later.begin - shift];
    Index& place = places[distance];
    if (place < 0) {
      place = std::ssize(products);
      lags.push_back(unit * static_cast<double>(distance));
      products.resize(place + modes);
    }
    const double both_ways = shift == 0 ? 1 : 2;
    if (later.end - later.begin > 100) {
      for (Index k = 0; k < modes; ++k)
        products[place + k] += both_ways * cosine_overlap(orders[k], count, later, shift);
      return;
    }
    for (Index i = later.begin; i < later.end; ++i) {
      for (Index k = 0; k < modes; ++k)
        products[place + k] +=
            both_ways * by_point[i * modes + k] * by_point[(i - shift) * modes + k];
    }
  };
  std::vector<Range> even_runs;
  for (Index i = 0; i < count; ++i) {
    if (i == 0 || sites[i] - sites[i - 1] != std::lround(step / unit)) even_runs.push_back({i, i});
    ++even_runs.back().end;
  }
  for (const Range late : even_runs) {
    for (const Range early : even_runs) {
      for (Index shift = std::max<Index>(0, late.begin - early.end + 1);
           shift < late.end - early.begin; ++shift) {
        add_pairs(
            {std::max(late.begin, early.begin + shift), std::min(late.end, early.end + shift)},
            shift);
      }
    }
  }
}

std::vector<double> ScaleEstimator::Axis::variances(const Covariance& covariance) const {
  std::vector<double> result(modes);
  for (Index i = 0; i < std::ssize(lags); ++i) {
    const double value = covariance(lags[i]);
    for (Index k = 0; k < modes; ++k) result[k] += value * products[i * modes + k];
  }
  for (double& variance : result) variance = std::max(variance, 0.0);
  return result;
}

/// The coefficients of columns with like noise, and the best scales for them so far.
class ScaleEstimator::Search {
 public:
  struct Group {
    double count = 0, noise = 0;
    std::vector<double> squares = {};
  };

  /// `share` of the prior's variance reaches the estimates.
  Search(const std::array<Axis, 2>& axes, std::map<long, Group> groups, double share,
         std::optional<double> deviation, const PriorScales& first)
      : best(first),
        axes_(axes),
        groups_(std::move(groups)),
        share_(share),
        fixed_(deviation.has_value()) {
    best.deviation = deviation.value_or(0.1);
    attempt(best);
  }

  void fit_scale(int axis, bool from_afar) {
    using enum Covariance::Form;
    const PriorScales start = best;
    for (const Covariance::Form form : {gaussian, matern_5_2, matern_3_2}) {
      PriorScales centre = start;
      centre.covariances[axis].form = form;
      double least = attempt(centre);
      for (double factor = from_afar ? 4 : 1.5; factor > 1.03; factor = std::sqrt(factor)) {
        const double middle = centre.covariances[axis].scale;
        for (const int power : {-2, -1, 1, 2}) {
          PriorScales trial = centre;
          trial.covariances[axis].scale = std::clamp(middle * std::pow(factor, power),
                                                     axes_[axis].step / 3, 10 * axes_[axis].range);
          if (const double cost = attempt(trial); cost < least)
            std::tie(least, centre) = std::pair(cost, trial);
        }
      }
    }
  }

  void fit_constant(int axis) {
    for (const double constant : {0.0, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1e3, 1e4}) {
      PriorScales trial = best;
      trial.covariances[axis].constant = constant;
      attempt(trial);
    }
  }

  PriorScales best;
  /// The standard error of its deviation's square.
  double variance_error = 0;

 private:
  /// Sets the deviation, by Fisher scoring, and returns -2 log likelihood.
  double attempt(PriorScales& trial) {
    const std::vector<double> in_time = axes_[0].variances(trial.covariances[0]);
    const std::vector<double> in_frequency = axes_[1].variances(trial.covariances[1]);
    std::vector<double> shape;
    for (const double a : in_time) {
      for (const double b : in_frequency) shape.push_back(share_ * a * b);
    }
    // The first mode holds each column's constant, so it is left out.
    const auto for_modes = [&](const auto& visit) {
      for (const auto& [key, group] : groups_) {
        for (std::size_t i = 1; i < shape.size(); ++i)
          visit(shape[i], group.noise / group.count, group.squares[i], group.count);
      }
    };
    double variance = trial.deviation * trial.deviation, error = 0;
    for (int step = 0; step < 12 && !fixed_; ++step) {
      double excess = 0, information = 1e-300;
      for_modes([&](double signal, double noise, double squares, double count) {
        const double total = variance * signal + noise, weight = signal / (total * total);
        excess += weight * (squares - count * noise);
        information += weight * count * signal;
      });
      error = std::sqrt(2 / information);
      const double old = variance;
      variance = std::clamp(std::clamp(excess / information, old / 10, old * 100), 1e-10, 100.0);
      if (std::abs(variance / old - 1) < 0.01) break;
    }
    trial.deviation = std::sqrt(variance);
    double cost = 0;
    for_modes([&](double signal, double noise, double squares, double count) {
      cost += count * std::log(variance * signal + noise) + squares / (variance * signal + noise);
    });
    // A constant must earn its place, or it would hide faint variation along its axis.
    for (const Covariance& covariance : trial.covariances) cost += covariance.constant > 0 ? 10 : 0;
    if (cost < least_) std::tie(least_, best, variance_error) = std::tuple(cost, trial, error);
    return cost;
  }

  const std::array<Axis, 2>& axes_;
  std::map<long, Group> groups_;
  double share_;
  bool fixed_;
  double least_ = HUGE_VAL;
};

ScaleEstimator::ScaleEstimator(const GridAxes& axes, const GainGrid& grid)
    : grid_(grid), axes_{Axis(axes[0]), Axis(axes[1])} {}

PriorScales ScaleEstimator::estimate(Part part, const Floats& estimates,
                                     std::span<const double> weights,
                                     const GainScales& given) const {
  const MathsKernels<float>& maths = MathsKernels<float>::get();
  const Index width = grid_.columns(), row = grid_.frequencies * width;
  const auto& [in_time, in_frequency] = axes_;
  Floats halfway(in_time.modes * row), coefficients(in_time.modes * in_frequency.modes * width);
  maths.multiply_add({in_time.basis.data(), in_time.modes, grid_.times, grid_.times},
                     {estimates.data(), grid_.times, row, row},
                     {halfway.data(), in_time.modes, row, row});
  for (Index k = 0; k < in_time.modes; ++k) {
    maths.multiply_add(
        {in_frequency.basis.data(), in_frequency.modes, grid_.frequencies, grid_.frequencies},
        {&halfway[k * row], grid_.frequencies, width, width},
        {&coefficients[k * in_frequency.modes * width], in_frequency.modes, width, width});
  }
  std::map<long, Search::Group> groups;
  double columns = 0;
  for (Index column = 0; column < width; ++column) {
    if (!(weights[column] > 0)) continue;
    Search::Group& group = groups[std::lround(std::log2(weights[column]))];
    group.squares.resize(in_time.modes * in_frequency.modes);
    for (Index i = 0; i < std::ssize(group.squares); ++i)
      group.squares[i] += std::pow(coefficients[i * width + column], 2);
    group.noise += 1 / weights[column];
    ++group.count;
    ++columns;
  }

  const std::optional<double> scales[] = {given.time, given.frequency};
  PriorScales first;
  std::vector<int> free_axes;
  for (const int axis : {0, 1}) {
    first.covariances[axis].scale = scales[axis].value_or(axes_[axis].range / 8);
    if (scales[axis] || axes_[axis].modes == 1) continue;
    free_axes.push_back(axis);
    // A large constant keeps the first search of the scale from having to explain one.
    first.covariances[axis].constant = 10;
  }
  // Phases are seen only relative to their mean.
  const double share =
      part == phases ? std::max(0.5, 1 - static_cast<double>(grid_.hands) / columns) : 1;
  Search search(axes_, std::move(groups), share, part == phases ? given.phase : given.amplitude,
                first);
  for (int cycle = 0; cycle < 3; ++cycle) {
    for (const int axis : free_axes) search.fit_scale(axis, cycle < 2);
    for (const int axis : free_axes) search.fit_constant(axis);
  }
  // Where the data barely show the variation, a prior that is too tight makes errors too small.
  const double variance = std::pow(search.best.deviation, 2);
  search.best.deviation = std::sqrt(variance + std::min(search.variance_error, 1.0));
  return search.best;
}

}  // namespace skerry::radio
