#include "skerry/self_calibration.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/gpu.hpp"
#include "core/ranks.hpp"
#include "radio/jones.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

/// Only the first rank deconvolves, and every rank predicts from its models.
void share_models(Imaging& imaging, Ranks& ranks) {
  const std::vector<SubBand>& bands = imaging.reduction.bands;
  const auto share = [&](Array& model) {
    if (!ranks.leads()) model = Array(bands[0].dirty.shape(), DType::float32);
    ranks.broadcast(std::as_writable_bytes(std::span(model.data<float>(), model.size())), 0);
  };
  share(imaging.deconvolution.mean.model);
  if (bands.size() > 1) imaging.deconvolution.bands.resize(bands.size());
  for (SkyImages& band : imaging.deconvolution.bands) share(band.model);
}

Sky sky_of(const Imaging& imaging, double cell) {
  const Array& mean = imaging.deconvolution.mean.model;
  bool has_flux = false;
  for (Index i = 0; i < mean.size() && !has_flux; ++i) has_flux = mean[i] != 0;
  if (!has_flux) {
    throw InputError(
        "imaging found no source to calibrate on; start from --sky or --point-source, or check "
        "--size and --cell");
  }
  const std::vector<SubBand>& bands = imaging.reduction.bands;
  if (imaging.deconvolution.bands.empty()) return {.images = {{mean, cell}}};
  Sky sky;
  for (std::size_t i = 0; i < bands.size(); ++i) {
    sky.images.push_back({imaging.deconvolution.bands[i].model, cell});
    if (i > 0)
      sky.images[i].band[0] = sky.images[i - 1].band[1] =
          (bands[i - 1].highest + bands[i].lowest) / 2;
  }
  return sky;
}

void keep_flux_scale(Gains& gains) {
  const std::size_t count = gains.polarisations.size();
  double sum = 0, used = 0;
  for (std::size_t i = 0; i < gains.values.size(); ++i) {
    const bool leakage = count == 4 && (i % 4 == 1 || i % 4 == 2);
    if (leakage || !(abs(gains.values[i]) > 0)) continue;
    sum += std::log(abs(gains.values[i]));
    ++used;
  }
  const auto scale = static_cast<float>(std::exp(-sum / used));
  for (Complex& gain : gains.values) gain *= scale;
  for (float& error : gains.amplitude_errors) error *= scale;
}

}  // namespace

SelfCalibration self_calibrate(VisibilitySource& source, const SelfCalibrationOptions& options,
                               const Execution& execution) {
  require_cpu(execution, "self-calibration");
  if (options.rounds < 1 || options.rounds > 100)
    throw InputError("--rounds must be from 1 to 100");
  if (options.reduction.stokes != Correlation::i)
    throw InputError("self-calibration images Stokes I only");
  if (options.start.size() > 1) throw InputError("self-calibration starts from one direction");
  options.calibration.check(source.observation(), 1);
  DeconvolutionOptions deconvolution = options.deconvolution;
  deconvolution.samples = 0;
  SelfCalibration result;
  for (Index round = 0; round < options.rounds; ++round) {
    Model model = options.start;
    double noise = 0;
    if (round > 0 || model.empty()) {
      const auto corrected =
          round > 0 ? corrected_source(source, result.calibration.gains) : nullptr;
      source.rewind();
      Imaging imaging =
          image(corrected ? *corrected : source, options.reduction, deconvolution, execution);
      share_models(imaging, Ranks::of(execution));
      noise = imaging.deconvolution.noise;
      model = {sky_predictor("sky", sky_of(imaging, options.reduction.grid.cell),
                             source.observation(), options.reduction.gridding.accuracy,
                             execution.threads)};
    }
    result.calibration = calibrate(source, model, options.calibration, execution);
    if (options.calibration.kind != GainKind::phase) keep_flux_scale(result.calibration.gains);
    result.rounds.push_back({noise, result.calibration.chi2_after});
    execution.note(fmt::format("round {}: {}chi-squared {:.4g}", round + 1,
                               noise > 0 ? fmt::format("image noise {:.3g} Jy/beam, ", noise) : "",
                               result.calibration.chi2_after));
  }
  return result;
}

}  // namespace skerry::radio
