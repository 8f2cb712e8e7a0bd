#include <fmt/format.h>

#include "field/messenger.hpp"
#include "field/methods.hpp"
#include "field/options.hpp"
#include "skerry/error.hpp"
#include "solve/moments.hpp"

namespace skerry::field {
namespace {

/// The norm of an image less its mean, floored as for conjugate gradients.
template <class T>
double variation_of(const Grid<T>& image) {
  PooledMoments moments;
  for (Index row = 0; row < image.extents().rows(); ++row) {
    for (const T value : std::span(image.row(row), image.extents().x)) moments.add(1, value, 0);
  }
  return std::sqrt(std::max(moments.squares, 100 * std::numeric_limits<T>::epsilon() *
                                                 moments.count * moments.mean * moments.mean));
}

/// Returns the distance between the two, and makes `previous` equal to `state`.
template <class T>
double catch_up(const Buffer<T>& previous, const T* state) {
  double squares = 0;
  for (Index i = 0; i < previous.size(); ++i) {
    const double change = state[i] - std::exchange(previous[i], state[i]);
    squares += change * change;
  }
  return std::sqrt(squares);
}

}  // namespace

template <class T>
Filtered messenger_filter(Problem& problem, const FilterOptions& options,
                          const Execution& execution, Team& team) {
  require_budget(MessengerModel<T>::bytes_of(problem, 3), options.memory_limit,
                 fmt::format("filtering {} pixels", to_string(problem.units.shape)));
  const MessengerModel<T> model(problem, false, team);
  QuietChain<T> chain(model, Gpu::of(execution), team);
  const Buffer<T> previous(std::ssize(chain.state()) / static_cast<Index>(sizeof(T)));
  const Grid<T> image(model.image);
  const Index limit = options.max_iterations.value_or(1000000);
  // The state's transform down the columns is not normalised.
  const double to_signal =
      std::sqrt(model.plan.layout().rows()) * std::max(1.0, model.largest_gain);

  double error = HUGE_VAL;
  Index steps = 0;
  for (bool hopeless = false; steps < limit && !hopeless;) {
    const Index stride = std::min(limit - steps, std::max<Index>(4, steps / 8));
    for (Index i = 1; i <= stride; ++i) {
      execution.progress("filtering",
                         std::clamp(std::log(error) / std::log(options.tolerance), 0.0, 1.0));
      chain.step(true, i == stride ? &image : nullptr);
    }
    steps += stride;
    // Each step shrinks the error by at least q = slowness / (1 + slowness). So after a move over
    // k steps, the image from the step before the last is within move q^(k-1) / (1 - q^k).
    const double rate = -std::log1p(1 / model.slowness);
    const double factor = (stride == 1 ? 1 : std::exp(rate * static_cast<double>(stride - 1))) /
                          -std::expm1(rate * static_cast<double>(stride));
    const double bound =
        catch_up(previous, reinterpret_cast<const T*>(chain.state().data())) * to_signal * factor;
    const double earlier = std::exchange(error, bound == 0 ? 0 : bound / variation_of(image));
    if (error <= options.tolerance) return {problem.units.image(image, team), steps, error};
    // Convergence only slows down, so the present rate is the best case.
    hopeless =
        steps > 2000 && std::log(earlier / error) * static_cast<double>(limit - steps) <
                            std::log(error / options.tolerance) * static_cast<double>(stride);
  }
  throw ConvergenceError(fmt::format(
      "the messenger filter does not converge within {} steps: after {} its error may be {:.2g}, "
      "against a tolerance of {:g}. Use --method cg, or raise --max-iterations or --tolerance",
      limit, steps, error, options.tolerance));
}

template Filtered messenger_filter<float>(Problem&, const FilterOptions&, const Execution&, Team&);
template Filtered messenger_filter<double>(Problem&, const FilterOptions&, const Execution&, Team&);

}  // namespace skerry::field
