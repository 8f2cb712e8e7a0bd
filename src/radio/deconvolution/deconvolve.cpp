#include <fmt/format.h>

#include "core/ranks.hpp"
#include "radio/deconvolution/deconvolver.hpp"
#include "skerry/error.hpp"

// The public entry points, and their checks.
namespace skerry::radio {
namespace {

void require(bool condition, const std::string& message) {
  if (!condition) throw InputError(message);
}

/// Returns them with the regions as float32.
DeconvolutionOptions checked(DeconvolutionOptions options, const Shape& image) {
  require(options.prior != Prior::none, "the prior must be automatic, sparse or Gaussian");
  require(options.threshold.value_or(5) >= 3 && options.threshold.value_or(5) < 1e9,
          "--threshold is in times the noise, and must be at least 3");
  require(options.noise.value_or(0) >= 0 && options.noise.value_or(0) < 1e30,
          "--noise must be 0 or more, in Jy/beam");
  require(options.spectral_terms >= 1 && options.spectral_terms <= most_spectral_terms,
          "--spectral-terms must be from 1 to 4");
  require(options.max_rounds >= 0, "--max-rounds cannot be negative");
  require(options.samples >= 0, "--samples cannot be negative");
  if (const auto beam = options.beam) {
    require(
        beam->minor >= 0.5 && beam->major >= beam->minor && beam->major < 1e5 &&
            std::isfinite(beam->angle),
        "the beam's minor axis must be at least half a pixel, and no longer than its major axis");
  }
  if (!options.regions) return options;
  require(options.regions.shape() == image,
          fmt::format("the regions are {}, but the image is {}", to_string(options.regions.shape()),
                      to_string(image)));
  options.regions = options.regions.as(DType::float32);
  const std::span<const float> values(options.regions.data<float>(), options.regions.size());
  require(std::ranges::all_of(values, [](float v) { return v == 0 || v == 1 || v == 2 || v == 3; }),
          "regions must hold only 0 (no emission), 1 (automatic), 2 (sparse) and 3 (Gaussian)");
  require(std::ranges::max(values) > 0, "the regions are 0 everywhere, which allows no emission");
  return options;
}

void check_values(const Array& image, std::string_view name, Team& team) {
  const Sums bad = team.sum_rows(image.size(), 1, [&](Range range, int) {
    Index count = 0;
    for (Index i = range.begin; i < range.end; ++i) count += !(std::abs(image[i]) < 1e15);
    return Sums{static_cast<double>(count)};
  });
  require(bad[0] == 0, fmt::format("{} has {} pixels that are blank (NaN), infinite or beyond 1e15",
                                   name, bad[0]));
}

void check(const Reduction& reduction, Team& team) {
  require(!reduction.bands.empty(), "there is no dirty image");
  double weight = 0;
  double frequency = 0;
  for (const SubBand& band : reduction.bands) {
    for (const auto& [image, name] :
         {std::pair{&SubBand::dirty, "the dirty image"}, {&SubBand::psf, "the PSF"}}) {
      const Shape& shape = (band.*image).shape();
      require(shape.size() == 2 && std::min(shape[0], shape[1]) >= 8,
              fmt::format("{} must be one plane of at least 8x8 pixels, not {}", name,
                          to_string(shape)));
      require(shape == (reduction.bands[0].*image).shape(),
              fmt::format("{} differs in size between sub-bands", name));
      check_values(band.*image, name, team);
    }
    const Shape& shape = band.psf.shape();
    require(shape[0] >= band.dirty.shape()[0] && shape[1] >= band.dirty.shape()[1],
            fmt::format("the PSF is {}, smaller than the dirty image, which is {}",
                        to_string(shape), to_string(band.dirty.shape())));
    const Index middle = shape[0] / 2 * shape[1] + shape[1] / 2;
    const double beside = std::max({band.psf[middle - 1], band.psf[middle + 1],
                                    band.psf[middle - shape[1]], band.psf[middle + shape[1]]});
    require(std::abs(band.psf[middle] - 1) < 0.02 && beside < band.psf[middle] + 1e-3,
            fmt::format("a PSF peaks at 1 on pixel N/2, counted from 0, but this has {:.4g} there "
                        "and {:.4g} beside it",
                        band.psf[middle], beside));
    require(band.weight > 0 && (reduction.bands.size() == 1 || band.frequency > frequency),
            "sub-bands need positive weights and rising frequencies");
    frequency = band.frequency;
    weight += band.weight;
  }
  require(std::abs(weight - 1) < 1e-6, "the sub-bands' weights must add up to 1");
}

}  // namespace

Deconvolution deconvolve(const Reduction& reduction, const DeconvolutionOptions& options,
                         const Execution& execution) {
  Team team(execution.threads);
  check(reduction, team);
  const Array& dirty = reduction.bands[0].dirty;
  const DeconvolutionOptions valid = checked(options, dirty.shape());
  const Shape& psf = reduction.bands[0].psf.shape();
  require(options.samples == 0 ||
              (psf[0] + 1 >= 2 * dirty.shape()[0] && psf[1] + 1 >= 2 * dirty.shape()[1]),
          "--samples needs a PSF of twice the image's size");
  require_memory(Deconvolver::bytes_of(dirty.size(), std::ssize(reduction.bands), valid),
                 "deconvolution");
  return Deconvolver(reduction, valid, nullptr, team, execution).run();
}

Imaging image(VisibilitySource& source, const ReductionOptions& reduction,
              const DeconvolutionOptions& deconvolution, const Execution& execution) {
  Team team(execution.threads);
  const ImageGrid& grid = reduction.grid;
  const DeconvolutionOptions valid = checked(deconvolution, {grid.height, grid.width});
  const auto reducer = Reducer::create(
      source, reduction,
      Deconvolver::bytes_of(1.0 * grid.width * grid.height, reduction.channels_out, valid), team,
      execution);
  Imaging result = {reducer->reduce(), {}};
  if (!Ranks::of(execution).leads()) {
    reducer->serve();
    return result;
  }
  check(result.reduction, team);
  result.deconvolution = Deconvolver(result.reduction, valid, reducer.get(), team, execution).run();
  reducer->dismiss_others();
  return result;
}

}  // namespace skerry::radio
