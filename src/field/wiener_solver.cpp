#include "field/wiener_solver.hpp"

#include "core/kernels/choice.hpp"
#include "field/purposes.hpp"

namespace skerry::field {

template <class T>
WienerSolver<T>::WienerSolver(const WienerSystem<T>& system, SolveLimits limits, Team& team)
    : system_(system),
      kernels_(kernels_on<WienerKernels, T>(team.gpu())),
      limits_(std::move(limits)),
      team_(team),
      image_(system.observed.noise.extents()),
      arrays_{.noise = system.observed.noise,
              .local_variance = system.local_variance,
              .residual = Grid<T>(image_, team_.gpu()),
              .direction = Grid<T>(image_, team_.gpu()),
              .signal = Grid<T>(image_, team_.gpu()),
              .work = Grid<T>(system.inverse_plan().grid(), team_.gpu())},
      fourier_(system.plan, image_, team),
      pyramid_(system.pyramid.value(), team) {
  if (system.small_plan)
    small_fourier_.emplace(*system.small_plan, system.small_plan->grid(), team);
  if (system.cross_covariance) sharp_change_ = Grid<T>(image_, team_.gpu());
}

template <class T>
template <class Kernel>
Sums WienerSolver<T>::over_image(const Kernel& kernel) {
  return team_.sum_rows(image_.rows(), image_.x, [&](Range rows, int) {
    if constexpr (std::is_void_v<decltype(kernel(rows))>) {
      kernel(rows);
      return Sums{};
    } else {
      return kernel(rows);
    }
  });
}

template <class T>
Index WienerSolver<T>::filter() {
  arrays_.residual.assign(system_.observed.data);
  arrays_.signal.clear();
  return solve(false);
}

template <class T>
Index WienerSolver<T>::draw(const Simulator<T>& simulator, const StreamKey& key) {
  simulator.signal.draw(key, fourier_, arrays_.signal, team_);
  if (simulator.seen) simulator.seen->draw(key, fourier_, arrays_.residual, team_);
  const Grid<T>& seen = simulator.seen ? arrays_.residual : arrays_.signal;
  over_image([&](Range rows) {
    kernels_.subtract_simulation(arrays_, system_.observed.data, seen,
                                 key.with_purpose(purpose::pixel_noise), rows);
  });
  return solve(true);
}

template <class T>
Grid<T> WienerSolver<T>::mean_weights() {
  dual_ = Grid<T>(image_, team_.gpu());
  Grid<T> ones(image_);
  ones.assign(arrays_.noise);
  for (Index row = 0; row < image_.rows(); ++row) {
    for (T& value : std::span(ones.row(row), image_.x)) value = value > 0;
  }
  ones.move_to(team_.gpu());
  arrays_.residual.assign(ones);
  solve(false);
  const double total = over_image([&](Range rows) { return kernels_.dot(dual_, ones, rows); })[0];
  ones.clear();
  over_image([&](Range rows) { kernels_.add(dual_, static_cast<T>(1 / total), 0, ones, rows); });
  dual_ = {};
  return ones;
}

// Under a flat prior, the offset is its generalised least-squares estimate.
template <class T>
void WienerSolver<T>::fit_mean() {
  const Grid<T>& weights = system_.mean_weights;
  const auto offset = static_cast<T>(
      over_image([&](Range rows) { return kernels_.dot(weights, arrays_.residual, rows); })[0]);
  over_image([&](Range rows) {
    kernels_.add(weights, 0, -offset, arrays_.residual, rows);
    kernels_.add(weights, 0, offset, arrays_.signal, rows);
  });
}

template <class T>
Index WienerSolver<T>::solve(bool drawing) {
  if (system_.mean_weights) fit_mean();
  drawing_ = drawing;
  estimate_.restart();
  step(0);
  if (const auto iterations = conjugate_gradient(*this, limits_.iterations())) return *iterations;
  limits_.fail(error_, dtype_of<T>);
}

// The error of the signal is the Wiener filter of the residual, and t is that filter's input with
// its holes filled. So |t| times the largest gain estimates the error.
template <class T>
bool WienerSolver<T>::converged() {
  smooth_ = &pyramid_.fit(arrays_.work);
  const Extents& grid = arrays_.work.extents();
  const Sums sums = team_.sum_rows(grid.rows(), grid.x, [&](Range rows, int) {
    return kernels_.inpaint(arrays_, *smooth_, rows);
  });
  misfit_ = sums[1];
  const double absolute = estimate_(std::sqrt(sums[0]), system_.largest_gain);
  error_ = absolute == 0 ? 0 : absolute / signal_norm_;
  limits_.report(error_);
  // The tolerance alone could leave a draw's error above the width of a narrow posterior.
  return error_ <= limits_.tolerance && (within_noise_ || !drawing_) &&
         (estimate_.has_moved() || !dual_);
}

template <class T>
double WienerSolver<T>::precondition() {
  FourierWork<T>& fourier = small_fourier_ ? *small_fourier_ : fourier_;
  return misfit_ + fourier.convolve(arrays_.work, system_.inverse, arrays_.work);
}

template <class T>
double WienerSolver<T>::search(double beta) {
  over_image([&](Range rows) { kernels_.begin_direction(arrays_, *smooth_, beta, rows); });
  const Grid<T>& smooth = pyramid_.fit_adjoint(arrays_.work);
  const Sums noise =
      over_image([&](Range rows) { return kernels_.finish_direction(arrays_, smooth, rows); });
  if (sharp_change_) fourier_.convolve(arrays_.direction, system_.cross_covariance, sharp_change_);
  return noise[0] + fourier_.convolve(arrays_.direction, system_.seen_covariance, arrays_.work);
}

template <class T>
void WienerSolver<T>::step(double alpha) {
  if (const Extents& grid = arrays_.work.extents(); grid != image_ || grid.x % lanes != 0) {
    team_.for_rows(grid.rows(), grid.x,
                   [&](Range rows, int) { kernels_.clear_padding(arrays_, rows); });
  }
  const Grid<T>& change = sharp_change_ ? sharp_change_ : arrays_.work;
  const auto [sum, squares, changes, excess] =
      over_image([&](Range rows) { return kernels_.step(arrays_, change, alpha, rows); });
  // The floor stands in for a variation that rounding hides behind the mean.
  const double variation = squares - sum * sum / static_cast<double>(image_.size());
  signal_norm_ = std::sqrt(std::max(variation, 100 * std::numeric_limits<T>::epsilon() * squares));
  estimate_.add_move(alpha * std::sqrt(changes));
  within_noise_ = excess == 0;
  if (!dual_) return;
  over_image(
      [&](Range rows) { kernels_.add(arrays_.direction, static_cast<T>(alpha), 0, dual_, rows); });
}

template class WienerSolver<float>;
template class WienerSolver<double>;

}  // namespace skerry::field
