#include "field/modal/solver.hpp"

#include "core/kernels/choice.hpp"
#include "field/kernels/messenger.hpp"
#include "field/modal/coarse.hpp"
#include "field/purposes.hpp"

namespace skerry::field {

template <class T>
ModalFactors<T>::ModalFactors(const ModalSystem<T>& system) {
  for (std::size_t row = 0; row < system.maps.size(); ++row) {
    prior.emplace_back(system.entries());
    scale.emplace_back(system.entries());
    for (std::size_t column = 0; column < system.maps.size(); ++column)
      mixing.emplace_back(system.entries());
  }
}

template <class T>
void ModalFactors<T>::move_to(Gpu* gpu) {
  for (auto* tables : {&mixing, &prior, &scale}) {
    for (Buffer<T>& table : *tables) table.move_to(gpu);
  }
}

template <class T>
ModalSolver<T>::ModalSolver(const ModalSystem<T>& system, const ModalFactors<T>& factors,
                            bool whole_grid, SolveLimits limits, Team& team,
                            const CoarseProblem<T>* coarse)
    : system_(system),
      factors_(factors),
      kernels_(kernels_on<ModalKernels, T>(team.gpu())),
      limits_(std::move(limits)),
      team_(team),
      maps_(std::ssize(system.maps)),
      work_(system, whole_grid, team),
      length_(work_.line_length()),
      solution_(work_.blank_modes()),
      residual_(work_.blank_modes()),
      direction_(work_.blank_modes()) {
  while (std::ssize(product_) < team.size()) product_.emplace_back(maps_ * length_, team.gpu());
  if (coarse) coarse_ = std::make_unique<CoarseCorrection<T>>(*coarse, team);
}

template <class T>
ModalSolver<T>::~ModalSolver() = default;

template <class T>
ModalLine<T> ModalSolver<T>::line_of(Index map, Index group) const {
  return {work_.line(solution_, map, group),
          work_.line(residual_, map, group),
          work_.line(direction_, map, group),
          work_.entries(factors_.prior[map], group),
          work_.entries(factors_.scale[map], group),
          length_,
          work_.rows_of(group),
          system_.line_length()};
}

template <class T>
const Pack<T>* ModalSolver<T>::mix(const Modes<T>& modes, Index map, Index group,
                                   int worker) const {
  Pack<T>* mixed = work_.spare(map, worker);
  for (Index column = 0; column < maps_; ++column) {
    kernels_.multiply(work_.line(modes, column, group),
                      work_.entries(factors_.mixing[map * maps_ + column], group), 1, column > 0,
                      length_, mixed);
  }
  return mixed;
}

template <class T>
void ModalSolver<T>::gather_product(Index group, int worker) {
  for (Index map = 0; map < maps_; ++map) {
    Pack<T>* gathered = work_.spare(map, worker);
    work_.gather(gathered, map, group, worker);
    for (Index column = 0; column < maps_; ++column) {
      kernels_.multiply(gathered, work_.entries(factors_.mixing[map * maps_ + column], group), 1,
                        map > 0, length_, &product_[worker][column * length_]);
    }
  }
}

template <class T>
Index ModalSolver<T>::solve(const StreamKey* key) {
  work_.through_pixels(false, [&](const auto& image, Pack<T>* strip, Index offset, Index block) {
    if (key) work_.fill_strip(key->with_purpose(purpose::pixel_noise), block);
    kernels_.weigh_data(strip, &image.weights[offset], &image.data[offset], work_.strip_length(),
                        key != nullptr);
    return 0.0;
  });
  sums_ = team_.sum(work_.groups(), [&](Index group, int worker) {
    gather_product(group, worker);
    Sums sums{};
    for (Index map = 0; map < maps_; ++map) {
      const ModalLine<T> line = line_of(map, group);
      const std::size_t bytes = length_ * sizeof(Pack<T>);
      copy_bytes(team_.gpu(), &product_[worker][map * length_], bytes, line.residual);
      clear_bytes(team_.gpu(), line.solution, bytes);
      if (key) {
        const StreamKey own = key->with_purpose(purpose::prior_modes);
        kernels_.add_noise(work_.white_noise(own, map, group, worker), line.prior, length_,
                           line.residual);
      }
      add_to(sums, kernels_.step(line, line.residual, 0));
    }
    return sums;
  });
  // z has about unit posterior variance, so a draw's residual must be small against that too.
  largest_residual_ =
      key ? 1e-5 * static_cast<double>(maps_ * system_.plan.grid().size()) : HUGE_VAL;
  estimate_.restart();
  if (const auto iterations = conjugate_gradient(*this, limits_.iterations())) return *iterations;
  limits_.fail(error_, dtype_of<T>);
}

template <class T>
const Buffer<Pack<T>>& ModalSolver<T>::solve_roughly(
    const std::function<void(const Buffer<Pack<T>>&)>& fill) {
  for (const Modes<T>* modes : {&solution_, &residual_})
    std::fill_n(modes->front().data(), modes->front().size(), Pack<T>{});
  fill(residual_[0]);
  sums_ = team_.sum(work_.groups(), [&](Index group, int) {
    const ModalLine<T> line = line_of(0, group);
    return kernels_.step(line, line.residual, 0);
  });
  largest_residual_ = HUGE_VAL;
  estimate_.restart();
  conjugate_gradient(*this, limits_.iterations());
  return solution_[0];
}

template <class T>
bool ModalSolver<T>::converged() {
  if (coarse_) corrections_ = coarse_->update(residual_[0]);
  const double absolute = estimate_(std::sqrt(sums_[1] + std::max(0.0, corrections_[1])), 1);
  error_ = absolute == 0 ? 0 : absolute / std::sqrt(sums_[2]);
  limits_.report(error_);
  return error_ <= limits_.tolerance && (sums_[0] <= largest_residual_ || absolute == 0);
}

template <class T>
double ModalSolver<T>::search(double beta) {
  if (coarse_) {
    // Polak and Ribière's form keeps the directions conjugate when the preconditioner varies.
    beta *= 1 - corrections_[2] / precondition();
    coarse_->apply(residual_[0], true);
  }
  const Sums prior = team_.sum(work_.groups(), [&](Index group, int worker) {
    double energy = 0;
    for (Index map = 0; map < maps_; ++map) energy += kernels_.turn(line_of(map, group), beta);
    for (Index map = 0; map < maps_; ++map)
      work_.scatter(mix(direction_, map, group, worker), map, group, worker);
    return Sums{energy};
  });
  if (coarse_) coarse_->apply(residual_[0], false);
  return prior[0] +
         work_.through_pixels(true, [&](const auto& image, Pack<T>* strip, Index offset, Index) {
           return kernels_.weigh(strip, &image.weights[offset], work_.strip_length());
         });
}

template <class T>
void ModalSolver<T>::step(double alpha) {
  sums_ = team_.sum(work_.groups(), [&](Index group, int worker) {
    gather_product(group, worker);
    Sums sums{};
    for (Index map = 0; map < maps_; ++map) {
      add_to(sums, kernels_.step(line_of(map, group), &product_[worker][map * length_], alpha));
    }
    return sums;
  });
  estimate_.add_move(alpha * std::sqrt(sums_[3]));
}

template <class T>
const Modes<T>& ModalSolver<T>::send_messenger(const StreamKey* key) {
  team_.for_each(work_.groups(), [&](Index group, int worker) {
    for (Index map = 0; map < maps_; ++map)
      work_.scatter(mix(solution_, map, group, worker), map, group, worker);
  });
  work_.through_pixels(true, [&](const auto& image, Pack<T>* strip, Index offset, Index block) {
    std::optional<NormalStream> normals;
    if (key) normals.emplace(key->with_purpose(purpose::pixel_noise), block);
    MessengerKernels<T>::get().update_pixels(strip, &image.weights[offset], &image.data[offset],
                                             work_.strip_length(), 1,
                                             normals ? &*normals : nullptr);
    return 0.0;
  });
  team_.for_each(work_.groups(), [&](Index group, int worker) {
    for (Index map = 0; map < maps_; ++map)
      work_.gather(work_.line(residual_, map, group), map, group, worker);
  });
  return residual_;
}

// z = Gᵀ Rᵀ t + white noise
template <class T>
void ModalSolver<T>::receive_messenger(const StreamKey* key) {
  team_.for_each(work_.groups(), [&](Index group, int worker) {
    for (Index column = 0; column < maps_; ++column) {
      Pack<T>* line = work_.line(solution_, column, group);
      for (Index map = 0; map < maps_; ++map) {
        kernels_.multiply(work_.line(residual_, map, group),
                          work_.entries(factors_.mixing[map * maps_ + column], group), 1, map > 0,
                          length_, line);
      }
      if (!key) continue;
      const StreamKey own = key->with_purpose(purpose::mode_noise);
      kernels_.add_noise(work_.white_noise(own, column, group, worker), nullptr, length_, line);
    }
  });
}

template <class T>
void ModalSolver<T>::signal(Index map, const Grid<T>& image) {
  work_.synthesise([&](Index group, int worker) { return mix(solution_, map, group, worker); },
                   image);
}

template <class T>
void ModalSolver<T>::adjoint_of_data(const Grid<T>& image) {
  work_.through_pixels(false, [&](const auto& channel, Pack<T>* strip, Index offset, Index) {
    copy_bytes(team_.gpu(), &channel.data[offset], work_.strip_length() * sizeof(Pack<T>), strip);
    return 0.0;
  });
  work_.synthesise(
      [&](Index group, int worker) {
        work_.gather(work_.spare(0, worker), 0, group, worker);
        return work_.spare(0, worker);
      },
      image);
}

template struct ModalFactors<float>;
template struct ModalFactors<double>;
template class ModalSolver<float>;
template class ModalSolver<double>;

}  // namespace skerry::field
