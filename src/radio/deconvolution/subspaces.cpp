#include "radio/deconvolution/subspaces.hpp"

#include <numeric>

#include "radio/deconvolution/islands.hpp"
#include "solve/conjugate_gradient.hpp"

namespace skerry::radio {
namespace {

/// The PSF is known to about this, so no prior may be weaker.
constexpr double least_ridge = 1e-5;
/// Nor need one be stronger.
constexpr double most_ridge = 1e4;
/// A negative pixel gets this much of the variance, so it survives only where the data demand it.
constexpr double negative_share = 0.05;
/// A source between pixels needs those around it, so they keep this much of its variance.
constexpr double neighbour_share = 0.03;

double dot(const Coefficients& a, const Coefficients& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

void Subspaces::prepare(SkyModel& model, const LevelNoise& noise, int steps, double damping) {
  damping_ = damping;
  islands_.clear();
  for (auto& members : find_islands(model.sites, settings_.beam_width))
    islands_.push_back({std::move(members)});
  ridge_.resize(model.coefficients.size());
  const Coefficients gradient = data_.gradient(model);
  team_.for_each(size(), [&](Index index, int) {
    Island& island = islands_[index];
    const std::vector<Index>& members = island.members;
    PanelMatrix gram(std::ssize(members));
    for (Index j = 0; j < std::ssize(members); ++j) {
      island.noise = std::min(island.noise, noise[model.sites[members[j]].level]);
      for (Index i = j; i < std::ssize(members); ++i) {
        gram(i, j) = overlaps_(model.sites[members[i]], model.sites[members[j]]);
      }
    }
    double floor = least_ridge;
    for (int step = 0; step < steps; ++step) {
      factor(island, gram, model, noise, 0, floor);
      learn_prior(island, gradient, model, noise);
    }
    for (Index term = 0; term < model.terms; ++term)
      factor(island, gram, model, noise, term, floor);
  });
}

double Subspaces::determined() const {
  double total = 0;
  for (const Island& island : islands_) total += island.determined;
  return total;
}

// A PSF that is cut short makes an indefinite matrix, which needs a higher floor.
void Subspaces::factor(Island& island, const PanelMatrix& gram, const SkyModel& model,
                       const LevelNoise& noise, Index term, double& floor) {
  std::vector<double> ridge(island.members.size());
  const double share = std::pow(settings_.term_ratio, term);
  for (;; floor *= 10) {
    for (std::size_t i = 0; i < ridge.size(); ++i) {
      const Index member = island.members[i];
      const int level = model.sites[member].level;
      const double own = overlaps_.own(level);
      const double wanted = noise[level] * noise[level] / (model.variances[member] * share);
      ridge_[term * model.size() + member] =
          std::min(wanted, most_ridge * own) + floor * own + overlaps_.doubt(level);
      ridge[i] = ridge_[term * model.size() + member] + damping_ * own;
    }
    if (island.inverses[term].invert(gram, ridge)) return;
  }
}

// MacKay's update: variance = mean² / (the share of the coefficient that the data determine).
// By itself it leaves few pixels, which is the sparse prior. On coarse levels both parts are pooled
// with the neighbours', which keeps the prior Gaussian and smooth.
void Subspaces::learn_prior(Island& island, const Coefficients& gradient, SkyModel& model,
                            const LevelNoise& noise) const {
  const std::vector<Index>& members = island.members;
  const Index count = std::ssize(members);
  std::vector<double> means(count);
  std::vector<double> before(count);
  for (Index i = 0; i < count; ++i) {
    before[i] = model.variances[members[i]];
    means[i] = gradient[members[i]] - ridge_[members[i]] * model.coefficients[members[i]];
  }
  island.inverses[0].apply(means.data(), means.data());
  std::vector<double> determined = island.inverses[0].diagonal();
  for (Index i = 0; i < count; ++i) {
    means[i] += model.coefficients[members[i]];
    determined[i] = std::max(1e-9, 1 - ridge_[members[i]] * determined[i]);
  }
  island.determined = std::reduce(determined.begin(), determined.end());
  for (Index i = 0, first = 0; i < count; ++i) {
    const Site& site = model.sites[members[i]];
    // Sums over the 3x3 sites around it.
    double power = 0;
    double share = 0;
    double most = 0;
    while (model.sites[members[first]] < Site{site.level, site.x - 1, 0}) ++first;
    for (Index j = first;
         j < count && model.sites[members[j]] <= Site{site.level, site.x + 1, site.y + 1}; ++j) {
      const Site& other = model.sites[members[j]];
      if (std::abs(other.y - site.y) > 1) continue;
      const double weight = (other.x == site.x ? 1 : 0.5) * (other.y == site.y ? 1 : 0.5);
      power += weight * means[j] * means[j];
      share += weight * determined[j];
      most = std::max(most, before[j]);
    }
    // Where baselines are missing, a variance that could grow would feed on its own errors.
    double variance = std::min(power / share, most);
    if (site.level == 0) {
      const double own = means[i] * means[i] / determined[i];
      variance =
          own * (settings_.positive && means[i] < 0 ? negative_share : 1) + neighbour_share * power;
    }
    const double unit = noise[site.level] * noise[site.level] / overlaps_.own(site.level);
    const double coefficient = model.coefficients[members[i]];
    const bool idle = std::max(variance, coefficient * coefficient) < 0.05 * unit;
    model.variances[members[i]] = idle ? 0 : variance + 1e-4 * unit;
  }
}

class Subspaces::Iteration final : public PreconditionedSystem {
 public:
  Iteration(const Subspaces& owner, const SkyModel& model, Coefficients right, Tolerance tolerance,
            Coefficients& solution)
      : owner_(owner),
        model_(model),
        tolerance_(tolerance),
        solution_(solution),
        residual_(std::move(right)),
        preconditioned_(residual_.size()),
        direction_(residual_.size()) {}

  // An island's r·z is the squared norm, under H, of the change that it would make by itself.
  bool converged() override {
    std::atomic<bool> solved = true;
    owner_.team_.for_each(owner_.size(), [&](Index index, int) {
      const Island& island = owner_.islands_[index];
      std::vector<double> values(island.members.size());
      double energy = 0;
      for (Index term = 0; term < model_.terms; ++term) {
        const auto at = [&](std::size_t i) { return term * model_.size() + island.members[i]; };
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = residual_[at(i)];
        island.inverses[term].apply(values.data(), values.data());
        for (std::size_t i = 0; i < values.size(); ++i) {
          preconditioned_[at(i)] = values[i];
          energy += values[i] * residual_[at(i)];
        }
      }
      const double features = 1 + std::ssize(values) / 16.0;
      const double allowed =
          std::max(tolerance_.height, tolerance_.noise * island.noise * std::sqrt(features));
      if (!(energy <= allowed * allowed)) solved = false;
    });
    return solved;
  }

  double precondition() override { return dot(residual_, preconditioned_); }

  double search(double beta) override {
    owner_.execution_.progress("deconvolving", 0);
    for (std::size_t i = 0; i < direction_.size(); ++i)
      direction_[i] = preconditioned_[i] + beta * direction_[i];
    owner_.data_.apply(model_, direction_, product_);
    for (std::size_t i = 0; i < direction_.size(); ++i) {
      const int level = model_.sites[i % model_.size()].level;
      product_[i] +=
          (owner_.ridge_[i] + owner_.damping_ * owner_.overlaps_.own(level)) * direction_[i];
    }
    return dot(direction_, product_);
  }

  void step(double alpha) override {
    for (std::size_t i = 0; i < direction_.size(); ++i) {
      solution_[i] += alpha * direction_[i];
      residual_[i] -= alpha * product_[i];
    }
  }

 private:
  const Subspaces& owner_;
  const SkyModel& model_;
  Tolerance tolerance_;
  Coefficients& solution_;
  Coefficients residual_;
  Coefficients preconditioned_;
  Coefficients direction_;
  Coefficients product_;
};

bool Subspaces::solve(const SkyModel& model, Coefficients right, Tolerance tolerance,
                      Index max_iterations, Coefficients& solution) const {
  Iteration iteration(*this, model, std::move(right), tolerance, solution);
  return conjugate_gradient(iteration, max_iterations).has_value();
}

}  // namespace skerry::radio
