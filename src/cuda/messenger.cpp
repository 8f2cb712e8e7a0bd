// The messenger's steps: two launches each, with the variates, the moments and the probes fused
// into the transform's passes. A step moves 32 bytes a pixel in float32, and the tables 12 more.

#include "field/messenger.hpp"

#include "cuda/passes.hpp"
#include "field/purposes.hpp"

namespace skerry::cuda {

using field::patterns;
constexpr int products = patterns * patterns;

template <class T>
struct alignas(16) Observed {
  Complex<T> weight;
  Complex<T> datum;
};

/// Moments of the steps of one call, which are few enough for the chain's own precision.
template <class T>
struct alignas(16) Recent {
  Complex<T> mean;
  Complex<T> squares;
};

template <class T>
struct alignas(16) RowPatterns {
  T values[patterns];
};

/// The order of arrays that only the pixel pass reads: by tile, by row within a run, by run, and by
/// lane. They cover the tiles and the runs that the image reaches into.
struct TileOrder {
  int shift;
  int tiles;
  int runs;

  constexpr int items() const { return runs << shift; }
  constexpr Index size() const { return Index{tiles} * run_length * items(); }
  constexpr int row_of(Index i) const {
    return static_cast<int>((i % items() >> shift) * run_length + i / items() % run_length);
  }
  constexpr int column_of(Index i) const {
    return static_cast<int>((i / items() / run_length << shift) + i % (1 << shift));
  }
};

/// The pixel half of a step. Parts whose pointers are null are left out.
template <class T>
struct PixelStep {
  Geometry<T> geometry;
  TileOrder order;
  Divisor tiles;
  Complex<T>* grids = nullptr;

  const Observed<T>* observed = nullptr;
  T data_share = 1;
  T variance = 0;
  const Generator* seeds = nullptr;

  Recent<T>* recent = nullptr;
  T share = 0;

  const field::StripPlace* places = nullptr;
  int place_count = 0;
  const RowPatterns<T>* along_rows = nullptr;
  const Pack<T>* along_columns = nullptr;
  double* readings = nullptr;
  /// By chain, product, tile and warp.
  T* projections = nullptr;

  using Down = std::array<Complex<T>, patterns>;

  SKERRY_DEVICE void observe(Complex<T> signal, Recent<T> moments, Recent<T>* to) const {
    const Complex<T> gap = signal - moments.mean;
    moments.mean = moments.mean.plus_scaled(gap, share);
    moments.squares.re += gap.re * (signal.re - moments.mean.re);
    moments.squares.im += gap.im * (signal.im - moments.mean.im);
    *to = moments;
  }

  /// MessengerKernels::update_pixels
  SKERRY_DEVICE T update(T signal, T weight, T datum, T normal) const {
    return signal + weight * (data_share * datum - signal) +
           root_of(variance * (1 - weight)) * normal;
  }

