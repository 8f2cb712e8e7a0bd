#pragma once

#include "field/kernels/gpu.hpp"
#include "field/problem.hpp"
#include "field/weighted_strips.hpp"

namespace skerry::field {

/// The constants of the messenger algorithm (Jeffrey, Heavens & Fortio 2018). A field t = B s +
/// white noise of variance T carries information between pixels, where N is diagonal, and modes,
/// where S is. Pixels are stored as the transform's strips, and padding is simply unobserved.
template <class T>
struct MessengerModel {
  /// `noisy` is false for a filter, which needs no noise tables.
  MessengerModel(Problem& problem, bool noisy, Team& team);

  /// Bytes for the model and `chains` chains, with or without the observations.
  static double bytes_of(const Problem& problem, Index chains, bool observations = true);

  Extents image;
  /// T, the least noise variance.
  double variance;
  ModeValues power;
  FourierPlan<T> plan;
  WeightedStrips<T> observed;
  ModeTable<T> gain;
  ModeTable<T> noise;
  ModeTable<T> beam;
  /// Of the prior, for the first state of a chain.
  ModeTable<T> amplitudes;
  /// Where the transform's rows lie in a Grid of the image's shape.
  std::vector<RowSpan> spans;
  /// No error shrinks by less than 1 / (1 + this) of itself in a step.
  double slowness = 0;
  /// The largest gain from a mode of t to the signal.
  double largest_gain = 0;
  double pixel_variance = 0;
};

template <class T>
class MessengerChain {
 public:
  /// Sees each strip of the signal that overlaps the image, just before a step replaces it.
  using Observer = std::function<void(Index strip, const Pack<T>* signal)>;

  MessengerChain(const MessengerModel<T>& model, Team& team);

  /// Moves from the zero state to a draw from the prior.
  void start(const StreamKey& key);
  /// One step: of the sampler with a key, and of the filter without. Without data, it shows how
  /// the chain forgets its start.
  void step(const StreamKey* key, bool with_data, const Observer& observe = {});
  /// An observer that copies the signal into an image.
  Observer copy_into(const Grid<T>& image) const;

  /// B s, transformed down its columns, and then s likewise if there is a beam.
  Checkpoint::State state() const;

 private:
  void update_modes(const ModeUpdate<T>& update);

  const MessengerModel<T>& model_;
  const MessengerKernels<T>& kernels_ = MessengerKernels<T>::get();
  Team& team_;
  FourierWork<T> seen_;
  std::optional<FourierWork<T>> sharp_;
};

/// One chain that takes steps with no noise, on the host or on a GPU.
template <class T>
class QuietChain {
 public:
  QuietChain(const MessengerModel<T>& model, Gpu* gpu, Team& team);

  /// Moves from the zero state to a draw from the prior that no sampler makes.
  void start();
  /// With an `image`, first copies the signal into it.
  void step(bool with_data, const Grid<T>* image);
  /// B s, transformed down its columns.
  std::span<const std::byte> state();

 private:
  MessengerChain<T> on_host_;
  std::unique_ptr<GpuChains<T>> on_gpu_;
  Grid<T> gpu_image_;
};

}  // namespace skerry::field
