#pragma once

#include <cmath>

#include "core/team.hpp"
#include "field/signal_power.hpp"
#include "solve/moments.hpp"

namespace skerry::field {

/// NaN, or HEALPix's mark for an unseen pixel.
inline bool is_blank(double value) { return !(std::abs(value + 1.6375e30) > 1e25); }

/// The data as the solvers see them: data = beam(signal) + noise, with the response divided out,
/// the prior mean removed, and a unit that keeps every value well inside the range of float32.
template <class T>
struct Observations {
  Grid<T> data;
  /// The variance. It is 0 where a pixel is missing, and so is the datum.
  Grid<T> noise;
};

/// Takes results from the solvers' units back to the user's.
struct OutputUnits {
  Shape shape;
  DType dtype = DType::float32;
  double unit = 1;
  Array mean;

  /// Converts pixels from flat index `first` on, in place.
  void restore(Index first, std::span<double> values) const;
  template <class T>
  Array image(const Grid<T>& values, Team& team) const;
  /// Squared units may not fit in float32 when the units themselves do.
  DType variance_dtype() const { return unit > 1e-12 && unit < 1e12 ? dtype : DType::float64; }
};

/// Throws InputError if an image of the model is missing, has the wrong shape, or is a bad mean.
void check_images(const Model& model, const Shape& shape);

double largest_magnitude(const Array& image);

/// The prior mean as the instrument sees it.
Array blurred_mean(const Array& mean, const SignalPower& power, Team& team);

/// The user's images, and what one pass over their pixels says about them.
class Survey {
 public:
  /// Throws InputError for a bad image or pixel, or if none is observed.
  Survey(Array data, Model model, const SignalPower& power, Team& team);

  double least_noise() const { return levels_.front().least_noise; }
  /// The square of the solvers' unit: the least noise variance, until `weigh_against` raises it.
  double low_noise() const { return low_noise_; }
  /// Makes `low_noise` a variance that only 1% of the information on such a signal is below.
  void weigh_against(double pixel_variance);
  /// Of the data, as their least noisy pixels show it. It includes the noise.
  double variance() const;
  DType data_dtype() const { return data_.dtype(); }
  bool fit_mean() const { return fit_mean_; }
  /// How many times larger the data are than their variation.
  double offset_ratio() const;
  OutputUnits output_units(DType dtype) const;

  /// Throws InputError if the user gave no mean and the data's is absurd for a prior with these
  /// variances: of a pixel, and of its strongest mode.
  void check_mean(double pixel_variance, double largest_mode) const;

  /// Converts the images, and lets go of them.
  template <class T>
  Observations<T> take(Team& team);

  static constexpr Index chunk = 512;
  /// Converts up to a chunk of pixels, from flat index `first` on, as for Observations.
  template <class T>
  void convert(Index first, Index count, T* data, T* noise) const;
  /// The least of those variances.
  template <class T>
  T least_variance() const {
    return static_cast<T>(std::max(least_noise() * (1 / low_noise_), exact_variance));
  }
  void release() { data_ = noise_ = mask_ = response_ = seen_mean_ = {}; }

 private:
  /// A pixel with this share of the unit variance is exact, and one with its inverse is missing.
  static constexpr double exact_variance = 1e-24;

  struct Pixels {
    double data[chunk];
    double noise[chunk];
  };

  /// The pixels whose noise variances lie within one factor of two.
  struct Level {
    double least_noise = HUGE_VAL;
    PooledMoments data;
  };

  /// Reads pixels in the user's units; a missing one has noise 0.
  void read(Index first, Index count, Pixels& pixels) const;
  [[noreturn]] void reject(Index pixel) const;
  void scan(Team& team);
  /// The moments of the data, with each pixel counting 1 / (its noise + `variance`).
  PooledMoments weighted_data(double variance) const;
  PooledMoments typical_data() const;

  Array data_;
  Array noise_;
  Array mask_;
  Array response_;
  Array mean_;
  Array seen_mean_;
  bool fit_mean_;
  Extents window_;
  /// By rising noise.
  std::vector<Level> levels_;
  double low_noise_ = 0;
};

}  // namespace skerry::field
