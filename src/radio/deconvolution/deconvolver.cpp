#include "radio/deconvolution/deconvolver.hpp"

#include "core/gpu.hpp"
#include "radio/deconvolution/beam.hpp"
#include "radio/deconvolution/kernels/rows.hpp"

namespace skerry::radio {
namespace {

using Stop = Deconvolution::Stop;

/// Rounds that find no new source still refine the priors and the wings.
constexpr int polishing_rounds = 3;
constexpr int patience = 4;
constexpr Index most_major_cycles = 40;

int top_level_for(const Array& image) {
  int top = 0;
  while (top < coarsest_level && 8 << top <= std::min(image.shape()[0], image.shape()[1])) ++top;
  return top;
}

bool is_intensity(Correlation stokes) {
  return stokes != Correlation::q && stokes != Correlation::u && stokes != Correlation::v;
}

Size size_of(const Image& image, Team& team) {
  const Extents& extents = image.extents();
  std::vector<float> peaks(extents.y);
  const Sums sums = team.sum_rows(extents.y, extents.x, [&](Range rows, int) {
    Sums part = {};
    for (Index y = rows.begin; y < rows.end; ++y) {
      const auto [squares, peak] = RowKernels<float>::get().measure(image.row(y), extents.x);
      part[0] += squares;
      peaks[y] = static_cast<float>(peak);
    }
    return part;
  });
  return {std::sqrt(sums[0] / extents.size()), std::ranges::max(peaks)};
}

}  // namespace

Deconvolver::Deconvolver(const Reduction& reduction, const DeconvolutionOptions& options,
                         Reducer* reducer, Team& team, const Execution& execution)
    : reduction_(reduction),
      options_(options),
      reducer_(reducer),
      team_(team),
      execution_(execution),
      mean_([&] {
        SubBand mean = reduction.mean();
        mean.psf = mean.psf.as(DType::float32);
        return mean;
      }()),
      beam_(fit_beam(mean_.psf)),
      top_(top_level_for(mean_.dirty)),
      overlaps_(mean_.psf, extents_of(mean_.dirty), top_, team),
      data_(reduction, std::min(options.spectral_terms, std::ssize(reduction.bands)),
            options.regions, top_, team, Gpu::of(execution)),
      detector_(mean_.psf, beam_, overlaps_, extents_of(mean_.dirty), top_, options,
                is_intensity(reduction.stokes) && !options.allow_negative, reduction.profile, team),
      // Faraday rotation can make a polarised spectrum vary by as much as its mean.
      subspaces_(data_, overlaps_,
                 {beam_.major, is_intensity(reduction.stokes) ? 0.1 : 1,
                  is_intensity(reduction.stokes) && !options.allow_negative},
                 team, execution),
      model_{data_.terms()} {}

double Deconvolver::bytes_of(double pixels, Index bands, const DeconvolutionOptions& options) {
  const Index terms = std::min(bands, options.spectral_terms);
  const double images = 13 + 7.0 * bands + 1.4 * terms + (bands > 1 ? 5 : 0) +
                        (options.samples > 0 ? 5 + 2 * bands : 0);
  return images * pixels * sizeof(float) + (48 << 20);
}

// A model absorbs some noise with each faint peak, and a threshold that followed the residual down
// would admit ever more. So the estimate falls only when something that is clearly signal has gone.
void Deconvolver::measure_noise(bool removed_signal) {
  const LevelNoise measured =
      detector_.measure_noise(data_.mean_residual(), subspaces_.determined());
  if (!removed_signal && measured[0] > 0.9 * noise_[0]) return;
  const double least = std::max(least_noise_, detector_.missing_sidelobes(model_));
  const double raise = std::max(1.0, least / std::max(measured[0], 1e-300));
  for (std::size_t level = 0; level < noise_.size(); ++level) {
    noise_[level] = measured[level] > 0 ? measured[level] * raise : least;
  }
}

void Deconvolver::fit(const Detections& detections, bool thorough) {
  ++result_.rounds;
  model_.update(detections.entries);
  subspaces_.prepare(model_, noise_, 3, damping_);
  Coefficients right = data_.gradient(model_);
  for (std::size_t i = 0; i < right.size(); ++i)
    right[i] -= subspaces_.ridge()[i] * model_.coefficients[i];
  // There is no use in solving far below the peaks that the next round will find. But scales that
  // the baselines hardly measure move the residual little, and settle only in a thorough solve.
  const Subspaces::Tolerance tolerance = {thorough ? 0 : detections.guard, thorough ? 0.1 : 2};
  subspaces_.solve(model_, std::move(right), tolerance, thorough ? 50 : 8, model_.coefficients);
  data_.subtract(model_);
  exact_ = false;
  measure_noise(detections.clear);
}

// A model that was fitted far below the PSF's error, or that made the true residual worse, is
// undone.
bool Deconvolver::major_cycle() {
  ++result_.major_cycles;
  std::vector<Array> images;
  images.reserve(data_.bands());
  for (Index band = 0; band < data_.bands(); ++band) {
    images.push_back(to_array(data_.image_of(model_, model_.coefficients, band), team_));
  }
  images = reducer_->residuals(images);
  const double error = size_of(data_.correct(images), team_).peak;
  const Size size = size_of(data_.mean_residual().level(0), team_);
  const bool agrees = error <= noise_[0];
  const bool worse = size.rms > 1.05 * anchor_.size.rms;
  const bool too_deep = error > std::max(10 * expected_error(), detector_.threshold() * noise_[0]);
  drift_ = std::clamp(error / anchor_.size.peak, 1e-4, 0.15);
  if (!agrees && (worse || too_deep)) {
    if (worse) damping_ = std::max(1e-3, 4 * damping_);
    go_back_to(anchor_.model);
    data_.correct(anchor_.residuals);
    noise_ = anchor_.noise;
  } else {
    measure_noise(!agrees);
    anchor_ = {model_, std::move(images), size, noise_};
  }
  exact_ = true;
  return agrees;
}

void Deconvolver::go_back_to(const SkyModel& model) {
  model_ = model;
  data_.subtract(model_);
  exact_ = false;
}

// With few baselines, the sidelobes of a handful of sources are as high as the sources, and pass
// for noise. So the highest peaks are fitted on trial, and kept if they explain more than noise
// could.
bool Deconvolver::look_under_sidelobes() {
  constexpr double most_freedom = 1500;
  const double freedom = detector_.freedom();
  if (freedom > most_freedom || noise_[0] <= least_noise_) return false;
  const SkyModel before = model_;
  const Index rounds = result_.rounds;
  const LevelNoise noise_before = noise_;
  const bool was_exact = exact_;
  const double rms = size_of(data_.mean_residual().level(0), team_).rms;
  const double price = 1.5 * std::pow(detector_.threshold(), 2);
  for (int trial = 1; trial <= std::min(16.0, freedom / 4); ++trial) {
    const Detections highest = detector_.detect_highest(data_.mean_residual(), model_, noise_);
    for (double& level : noise_) level /= 4;
    fit(highest, false);
    measure_noise(true);
    const double now = size_of(data_.mean_residual().level(0), team_).rms;
    if (now < rms / 2 && 2 * freedom * std::log(rms / now) > price * trial) return true;
    if (std::pow(now / rms, 2) > 1 - 0.04 * trial) break;
  }
  go_back_to(before);
  noise_ = noise_before;
  exact_ = was_exact;
  result_.rounds = rounds;
  return false;
}

void Deconvolver::start() {
  data_.subtract(model_);
  const Size size = size_of(data_.mean_residual().level(0), team_);
  least_noise_ = std::max({options_.noise.value_or(0), 1e-6 * size.peak, 1e-30});
  measure_noise(true);
  anchor_ = {model_, {}, size, noise_};
  for (const SubBand& band : reduction_.bands) anchor_.residuals.push_back(band.dirty);
}

Stop Deconvolver::iterate() {
  const Index most_unknowns = 20000 + mean_.dirty.size() / 200;
  const double first_rms = anchor_.size.rms;
  SkyModel best = model_;
  Size least = {HUGE_VAL, HUGE_VAL};
  int stale = 0;
  int quiet = 0;

  while (true) {
    const Detections detections =
        detector_.detect(data_.mean_residual(), model_, noise_, 2 * expected_error());
    const double rms = size_of(data_.mean_residual().level(0), team_).rms;
    // With a whole PSF a bad round mends itself, since the next one finds what it lost.
    const double tolerated = overlaps_.doubt(1) > 0 ? least.rms : first_rms;
    if (!(rms < 3 * tolerated + least_noise_)) {
      go_back_to(best);
      return Stop::no_improvement;
    }
    ++stale;
    if (rms < 0.99 * least.rms || detections.highest < 0.8 * least.peak) {
      stale = 0;
      best = model_;
      least = {std::min(rms, least.rms), std::min(detections.highest, least.peak)};
    }
    quiet = detections.strong > 0 ? 0 : quiet + 1;
    const bool settled =
        quiet > (detections.entries.empty() ? polishing_rounds - 1 : polishing_rounds) ||
        (quiet > 0 && model_.size() == 0);
    const bool stalled = detections.strong > 0 && stale >= patience;
    const bool drifted = expected_error() > noise_[0] && detections.highest < 3 * expected_error();
    if (reducer_ && !exact_ && (settled || stalled || drifted) && !major_cycle()) {
      if (result_.major_cycles >= most_major_cycles) return Stop::no_improvement;
      least = {HUGE_VAL, HUGE_VAL};
      quiet = std::min(quiet, polishing_rounds - 2);
      continue;
    }
    if (stalled && !reducer_ && rms > 1.2 * least.rms) go_back_to(best);
    if (stalled) return detections.clear ? Stop::no_improvement : Stop::noise;
    if (result_.rounds >= options_.max_rounds) return settled ? Stop::noise : Stop::max_rounds;
    if (model_.size() > most_unknowns) return Stop::max_unknowns;
    if (!settled) {
      fit(detections, quiet == polishing_rounds - 1);
    } else if (!look_under_sidelobes()) {
      return Stop::noise;
    }
  }
}

Deconvolution Deconvolver::run() {
  if (2 * beam_.minor >
      static_cast<double>(std::min(mean_.dirty.shape()[0], mean_.dirty.shape()[1]))) {
    execution_.note(
        "the image is hardly larger than the beam, so it cannot be deconvolved; check the cell");
  }
  start();
  result_.stop = iterate();
  if (reducer_ && !exact_) major_cycle();
  const Array model = to_array(data_.image_of(model_, model_.coefficients, -1), team_);
  result_.mean = restore(model, to_array(data_.unmasked_mean_residual(), team_),
                         options_.beam.value_or(beam_));
  result_.noise = detector_.robust_rms(data_.mean_residual().level(0));
  for (Index band = 0; data_.bands() > 1 && band < data_.bands(); ++band) {
    result_.bands.push_back(
        restore(to_array(data_.image_of(model_, model_.coefficients, band), team_),
                to_array(data_.residual(band), team_),
                options_.beam.value_or(fit_beam(reduction_.bands[band].psf))));
  }
  result_.subspaces = subspaces_.size();
  for (Index i = 0; i < model_.size(); ++i) {
    (model_.sites[i].level == 0 ? result_.sparse_unknowns : result_.gaussian_unknowns) +=
        model_.variances[i] > 0;
  }
  if (options_.samples > 0) result_.deviation = posterior_deviation(result_.mean.beam);
  result_.hessian_products = data_.products();
  return std::move(result_);
}

}  // namespace skerry::radio