  /// A `Sampling` run is whole, lies in the image, and has every part.
  template <bool Sampling>
  SKERRY_DEVICE void take_run(auto tile, int item, Index chain, int index, Down& down) const {
    const int run = item >> tile.shift;
    const int lane = tile.lane_of(item);
    const int count =
        Sampling ? run_length : std::min(int{run_length}, geometry.rows - run * run_length);
    const bool inside = Sampling || (index < order.tiles && run < order.runs);
    const bool noisy = Sampling || seeds;
    const bool weighted = Sampling || (observed && inside);
    const bool counted = Sampling || (recent && inside);
    Generator generator{};
    if (noisy) {
      const Index runs = ceil_div(geometry.rows, run_length);
      generator =
          constant(seeds + (chain * runs + run) * geometry.columns + (index << tile.shift) + lane);
    }
    const int items = order.items();
    const Index entry = Index{index} * run_length * items + item;
    const Observed<T>* const data = weighted ? observed + entry : nullptr;
    Recent<T>* const moments = counted ? recent + chain * order.size() + entry : nullptr;
    Complex<T>* const pixels = &tile(run * run_length, lane);
    // The next element's reads are under way while this one is worked on.
    Observed<T> next_data = weighted ? constant(data) : Observed<T>{};
    Recent<T> next_moments = counted ? *moments : Recent<T>{};
#pragma unroll(Sampling ? run_length : 1)
    for (int i = 0; i < count; ++i) {
      const auto [weight, datum] = next_data;
      const Recent<T> old = next_moments;
      if (weighted && i + 1 < count) next_data = constant(data + (i + 1) * items);
      if (counted && i + 1 < count) next_moments = moments[(i + 1) * items];
      Complex<T>& pixel = pixels[(i + i / 8) << tile.shift];
      const Complex<T> signal = pixel;
      if (Sampling || (readings && inside)) {
        const RowPatterns<T> row = constant(along_rows + i * order.runs + run);
        for (int k = 0; k < patterns; ++k) down[k] = down[k].plus_scaled(signal, row.values[k]);
      }
      if (counted) observe(signal, old, moments + i * items);
      const Complex<T> normals = noisy ? generator.template pair<T>() : Complex<T>{};
      pixel = {update(signal.re, weight.re, datum.re, normals.re),
               update(signal.im, weight.im, datum.im, normals.im)};
    }
  }

  SKERRY_DEVICE void read_places(const Block& block, auto tile, Index chain, int index) const {
    share_out(block, place_count, [&](int i) {
      const auto [strip, offset] = places[i];
      const int column = static_cast<int>(strip * lanes + offset % lanes);
      if (column >> tile.shift != index) return;
      const Complex<T> pixel = tile(static_cast<int>(offset / strip_width), tile.lane_of(column));
      readings[chain * (place_count + products) + i] =
          offset % strip_width < lanes ? pixel.re : pixel.im;
    });
  }

  SKERRY_DEVICE void project(const Block& block, auto tile, Index chain, int index,
                             PerThread<Down>& down) const {
    const int warps = block.threads / warp_size;
    block.each_warp([&](const Warp& warp) {
#pragma unroll
      for (int k = 0; k < products; ++k) {
        const T total = warp.sum([&](int lane) {
          const int column = (index << tile.shift) + tile.lane_of(lane);
          const Pack<T>& pattern = along_columns[column / lanes * patterns + k / patterns];
          const Complex<T> part =
              down[static_cast<int>(warp.index) * warp_size + lane][k % patterns];
          return part.re * constant(pattern.re + column % lanes) +
                 part.im * constant(pattern.im + column % lanes);
        });
        warp.once([&] {
          projections[((chain * products + k) * order.tiles + index) * warps + warp.index] = total;
        });
      }
    });
  }

  SKERRY_DEVICE void operator()(const Block& block, auto tile, Index task) const {
    const int chain = tiles(static_cast<int>(task));
    const int index = static_cast<int>(task) - chain * tiles.value;
    Complex<T>* const first = grids + chain * geometry.size() + (index << tile.shift);
    geometry.read_pixels(block, tile, first);
    const bool probed = readings && index < order.tiles;
    if (probed) read_places(block, tile, chain, index);
    const int items = static_cast<int>(ceil_div(geometry.rows, run_length)) << tile.shift;
    const int whole_runs =
        probed && recent && seeds ? std::min(order.runs, geometry.rows / run_length) : 0;
    PerThread<Down> down;
    block.each([&](int thread) {
      for (int item = thread; item < items; item += block.threads) {
        item < whole_runs << tile.shift ? take_run<true>(tile, item, chain, index, down[thread])
                                        : take_run<false>(tile, item, chain, index, down[thread]);
      }
    });
    if (probed) project(block, tile, chain, index, down);
    if (observed) geometry.write_pixels(block, tile, first);
  }
};

template <class T>
class Chains final : public field::GpuChains<T> {
 public:
  Chains(const field::MessengerModel<T>& model, std::span<const Index> numbers)
      : model_(model),
        passes_(model.plan, ceil_div(model.plan.layout().x, strip_width)),
        geometry_(passes_.geometry()),
        numbers_(numbers, gpu()),
        spans_(model.spans, gpu()),
        gain_(arranged(model.gain)),
        noise_(arranged(model.noise)),
        beam_(arranged(model.beam)),
        seen_(numbers_.size() * geometry_.size(), gpu()) {
    if (beam_) sharp_ = Buffer<Complex<T>>(seen_.size(), gpu());
    std::vector<int> slots(round_up(geometry_.rows, run_length), -1);
    const int shift = passes_.down().shift;
    order_ = {shift, static_cast<int>(ceil_div(model.spans[0].count, strip_width) * lanes >> shift),
              0};
    for (int row = 0; row < geometry_.rows; ++row) {
      if (model.spans[row].count == 0) continue;
      slots[row] = image_rows_++;
      order_.runs = row / run_length + 1;
    }
    slots_ = Buffer<int>(slots, gpu());
    arrange_observations();
  }

