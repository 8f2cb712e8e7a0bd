#include "radio/imaging/reducer.hpp"

#include <fmt/format.h>

#include "radio/imaging/measurement.hpp"
#include "radio/imaging/weighting.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

/// How many visibilities may be held beside the images.
template <class T>
Index capacity_of(const Observation& observation, const ReductionOptions& options,
                  double reserved) {
  const auto pixels = static_cast<double>(options.grid.width * options.grid.height);
  // The program and a chunk; the dirty images and PSFs; the weights' density; the gridder's space.
  const double fixed =
      reserved + (96 << 20) + pixels * (5.0 * options.channels_out + 13) * sizeof(T);
  require_memory(fixed, "an image of that size");
  Index channels = observation.visibilities;
  for (const Window& window : observation.windows) channels = std::min(channels, window.channels());
  // A value, its weight and its residual; its share of a row; at worst, a run in each of two plans.
  const double each =
      5.0 * sizeof(T) + 1.0 * sizeof(Uvw) / std::max<Index>(channels, 1) + 2 * sizeof(Run);
  const double least = fixed + each * std::min<Index>(observation.visibilities, 1 << 19);
  if (options.memory_limit > 0 && options.memory_limit < least) {
    throw InputError(fmt::format("this image needs a --memory-limit of at least {:.0f}M",
                                 std::ceil(least / (1 << 20))));
  }
  const double limit =
      options.memory_limit > 0 ? options.memory_limit : std::max(memory_limit() / 2, least + 1e8);
  return static_cast<Index>(std::min((limit - fixed) / each + 1, 0x1p30));
}

template <class T>
class ReducerOf final : public Reducer {
 public:
  ReducerOf(VisibilitySource& source, const ReductionOptions& options, double reserved, Team& team,
            const Execution& execution)
      : options_(options),
        selected_(source.observation().visibilities),
        team_(team),
        execution_(execution),
        data_(source, options.stokes, options.channels_out,
              capacity_of<T>(source.observation(), options, reserved), execution),
        weights_(options.weighting, options.grid, team),
        operators_(options.channels_out) {}

  Reduction reduce() override {
    const ImageGrid& grid = options_.grid;
    const ImageGrid doubled = {2 * grid.width, 2 * grid.height, grid.cell};
    if (weights_.needs_density()) {
      for_blocks(false, [&](Index, const Block<T>& block) { weights_.count(block); });
    }
    std::vector<SubBand> bands(options_.channels_out);
    for (SubBand& band : bands) band = {blank(grid), blank(doubled)};
    for_blocks(true, [&](Index band, const Block<T>& block) {
      operator_of(band).add_image(block.values.data(), block.weights.data(),
                                  bands[band].dirty.template data<T>(), execution_);
      Measurement<T>(block.segments, doubled, {options_.gridding.accuracy, false}, space_, team_)
          .add_image(nullptr, block.weights.data(), bands[band].psf.template data<T>(), execution_);
    });

    WeightSums total;
    for (const WeightSums& sums : sums_) total.add(sums);
    check(total);
    const Weighting& weighting = options_.weighting;
    Reduction reduction = {{},
                           options_.stokes,
                           weighting.scheme == Weighting::Scheme::natural && weighting.taper == 0,
                           total.count,
                           total.profile};
    for (Index number = 0; number < options_.channels_out; ++number) {
      const WeightSums& sums = sums_[number];
      if (sums.weight == 0) {
        execution_.note(fmt::format("sub-band {} is wholly flagged, and is left out", number));
        continue;
      }
      numbers_.push_back(number);
      const auto [lowest, highest] = data_.edges(number);
      reduction.bands.push_back({scaled(bands[number].dirty, 1 / sums.weight),
                                 scaled(bands[number].psf, 1 / sums.weight),
                                 sums.weighted_frequency / sums.weight, lowest, highest,
                                 sums.weight / total.weight, number});
    }
    return reduction;
  }

  std::vector<Array> residuals(const std::vector<Array>& models) override {
    std::vector<Array> images(models.size());
    for (Array& image : images) image = blank(options_.grid);
    for_blocks(true, [&](Index band, const Block<T>& block) {
      const Index index = std::ranges::find(numbers_, band) - numbers_.begin();
      if (index == std::ssize(numbers_)) return;
      if (excess_.size() < block.size()) excess_ = Buffer<std::complex<T>>(block.values.size());
      team_.for_rows(block.size(), 1, [&](Range range, int) {
        for (Index i = range.begin; i < range.end; ++i) excess_[i] = -block.values[i];
      });
      Measurement<T>& measurement = operator_of(band);
      measurement.add_visibilities(models[index].as(dtype_of<T>).template data<T>(), excess_.data(),
                                   execution_);
      measurement.add_image(excess_.data(), block.weights.data(), images[index].template data<T>(),
                            execution_);
    });
    for (std::size_t i = 0; i < images.size(); ++i)
      scaled(images[i], -1 / sums_[numbers_[i]].weight);
    return images;
  }

