#include "field/compact_solver.hpp"

#include "core/scratch.hpp"
#include "field/kernels/modal.hpp"
#include "field/purposes.hpp"

namespace skerry::field {

template <class T>
CompactSolver<T>::CompactSolver(Problem& problem, bool drawing, Team& team)
    : team_(team), units_(problem.units), plan_(problem.power.window()), drawing_(drawing) {
  // The unit is the root of the least noise variance.
  const double least = problem.survey.least_variance<T>();
  units_.unit *= std::sqrt(least);
  problem.seen_power.reset();
  {
    const ModeValues power = problem.prior.value().eigenvalues(0);
    problem.prior.reset();
    for (double& value : power.values()) value /= units_.unit * units_.unit;
    if (problem.survey.fit_mean()) power.values()[0] = 1e20;
    variances_ = plan_.plain_table(power);
    if (problem.power.has_beam()) beam_ = plan_.plain_table(problem.power.beam_like(power));
  }
  observed_ = {problem.survey, plan_.grid(), plan_, team};
  if (least != 1) {
    ModalKernels<T>::get().multiply(observed_.data.data(), nullptr, 1 / std::sqrt(least), false,
                                    observed_.data.size(), observed_.data.data());
  }
  move_to_disk(observed_.weights);
  if (drawing) move_to_disk(observed_.data);
}

template <class T>
double CompactSolver<T>::bytes_of(const Problem& problem) {
  const Extents& image = problem.power.window();
  const double table = problem.seen_power.value().folded() && image.rows() > 1 ? 0.25 : 0.5;
  return (3.5 + table * (problem.power.has_beam() ? 2 : 1)) *
         FourierWork<T>::bytes_of(image, image);
}

template <class T>
CompactLine<T> CompactSolver<T>::line_of(Index group) const {
  const Index first = group * plan_.layout().x;
  const auto size = static_cast<double>(plan_.grid().size());
  return {&solution_[first],
          residual_ ? &residual_[first] : nullptr,
          direction_ ? &direction_[first * lanes] : nullptr,
          variances_.group(group),
          beam_ ? beam_.group(group) : nullptr,
          variances_.columns,
          plan_.group(group),
          observed_.total_weight / size,
          1 / std::sqrt(size)};
}

template <class T>
void CompactSolver<T>::start(const StreamKey* key) {
  const FourierWork<T>& work = work_.emplace(plan_, plan_.grid(), team_);
  team_.for_each(work.strips(), [&](Index strip, int worker) {
    if (key) work.fill_strip(strip, key->with_purpose(purpose::pixel_noise), strip);
    const Index first = strip * plan_.strip_pitch();
    ModalKernels<T>::get().weigh_data(work.strip(strip), &observed_.weights[first],
                                      &observed_.data[first], plan_.layout().rows(),
                                      key != nullptr);
    work.forward_strip(strip, worker);
  });
  if (!drawing_) observed_.data = {};
  solution_ = Buffer<Pack<T>>(plan_.groups() * plan_.layout().x);
  residual_ = Buffer<Pack<T>>(solution_.size());
  direction_ = Buffer<T>(solution_.size() * lanes);
  if (key) {
    team_.for_each(plan_.groups(), [&](Index group, int worker) {
      plan_.white_noise(NormalStream(key->with_purpose(purpose::prior_modes), group), group,
                        work.line(worker));
      kernels_.add_noise(line_of(group), work.line(worker));
    });
  }
  // With no direction yet, a step backwards only adds the data's term to the residual.
  estimate_.restart();
  step(-1);
}

template <class T>
void CompactSolver<T>::finish() {
  FourierWork<T>& work = work_.value();
  residual_ = {};
  direction_ = {};
  team_.for_each(plan_.groups(), [&](Index group, int worker) {
    kernels_.signal(line_of(group), work.line(worker));
    work.inverse_line(group, worker);
  });
  solution_ = {};
  signal_ = Grid<T>(plan_.grid());
  work.store(signal_);
  work_.reset();
}

template <class T>
Index CompactSolver<T>::solve(const StreamKey* key, SolveLimits limits) {
  const ScratchScope in_memory(HUGE_VAL);
  limits_ = std::move(limits);
  signal_ = {};
  start(key);
  const auto iterations = conjugate_gradient(*this, limits_.iterations());
  if (!iterations) limits_.fail(error_, dtype_of<T>);
  finish();
  return *iterations;
}

template <class T>
bool CompactSolver<T>::converged() {
  const double variance = variances_.values[0];
  const double mean_square =
      std::pow(solution_[0].re[0], 2) * variance / (1 + line_of(0).weight * variance);
  // The floor stands in for a variation that rounding hides behind the mean.
  const double variation =
      std::max(sums_[2] - mean_square, 100 * std::numeric_limits<T>::epsilon() * sums_[2]);
  const double absolute = estimate_(std::sqrt(sums_[1]), 1);
  error_ = absolute == 0 ? 0 : absolute / std::sqrt(variation);
  limits_.report(error_);
  // z has about unit posterior variance, so a draw's residual must be small against that too.
  return error_ <= limits_.tolerance &&
         (!drawing_ || absolute == 0 ||
          sums_[0] <= 1e-5 * static_cast<double>(plan_.grid().size()));
}

template <class T>
double CompactSolver<T>::search(double beta) {
  const FourierWork<T>& work = work_.value();
  const Sums modes = team_.sum(plan_.groups(), [&](Index group, int worker) {
    const Sums sums = kernels_.turn(line_of(group), beta, work.line(worker));
    work.inverse_line(group, worker);
    return sums;
  });
  const Sums pixels = team_.sum(work.strips(), [&](Index strip, int worker) {
    work.inverse_strip(strip, worker);
    const double energy = ModalKernels<T>::get().weigh(
        work.strip(strip), &observed_.weights[strip * plan_.strip_pitch()], plan_.layout().rows());
    work.forward_strip(strip, worker);
    return Sums{energy};
  });
  // Rounding makes r·p differ from r·r, and the best step is in proportion to the former.
  return (modes[0] + pixels[0]) * sums_[0] / modes[1];
}

template <class T>
void CompactSolver<T>::step(double alpha) {
  const FourierWork<T>& work = work_.value();
  sums_ = team_.sum(plan_.groups(), [&](Index group, int worker) {
    work.forward_line(group, worker);
    return kernels_.step(line_of(group), work.line(worker), alpha);
  });
  estimate_.add_move(alpha * std::sqrt(sums_[3]));
}

template class CompactSolver<float>;
template class CompactSolver<double>;

}  // namespace skerry::field