  void start(std::uint64_t seed) override {
    const Buffer<T> amplitudes = arranged(model_.amplitudes);
    const Seeds seeds(1, numbers_.size(), geometry_.lane_count, geometry_.along_x.length);
    seeds.prepare({seed, field::purpose::prior_modes}, 1, numbers_.data(), numbers_.size());
    update_modes({0, numbers_.size()}, {.noise = amplitudes.data(), .seeds = seeds.of_step(0)});
  }

  void step_without_noise(bool with_data) override {
    PixelStep<T> pixels = pass_over(seen_, 0);
    pixels.observed = observed_.data();
    pixels.data_share = with_data;
    for_tiles<T>(passes_.down(), pixels.tiles.value, pixels);
    update_modes({0, 1}, {.gain = gain_.data()});
  }

  void watch(const field::ProbeTables<T>& probes) override {
    const Index count = numbers_.size();
    places_ = Buffer<field::StripPlace>(probes.places, gpu());
    along_columns_ = probes.along_columns.copy_on(gpu());
    std::vector<RowPatterns<T>> rows(order_.runs * run_length);
    for (Index row = 0; row < std::min<Index>(std::ssize(rows), geometry_.rows); ++row) {
      std::copy_n(probes.along_rows[row], patterns,
                  rows[row % run_length * order_.runs + row / run_length].values);
    }
    along_rows_ = Buffer<RowPatterns<T>>(rows, gpu());
    recent_ = Buffer<Recent<T>>(count * order_.size(), gpu());
    moments_ = Buffer<double>(count * moments_size(), gpu());
    // Seeding is sequential within a generator, so it takes many steps at once to fill the GPU.
    batch_ = std::clamp<Index>((Index{1} << 28) / (count * geometry_.size()), 1, 32);
    pixel_seeds_.emplace(batch_, count, geometry_.columns, geometry_.rows);
    mode_seeds_.emplace(batch_, count, geometry_.lane_count, geometry_.along_x.length);
    projections_ = Buffer<T>(batch_ * count * products * parts(), gpu());
  }

  void sample(std::uint64_t seed, Range chains, Range steps, Index earlier,
              std::span<double> readings) override {
    const Index count = chains.end - chains.begin;
    const Index each = places_.size() + products;
    const Buffer<double> read(std::ssize(readings), gpu());
    for (Index first = steps.begin; first < steps.end; first += batch_) {
      const Index length = std::min(batch_, steps.end - first);
      const Index* numbers = numbers_.data() + chains.begin;
      pixel_seeds_->prepare({seed, field::purpose::pixel_noise, 0, first}, length, numbers, count);
      mode_seeds_->prepare({seed, field::purpose::mode_noise, 0, first}, length, numbers, count);
      double* const rows = read.data() + (first - steps.begin) * count * each;
      for (Index i = 0; i < length; ++i) {
        PixelStep<T> pixels = pass_over(sharp_ ? sharp_ : seen_, chains.begin);
        if (earlier >= 0) pixels.recent = recent_.data() + chains.begin * order_.size();
        pixels.share = 1 / static_cast<T>(first + i - steps.begin + 1);
        pixels.readings = rows + i * count * each;
        pixels.projections = projections_.data() + i * count * products * parts();
        if (sharp_) {
          for_tiles<T>(passes_.down(), count * pixels.tiles.value, pixels);
          pixels = pass_over(seen_, chains.begin);
        }
        pixels.observed = observed_.data();
        pixels.variance = static_cast<T>(model_.variance);
        pixels.seeds = pixel_seeds_->of_step(i);
        for_tiles<T>(passes_.down(), count * pixels.tiles.value, pixels);
        update_modes(chains, {gain_.data(), noise_.data(), nullptr, mode_seeds_->of_step(i)});
      }
      add_up_projections(length * count, rows);
    }
    if (earlier >= 0) pool_moments(chains, earlier, steps.end - steps.begin);
    read.read(readings);
  }

