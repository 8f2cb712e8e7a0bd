#include "radio/imaging/reducer.hpp"

#include <fmt/format.h>

#include "core/gpu.hpp"
#include "radio/imaging/measurement.hpp"
#include "radio/imaging/weighting.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

/// How many visibilities may be held beside the images.
template <class T>
Index capacity_of(const Observation& observation, const ReductionOptions& options, double reserved,
                  const Execution& execution) {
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
  const double sharers = Ranks::of(execution).local_size();
  const double limit = options.memory_limit > 0
                           ? options.memory_limit
                           : std::max(memory_limit() / 2 / sharers, least + 1e8);
  double bytes = limit - fixed;
  if (Gpu* gpu = Gpu::of(execution)) bytes = std::min(bytes, gpu->free_bytes() / 2);
  return static_cast<Index>(std::min(bytes / each + 1, 0x1p30));
}

Reach reach_of_all(Reach reach, Ranks& ranks) {
  std::array farthest = {reach.uv, reach.v, reach.w};
  ranks.sum(std::span(&reach.count, 1));
  ranks.maximum(farthest);
  return {reach.count, farthest[0], farthest[1], farthest[2]};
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
        ranks_(Ranks::of(execution)),
        data_(source, options.stokes, options.channels_out,
              capacity_of<T>(source.observation(), options, reserved, execution), execution),
        weights_(options.weighting, options.grid, team),
        operators_(options.channels_out) {}

  Reduction reduce() override {
    const ImageGrid& grid = options_.grid;
    const ImageGrid doubled = {2 * grid.width, 2 * grid.height, grid.cell};
    if (!ranks_.any(!data_.whole())) load();
    if (weights_.needs_density()) {
      for_blocks(false, [&](Index, const Block<T>& block) { weights_.count(block); });
      weights_.finish_density(ranks_);
    }
    std::vector<SubBand> bands(options_.channels_out);
    for (SubBand& band : bands) band = {blank(grid), blank(doubled)};
    for_blocks(true, [&](Index band, const Block<T>& block) {
      operator_of(band).add_image(block.values.data(), block.weights.data(),
                                  bands[band].dirty.template data<T>(), execution_);
      make_operator(band, doubled, {options_.gridding.accuracy, false})
          ->add_image(nullptr, block.weights.data(), bands[band].psf.template data<T>(),
                      execution_);
    });

    WeightSums total;
    const std::vector<WeightSums> all_sums = sums_of_all();
    for (const WeightSums& sums : all_sums) total.add(sums);
    data_.share_findings();
    check(total);
    const Weighting& weighting = options_.weighting;
    Reduction reduction = {{},
                           options_.stokes,
                           weighting.scheme == Weighting::Scheme::natural && weighting.taper == 0,
                           total.count,
                           total.profile};
    for (Index number = 0; number < options_.channels_out; ++number) {
      const WeightSums& sums = all_sums[number];
      if (sums.weight == 0) {
        execution_.note(fmt::format("sub-band {} is wholly flagged, and is left out", number));
        continue;
      }
      numbers_.push_back(number);
      scales_.push_back(own_factor_ / sums.weight);
      const auto [lowest, highest] = data_.edges(number);
      reduction.bands.push_back({summed(bands[number].dirty, scales_.back()),
                                 summed(bands[number].psf, scales_.back()),
                                 sums.weighted_frequency / sums.weight, lowest, highest,
                                 sums.weight / total.weight, number});
    }
    return reduction;
  }

  std::vector<Array> residuals(const std::vector<Array>& models) override {
    ranks_.any(true);
    return cycle(models);
  }

  void serve() override {
    std::vector<Array> models(numbers_.size());
    for (Array& model : models) model = blank(options_.grid);
    while (ranks_.any(false)) cycle(models);
  }

  void dismiss_others() override { ranks_.any(false); }

 private:
  /// The residuals of the first rank's models.
  std::vector<Array> cycle(std::vector<Array> models) {
    for (Array& model : models) {
      model = model.as(dtype_of<T>);
      ranks_.broadcast(std::as_writable_bytes(pixels_of(model)), 0);
    }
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
      measurement.add_visibilities(models[index].template data<T>(), excess_.data(), execution_);
      measurement.add_image(excess_.data(), block.weights.data(), images[index].template data<T>(),
                            execution_);
    });
    for (std::size_t i = 0; i < images.size(); ++i) summed(images[i], -scales_[i]);
    return images;
  }

  static std::span<T> pixels_of(const Array& image) {
    return std::span(image.data<T>(), image.size());
  }
  static Array blank(const ImageGrid& grid) { return {{grid.height, grid.width}, dtype_of<T>}; }

  /// Makes an image the sum over the ranks of itself times `factor`.
  const Array& summed(const Array& image, double factor) const {
    team_.for_rows(image.size(), 1, [&, pixels = image.data<T>()](Range range, int) {
      for (Index i = range.begin; i < range.end; ++i) pixels[i] *= static_cast<T>(factor);
    });
    ranks_.sum(pixels_of(image));
    return image;
  }

  std::vector<WeightSums> sums_of_all() {
    const std::vector<double> factors = weights_.rank_factors(ranks_);
    own_factor_ = factors[ranks_.rank()];
    std::vector<WeightSums> sums(sums_.size());
    for (std::size_t rank = 0; const auto& part : ranks_.gather<WeightSums>(sums_, true)) {
      for (std::size_t band = 0; band < sums.size(); ++band)
        sums[band].add(part[band], factors[rank]);
      ++rank;
    }
    return sums;
  }

  /// With the reach of all the data, every rank picks the kernels that one process would.
  void load() {
    data_.rewind();
    data_.read();
    loaded_ = true;
    for (const Block<T>& block : data_.blocks())
      reaches_.push_back(reach_of_all(reach_of(block.segments), ranks_));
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

  std::unique_ptr<Measurement<T>> make_operator(Index band, const ImageGrid& grid,
                                                const GriddingOptions& options) {
    const std::vector<Segment>& segments = data_.blocks()[band].segments;
    return Measurement<T>::create(segments, reaches_.empty() ? reach_of(segments) : reaches_[band],
                                  grid, options, space_, team_, Gpu::of(execution_));
  }

  Measurement<T>& operator_of(Index band) {
    if (!operators_[band]) operators_[band] = make_operator(band, options_.grid, options_.gridding);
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
  Ranks& ranks_;
  StokesBlocks<T> data_;
  ImagingWeights<T> weights_;
  GriddingSpace<T> space_;
  std::vector<std::unique_ptr<Measurement<T>>> operators_;
  /// Empty unless every rank holds all its data.
  std::vector<Reach> reaches_;
  /// Of this rank's weights, and what brings those to the common scale.
  std::vector<WeightSums> sums_;
  double own_factor_ = 1;
  /// The sub-bands that have data, and what normalises this rank's part of their images.
  std::vector<Index> numbers_;
  std::vector<double> scales_;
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