 private:
  static Array blank(const ImageGrid& grid) { return {{grid.height, grid.width}, dtype_of<T>}; }

  const Array& scaled(const Array& image, double factor) const {
    team_.for_rows(image.size(), 1, [&, pixels = image.data<T>()](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) pixels[i] *= static_cast<T>(factor);
    });
    return image;
  }

  void check(const WeightSums& total) const {
    if (total.weight == 0) {
      throw InputError(options_.weighting.taper > 0 && data_.has_values()
                           ? "there is nothing to image: the taper removes every baseline"
                           : data_.why_empty());
    }
    if (2 * total.count < selected_) {
      execution_.note(
          fmt::format("only {} of the {} visibilities are used; the rest are flagged, "
                      "autocorrelations, or have no weight or value in this column",
                      total.count, selected_));
    }
    if (total.unresolved > 0.01 * total.weight) {
      execution_.note(fmt::format(
          "the cell is too coarse: {:.0f}% of the weight is on fringes finer than two pixels, so "
          "sources between pixels will be faint or missing",
          100 * total.unresolved / total.weight));
    }
  }

  Measurement<T>& operator_of(Index band) {
    if (!operators_[band]) {
      operators_[band] = std::make_unique<Measurement<T>>(
          data_.blocks()[band].segments, options_.grid, options_.gridding, space_, team_);
    }
    return *operators_[band];
  }

  /// One pass over the data, which are read again unless they are all in memory.
  template <class Visit>
  void for_blocks(bool weighted, const Visit& visit) {
    const bool weighs = weighted && !(data_.whole() && !sums_.empty());
    if (weighs) sums_.assign(options_.channels_out, {});
    const auto visit_bands = [&] {
      for (Index band = 0; band < options_.channels_out; ++band) {
        const Block<T>& block = data_.blocks()[band];
        if (block.size() == 0) continue;
        if (weighs) weights_.apply(block, sums_[band]);
        visit(band, block);
        if (!data_.whole()) operators_[band].reset();
      }
    };
    if (loaded_) return visit_bands();
    for (data_.rewind(); !loaded_ && data_.read(); loaded_ = data_.whole()) visit_bands();
  }

  ReductionOptions options_;
  Index selected_;
  Team& team_;
  const Execution& execution_;
  StokesBlocks<T> data_;
  ImagingWeights<T> weights_;
  GriddingSpace<T> space_;
  std::vector<std::unique_ptr<Measurement<T>>> operators_;
  std::vector<WeightSums> sums_;
  /// The sub-bands that have data.
  std::vector<Index> numbers_;
  /// The model's visibilities less the data.
  Buffer<std::complex<T>> excess_;
  bool loaded_ = false;
};

}  // namespace

std::unique_ptr<Reducer> Reducer::create(VisibilitySource& source, const ReductionOptions& options,
                                         double reserved, Team& team, const Execution& execution) {
  constexpr Index shortest = 8;
  constexpr Index longest = 1 << 15;
  const ImageGrid& grid = options.grid;
  if (std::min(grid.width, grid.height) < shortest || std::max(grid.width, grid.height) > longest) {
    throw InputError(fmt::format("--size must be from {} to {} pixels, not {}x{}", shortest,
                                 longest, grid.width, grid.height));
  }
  check_gridding(grid, options.gridding);
  if (const double width = grid.cell * std::max(grid.width, grid.height); width > 3) {
    throw InputError(fmt::format(
        "the image is {:.2g} times as wide as the whole sky; check the unit of --cell", width / 2));
  }
  if (options.gridding.accuracy < finest_float_accuracy) {
    return std::make_unique<ReducerOf<double>>(source, options, reserved, team, execution);
  }
  return std::make_unique<ReducerOf<float>>(source, options, reserved, team, execution);
}

Reduction reduce(VisibilitySource& source, const ReductionOptions& options,
                 const Execution& execution) {
  Team team(execution.threads);
  return Reducer::create(source, options, 0, team, execution)->reduce();
}

SubBand Reduction::mean() const {
  if (bands.size() == 1) return bands[0];
  SubBand result = {
      .dirty = {}, .psf = {}, .lowest = bands[0].lowest, .highest = bands.back().highest};
  for (const auto image : {&SubBand::dirty, &SubBand::psf}) {
    const Array& sum = result.*image = Array((bands[0].*image).shape(), (bands[0].*image).dtype());
    const auto add = [&](auto* total, const Array& part, double weight) {
      using T = std::remove_pointer_t<decltype(total)>;
      const T* values = part.data<T>();
      for (Index i = 0; i < part.size(); ++i) total[i] += static_cast<T>(weight) * values[i];
    };
    for (const SubBand& band : bands) {
      const Array part = (band.*image).as(sum.dtype());
      if (sum.dtype() == DType::float32) add(sum.data<float>(), part, band.weight);
      if (sum.dtype() == DType::float64) add(sum.data<double>(), part, band.weight);
    }
  }
  for (const SubBand& band : bands) result.frequency += band.weight * band.frequency;
  return result;
}

}  // namespace skerry::radio
