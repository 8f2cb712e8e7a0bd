#pragma once

#include "core/gpu.hpp"
#include "core/kernels/maths.hpp"
#include "core/team.hpp"
#include "field/kernels/messenger.hpp"
#include "skerry/streams.hpp"

// What only a GPU needs. It also implements the Wiener, pyramid and modal kernels.
namespace skerry::field {

template <class T>
struct MessengerModel;

/// A pixel, as an offset into one of the transform's strips.
struct StripPlace {
  Index strip;
  Index offset;
};

/// What is read from each step of a chain: these pixels, and then the products of patterns.
template <class T>
struct ProbeTables {
  std::vector<StripPlace> places;
  /// For each row, and for each strip, as MessengerKernels::project takes them.
  Buffer<T[patterns]> along_rows;
  Buffer<Pack<T>> along_columns;
};

/// Messenger chains that stay on a GPU and take their steps together. As on the host, a step shows
/// the signal that it replaces. Chains are counted here by their place in the batch.
template <class T>
class GpuChains {
 public:
  virtual ~GpuChains() = default;

  /// Moves every chain to a draw from the prior.
  virtual void start(std::uint64_t seed) = 0;
  /// One step of the first chain, with no noise.
  virtual void step_without_noise(bool with_data) = 0;
  /// Makes room for moments. It comes before `sample`.
  virtual void watch(const ProbeTables<T>& probes) = 0;
  /// Takes `steps` of some chains, and writes their readings by step and chain. The moments, which
  /// hold `earlier` samples, take in every step, or none if that is negative.
  virtual void sample(std::uint64_t seed, Range chains, Range steps, Index earlier,
                      std::span<double> readings) = 0;
  /// The signal that the next step will show. The image is on the GPU.
  virtual void signal(Index chain, const Grid<T>& image) = 0;
  /// Copy MessengerChain::state and the bytes of wide StripMoments, which may be empty.
  virtual void download(Index chain, const Checkpoint::State& state,
                        std::span<std::byte> moments) = 0;
  virtual void upload(Index chain, const Checkpoint::State& state,
                      std::span<std::byte> moments) = 0;
};

template <class T>
class GpuMessengerKernels {
 public:
  static constexpr char symbol[] = "messenger";
  static const GpuMessengerKernels& get(const Gpu& gpu) {
    return gpu.kernels<GpuMessengerKernels>(sizeof(T) == 8);
  }

  /// `numbers` are the chains' in their random keys.
  virtual std::unique_ptr<GpuChains<T>> create(const MessengerModel<T>& model,
                                               std::span<const Index> numbers) const = 0;

 protected:
  ~GpuMessengerKernels() = default;
};

template <class T>
class GpuImageKernels {
 public:
  static constexpr char symbol[] = "images";
  static const GpuImageKernels& get(const Gpu& gpu) {
    return gpu.kernels<GpuImageKernels>(sizeof(T) == 8);
  }

  /// Moments::add for a whole image, whose rows are `pitch` quantities apart in the moments.
  virtual void welford(const Grid<T>& sample, double share, Index pitch, double* moments) const = 0;
  /// As MathsKernels', but it leaves the padding alone.
  virtual void multiply_add(MatrixView<const T> a, MatrixView<const T> b,
                            MatrixView<T> c) const = 0;

 protected:
  ~GpuImageKernels() = default;
};

}  // namespace skerry::field
