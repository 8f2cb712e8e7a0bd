#pragma once

#include "field/messenger.hpp"

namespace skerry::field {

/// What the noise-free chain shows as it forgets a draw from the prior.
struct Relaxation {
  /// The steps that it took, or nothing if it had not finished within the limit.
  std::optional<Index> steps;
  /// Flat indices of the pixels that were slowest in each part of the image, worst first.
  std::vector<Index> slow_pixels;
};

template <class T>
Relaxation measure_relaxation(const MessengerModel<T>& model, Index limit,
                              const Execution& execution, Team& team);

/// The quantities whose mixing stands for the whole chain's: the slowest pixels, and the
/// image's mean and longest waves.
template <class T>
class MessengerProbes {
 public:
  /// One step's readings. Strips write to separate parts, so threads can share it.
  struct Readings {
    struct Waves {
      double sums[patterns][patterns];
    };
    std::vector<double> values;
    std::vector<Waves> strips;
  };

  MessengerProbes(const MessengerModel<T>& model, std::vector<Index> pixels, const Shape& shape);

  const std::vector<std::string>& names() const { return names_; }
  const ProbeTables<T>& tables() const { return tables_; }
  Index slowest_pixel() const { return pixels_.front(); }
  /// The runs of a strip's rows that lie in the image.
  const std::vector<Range>& runs() const { return runs_; }
  Index strips() const { return strips_; }

  Readings blank_readings() const;
  void read_strip(Index strip, const Pack<T>* signal, Readings& readings) const;
  /// Completes `values` once every strip is read.
  void finish(Readings& readings) const;

 private:
  const MessengerKernels<T>& kernels_ = MessengerKernels<T>::get();
  std::vector<Index> pixels_;
  std::vector<std::string> names_;
  std::vector<Range> runs_;
  Index strips_;
  Index column_patterns_;
  ProbeTables<T> tables_;
};

}  // namespace skerry::field
