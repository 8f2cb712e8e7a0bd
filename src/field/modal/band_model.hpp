#pragma once

#include "field/modal/solver.hpp"
#include "solve/small_matrix.hpp"

namespace skerry::field {

/// Band limits in radians a pixel, which hold every mode of the image. Throws InputError.
std::vector<double> band_edges(const BandOptions& options, const Extents& image, double pixel_size);

/// A prior that is constant within bands of k, and what a messenger field says about it.
/// Powers are matrices over the maps, in the system's units.
template <class T>
class BandModel {
 public:
  /// Sums of u uᵀ over the modes of each ring, for u = Rᵀ t / |R|.
  using Scatter = std::vector<double>;

  /// `variances` are those of each map's data. With `free_mean`, the zero mode has a flat prior.
  BandModel(const ModalSystem<T>& system, const std::vector<double>& edges,
            const std::vector<double>& variances, bool free_mean);

  Index bands() const { return std::ssize(bands_); }
  double modes(Index band) const { return bands_[band].modes; }

  void measure(const Modes<T>& messenger, Scatter& scatter) const;
  /// A rough guess at a band's Cholesky factor from the messenger of a zero signal, scattered.
  SmallMatrix start(Index band, const Scatter& scatter, UniformStream& uniform) const;
  /// A Markov step for a band's Cholesky factor, given the messenger and with the signal
  /// integrated out.
  void update(Index band, const Scatter& scatter, SmallMatrix& factor,
              UniformStream& uniform) const;
  /// Fills the tables for the solver or, with unit weights, for the messenger.
  void factorise(std::span<const SmallMatrix> roots, bool messenger,
                 const ModalFactors<T>& factors) const;

 private:
  /// The modes of a band that have one response gain.
  struct Ring {
    Index band;
    double gain;
    double modes;
  };
  struct Band {
    /// Only those that the data see.
    std::vector<Index> rings;
    double modes = 0;
    double mean_gain = 0;
  };

  double log_posterior(Index band, const Scatter& scatter, const SmallMatrix& factor) const;
  /// Of one map, over the band's modes.
  double mean_scatter(Index band, const Scatter& scatter, Index map) const;
  double ceiling(Index band, Index map) const;

  const ModalSystem<T>& system_;
  Index maps_;
  std::vector<double> variances_;
  double typical_noise_ = 0;
  /// Ring 0 holds idle lanes, and ring 1 the zero mode if it is free.
  std::vector<Ring> rings_;
  std::vector<Band> bands_;
  std::vector<std::int32_t> ring_of_;
};

}  // namespace skerry::field