  void signal(Index chain, const Grid<T>& image) override {
    passes_.store((sharp_ ? sharp_ : seen_).data() + chain * geometry_.size(), image.row(0),
                  spans_.data());
  }

  void download(Index chain, const Checkpoint::State& state,
                std::span<std::byte> moments) override {
    exchange(chain, state, false);
    copy_bytes(gpu(), moments_.data() + chain * moments_size(), moments.size(), moments.data());
  }

  void upload(Index chain, const Checkpoint::State& state, std::span<std::byte> moments) override {
    exchange(chain, state, true);
    copy_bytes(gpu(), moments.data(), moments.size(), moments_.data() + chain * moments_size());
  }

  // nvcc needs the members that launch kernels to be public.

  void arrange_observations() {
    const Buffer<Pack<T>> all_weights = model_.observed.weights.copy_on(gpu());
    const Buffer<Pack<T>> all_data = model_.observed.data.copy_on(gpu());
    observed_ = Buffer<Observed<T>>(order_.size(), gpu());
    for_each(order_.size(),
             [order = order_, rows = geometry_.rows, weights = all_weights.data(),
              data = all_data.data(), out = observed_.data()] SKERRY_KERNEL(Index i) {
               if (order.row_of(i) >= rows) return;
               const Index pack = order.column_of(i) / lanes * (rows + 1) + order.row_of(i);
               const Index lane = order.column_of(i) % lanes;
               out[i] = {{weights[pack].re[lane], weights[pack].im[lane]},
                         {data[pack].re[lane], data[pack].im[lane]}};
             });
  }

  void add_up_projections(Index rows, double* readings) const {
    for_warps(rows * products, [readings, from = projections_.data(), count = parts(),
                                places = places_.size()] SKERRY_KERNEL(const Warp& warp) {
      const double total = warp.sum([&](int lane) {
        double part = 0;
        for (Index i = lane; i < count; i += warp_size) part += from[warp.index * count + i];
        return part;
      });
      warp.once([&] { readings[warp.index + (warp.index / products + 1) * places] = total; });
    });
  }

  /// Moves the recent moments into those of the whole run, which are laid out as on the host.
  void pool_moments(Range chains, Index earlier, Index added) const {
    for_each((chains.end - chains.begin) * order_.size(),
             [earlier, added, order = order_, slots = slots_.data(), rows = image_rows_,
              size = moments_size(), recent = recent_.data() + chains.begin * order_.size(),
              all = moments_.data() + chains.begin * moments_size()] SKERRY_KERNEL(Index task) {
               const Recent<T> part = recent[task];
               recent[task] = {};
               const Index i = task % order.size();
               const Index slot = slots[order.row_of(i)];
               if (slot < 0) return;
               const Index column = order.column_of(i);
               double* moments = all + task / order.size() * size +
                                 (column / lanes * rows + slot) * 2 * strip_width + column % lanes;
               for (int half = 0; half < 2; ++half, moments += 2 * Moments::block) {
                 PooledMoments pooled = {static_cast<double>(earlier), moments[0],
                                         moments[Moments::block]};
                 pooled.add(static_cast<double>(added), half == 0 ? part.mean.re : part.mean.im,
                            half == 0 ? part.squares.re : part.squares.im);
                 moments[0] = pooled.mean;
                 moments[Moments::block] = pooled.squares;
               }
             });
  }

