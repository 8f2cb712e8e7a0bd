#include <optional>

#include "cuda/passes.hpp"

namespace skerry::cuda {

template <class T>
class Fourier final : public GpuFourier<T> {
 public:
  Fourier(const FourierPlan<T>& plan, Index strips)
      : plan_(plan),
        passes_(plan, strips),
        grid_(passes_.geometry().size(), gpu()),
        energies_(passes_.geometry().pair_count, gpu()) {}

  void load(const T* array, const RowSpan* rows) override {
    passes_.load(array, rows, grid_.data());
  }
  void store(T* array, const RowSpan* rows) override { passes_.store(grid_.data(), array, rows); }
  void to_lines(Pack<T>* lines) override { passes_.to_lines(grid_.data(), lines); }
  void from_lines(const Pack<T>* lines) override { passes_.from_lines(lines, grid_.data()); }

  double update_modes(const ModeUpdate<T>& update) override {
    ModeStep<T> step = {.gain = update.gain ? update.gain->values.data() : nullptr};
    if (update.noise) {
      if (!seeds_) seeds_.emplace(1, 1, passes_.geometry().lane_count, plan_.layout().x);
      seeds_->prepare(update.key, 1);
      step.noise = update.noise->values.data();
      step.seeds = seeds_->of_step(0);
    }
    double* const energies = energies_.data();
    passes_.update_modes(grid_.data(), grid_.data(), 1, step, energies);
    if (!update.gain) return 0;
    return sum<1>(energies_.size(), [=] SKERRY_KERNEL(Index i, std::array<double, 1> & sums) {
      sums[0] += energies[i] / 2;
    })[0];
  }

  void fill_strips(const StreamKey& key, Index first_block, Pack<T>* strips) override {
    fill(key, passes_.geometry().columns / lanes, first_block, 1, plan_.layout().rows(),
         plan_.strip_pitch(), strips);
  }

  void white_noise(const StreamKey& key, Index blocks, Index block, Pack<T>* lines) override {
    const Index length = plan_.layout().x;
    fill(key, plan_.groups(), block, blocks, length, length, lines);
    if (!positions_) positions_ = Buffer<Index>(plan_.axes()[2]->positions(), gpu());
    const Index* const position_of = positions_.data();
    const bool folded = plan_.layout() != plan_.grid();
    for (Index pair = 0; pair < passes_.geometry().pair_count; ++pair) {
      const Index lane = pair % lanes;
      const RowGroup<T>& group = plan_.group(pair / lanes);
      if (group.distinct[lane] != 0) continue;
      // This row holds both k and -k, which must be conjugates.
      const Index period = length - (folded && group.position[lane] > 0 ? 1 : 0);
      Pack<T>* const line = lines + pair / lanes * length;
      for_each(period / 2 + 1, [=] SKERRY_KERNEL(Index k) {
        constexpr T root_half = std::numbers::sqrt2_v<T> / 2;
        Pack<T>& mode = line[position_of[k]];
        Pack<T>& mirror = line[position_of[(period - k) % length]];
        const T imaginary = (mode.im[lane] - mirror.im[lane]) * root_half;
        mode.re[lane] = mirror.re[lane] = (mode.re[lane] + mirror.re[lane]) * root_half;
        mode.im[lane] = imaginary;
        mirror.im[lane] = -imaginary;
      });
    }
  }

  static void fill(const StreamKey& key, Index streams, Index first, Index stride, Index length,
                   Index pitch, Pack<T>* packs) {
    for_normals<T>(key, streams, first, stride, length,
                   [=] SKERRY_KERNEL(Index stream, Index n, int lane, Complex<T> pair) {
                     packs[stream * pitch + n].re[lane] = pair.re;
                     packs[stream * pitch + n].im[lane] = pair.im;
                   });
  }

 private:
  const FourierPlan<T>& plan_;
  Passes<T> passes_;
  Buffer<Complex<T>> grid_;
  Buffer<double> energies_;
  std::optional<Seeds> seeds_;
  Buffer<Index> positions_;
};

template <class T>
class FourierKernels final : public GpuFourierKernels<T> {
 public:
  std::unique_ptr<GpuFourier<T>> create(const FourierPlan<T>& plan, Index strips) const override {
    return std::make_unique<Fourier<T>>(plan, strips);
  }
  Buffer<T> arrange(const ModeTable<T>& table) const override { return arranged(table); }
};

SKERRY_OFFER_GPU_KERNELS(fourier, FourierKernels<float>, FourierKernels<double>)

}  // namespace skerry::cuda
