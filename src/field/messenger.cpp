#include "field/messenger.hpp"

#include <fmt/format.h>

#include "field/purposes.hpp"
#include "skerry/error.hpp"

namespace skerry::field {
namespace {

/// The chain needs a true periodic prior. So an open boundary's padding grows until setting its
/// negative variances to zero changes the covariance by far less than the noise or the signal.
ModeValues periodic_power(Problem& problem, double variance) {
  const double scale = 1 / problem.survey.low_noise();
  problem.seen_power.reset();
  for (const double widening : {2.0, 3.0, 5.0, 7.0, 0.0}) {
    ModeValues power = problem.prior.value().eigenvalues(0);
    for (double& value : power.values()) value *= scale;
    const double deficit = power.mean([](double value) { return std::max(-value, 0.0); });
    if (deficit <= 1e-3 * std::min(variance, power.mean(std::identity()))) {
      for (double& value : power.values()) value = std::max(value, 0.0);
      problem.prior.reset();
      return power;
    }
    const Extents wider = embedding_grid(problem.power, widening, Padding::ample);
    if (widening == 0 ||
        wider.size() > std::max<Index>(1 << 18, 40 * problem.power.window().size()))
      break;
    problem.prior.emplace(problem.power, wider);
  }
  throw ConvergenceError(
      "the messenger method cannot converge with an open boundary, because the spectrum has so "
      "much "
      "power on scales beyond the image. Use the default method (--method exact, or cg for a "
      "filter)");
}

}  // namespace

template <class T>
MessengerModel<T>::MessengerModel(Problem& problem, bool noisy, Team& team)
    : image(problem.power.window()),
      variance(problem.survey.least_variance<T>()),
      power(periodic_power(problem, variance)),
      plan(power.grid()),
      spans(plan.row_spans(image, image, Grid<T>::pitch_of(image))) {
  if (noisy) amplitudes = plan.noise_table(power, std::identity());
  pixel_variance = power.mean(std::identity());
  std::optional<ModeValues> blur;
  if (problem.power.has_beam())
    beam = plan.plain_table(blur.emplace(problem.power.beam_like(power)));
  slowness = (blur ? std::ranges::max(problem.power.blurred(power, 2).values())
                   : std::ranges::max(power.values())) /
             variance;
  if (problem.survey.fit_mean()) power.values()[0] = 1e20 * variance;
  const auto by_mode = [&](const auto& function) {
    return power.combine(blur ? *blur : power,
                         [&](double s, double b) { return function(s, blur ? b : 1); });
  };
  {
    const ModeValues gains =
        by_mode([&](double s, double b) { return s * b / (s * b * b + variance); });
    largest_gain = std::ranges::max(gains.values());
    gain = plan.gain_table(gains, std::identity());
  }
  if (noisy) {
    const auto width = [&](double s, double b) { return s * variance / (s * b * b + variance); };
    noise = plan.noise_table(by_mode(width), std::identity());
  }
  blur.reset();
  power = ModeValues({}, true);
  observed = {problem.survey, image, plan, team};
  if (problem.survey.fit_mean())
    slowness = (slowness + 1) * static_cast<double>(plan.grid().size()) / observed.total_weight;
}

template <class T>
double MessengerModel<T>::bytes_of(const Problem& problem, Index chains, bool observations) {
  const Extents& grid = problem.prior.value().grid();
  const auto states = static_cast<double>(problem.power.has_beam() ? 2 * chains : chains);
  return (states + (observations ? 3 : 1)) * FourierWork<T>::bytes_of(grid, grid);
}

template <class T>
MessengerChain<T>::MessengerChain(const MessengerModel<T>& model, Team& team)
    : model_(model), team_(team), seen_(model.plan, model.plan.grid(), team) {
  if (model.beam) sharp_.emplace(model.plan, model.image, team);
}

template <class T>
void MessengerChain<T>::update_modes(const ModeUpdate<T>& update) {
  seen_.update_modes(update, sharp_ ? &*sharp_ : nullptr, &model_.beam);
}

template <class T>
void MessengerChain<T>::start(const StreamKey& key) {
  update_modes({.noise = &model_.amplitudes, .key = key.with_purpose(purpose::prior_modes)});
}

template <class T>
void MessengerChain<T>::step(const StreamKey* key, bool with_data, const Observer& observe) {
  const FourierPlan<T>& plan = model_.plan;
  const FourierWork<T>& signal = sharp_ ? *sharp_ : seen_;
  team_.for_each(seen_.strips(), [&](Index strip, int worker) {
    seen_.inverse_strip(strip, worker);
    if (observe && strip * strip_width < model_.spans[0].count) {
      if (sharp_) sharp_->inverse_strip(strip, worker);
      observe(strip, signal.strip(strip));
    }
    std::optional<NormalStream> normals;
    if (key) normals.emplace(key->with_purpose(purpose::pixel_noise), strip);
    const Index first = strip * plan.strip_pitch();
    kernels_.update_pixels(seen_.strip(strip), &model_.observed.weights[first],
                           with_data ? &model_.observed.data[first] : nullptr, plan.layout().rows(),
                           model_.variance, normals ? &*normals : nullptr);
    seen_.forward_strip(strip, worker);
  });
  if (key) {
    update_modes({&model_.gain, &model_.noise, key->with_purpose(purpose::mode_noise)});
  } else {
    update_modes({.gain = &model_.gain});
  }
}

template <class T>
typename MessengerChain<T>::Observer MessengerChain<T>::copy_into(const Grid<T>& image) const {
  return [this, &image](Index strip, const Pack<T>* signal) {
    FftKernels<T>::get().store_strip(signal, model_.spans, strip * strip_width, image.row(0));
  };
}

template <class T>
Checkpoint::State MessengerChain<T>::state() const {
  Checkpoint::State state = {seen_.bytes()};
  if (sharp_) state.push_back(sharp_->bytes());
  return state;
}

template <class T>
QuietChain<T>::QuietChain(const MessengerModel<T>& model, Gpu* gpu, Team& team)
    : on_host_(model, team) {
  if (!gpu) return;
  on_gpu_ = GpuMessengerKernels<T>::get(*gpu).create(model, {&purpose::burn_in_chain, 1});
  gpu_image_ = Grid<T>(model.image, gpu);
}

template <class T>
void QuietChain<T>::start() {
  on_gpu_ ? on_gpu_->start(0) : on_host_.start({.chain = purpose::burn_in_chain});
}

template <class T>
void QuietChain<T>::step(bool with_data, const Grid<T>* image) {
  if (!on_gpu_)
    return on_host_.step(nullptr, with_data, image ? on_host_.copy_into(*image) : nullptr);
  if (image) {
    on_gpu_->signal(0, gpu_image_);
    image->assign(gpu_image_);
  }
  on_gpu_->step_without_noise(with_data);
}

template <class T>
std::span<const std::byte> QuietChain<T>::state() {
  const std::span<std::byte> seen = on_host_.state().front();
  if (on_gpu_) on_gpu_->download(0, {seen}, {});
  return seen;
}

template class QuietChain<float>;
template class QuietChain<double>;
template struct MessengerModel<float>;
template struct MessengerModel<double>;
template class MessengerChain<float>;
template class MessengerChain<double>;

}  // namespace skerry::field