  void exchange(Index chain, const Checkpoint::State& state, bool to_gpu) const {
    for (std::size_t part = 0; part < state.size(); ++part) {
      const std::span<std::byte> bytes = state[part];
      const Buffer<Pack<T>> strips(static_cast<Index>(bytes.size() / sizeof(Pack<T>)), gpu());
      if (to_gpu) gpu()->copy(bytes.data(), bytes.size(), strips.data());
      for_each(strips.size() * lanes,
               [to_gpu, packs = strips.data(), rows = geometry_.rows, columns = geometry_.columns,
                grid = (part == 0 ? seen_ : sharp_).data() +
                       chain * geometry_.size()] SKERRY_KERNEL(Index i) {
                 const Index row = i / lanes % (rows + 1);
                 if (row == rows) return;
                 Pack<T>& pack = packs[i / lanes];
                 const Index lane = i % lanes;
                 Complex<T>& value = grid[row * columns + i / lanes / (rows + 1) * lanes + lane];
                 if (to_gpu) value = {pack.re[lane], pack.im[lane]};
                 pack.re[lane] = value.re;
                 pack.im[lane] = value.im;
               });
      if (!to_gpu) gpu()->copy(strips.data(), bytes.size(), bytes.data());
    }
  }

 private:
  Index parts() const { return Index{order_.tiles} * passes_.down().threads / warp_size; }
  Index moments_size() const { return 4 * (Index{order_.tiles} << order_.shift) * image_rows_; }

  PixelStep<T> pass_over(const Buffer<Complex<T>>& grids, Index first) const {
    return {.geometry = geometry_,
            .order = order_,
            .tiles = Divisor(geometry_.columns >> order_.shift),
            .grids = grids.data() + first * geometry_.size(),
            .places = places_.data(),
            .place_count = static_cast<int>(places_.size()),
            .along_rows = along_rows_.data(),
            .along_columns = along_columns_.data()};
  }

  /// With a beam, the same modes give the signal and then what the instrument sees of it.
  void update_modes(Range chains, ModeStep<T> step) const {
    const Index first = chains.begin * geometry_.size();
    const Index count = chains.end - chains.begin;
    if (sharp_) passes_.update_modes(seen_.data() + first, sharp_.data() + first, count, step);
    step.blur = beam_.data();
    passes_.update_modes(seen_.data() + first, seen_.data() + first, count, step);
  }

  const field::MessengerModel<T>& model_;
  Passes<T> passes_;
  Geometry<T> geometry_;
  Buffer<Index> numbers_;
  Buffer<RowSpan> spans_;
  Buffer<T> gain_;
  Buffer<T> noise_;
  Buffer<T> beam_;
  Buffer<Complex<T>> seen_;
  Buffer<Complex<T>> sharp_;
  TileOrder order_ = {};
  /// Each row's place among those in the image, or -1.
  Buffer<int> slots_;
  int image_rows_ = 0;
  Buffer<Observed<T>> observed_;

  Buffer<field::StripPlace> places_;
  Buffer<RowPatterns<T>> along_rows_;
  Buffer<Pack<T>> along_columns_;
  Buffer<Recent<T>> recent_;
  Buffer<double> moments_;
  Buffer<T> projections_;
  Index batch_ = 1;
  std::optional<Seeds> pixel_seeds_;
  std::optional<Seeds> mode_seeds_;
};

template <class T>
class Messenger final : public field::GpuMessengerKernels<T> {
 public:
  std::unique_ptr<field::GpuChains<T>> create(const field::MessengerModel<T>& model,
                                              std::span<const Index> numbers) const override {
    return std::make_unique<Chains<T>>(model, numbers);
  }
};

SKERRY_OFFER_GPU_KERNELS(messenger, Messenger<float>, Messenger<double>)

}  // namespace skerry::cuda
