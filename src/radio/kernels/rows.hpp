#pragma once

#include "radio/jones.hpp"

namespace skerry::radio {

/// Kernels that predict rows of visibilities, and apply gains to them.
class RowKernels {
 public:
  static const RowKernels& get();

  /// One component at one frequency, for a multiple of 16 rows: exp(2 pi i frequency delay) times
  /// exp(-frequency² spread). The real parts come first. Null `spreads` are 0.
  virtual void fringes(const double* delays, const float* spreads, Index rows, double frequency,
                       float* fringes) const = 0;
  /// sums += scale values, for a multiple of 16.
  virtual void add_scaled(const float* values, float scale, Index count, float* sums) const = 0;

  /// values *= left right, and weights, unless they are null, /= |left right|².
  virtual void scale(const Complex* left, const Complex* right, Index count, Complex* values,
                     float* weights) const = 0;
  /// V = left V right for each channel, whose matrix has its entries at `places`. Weights, unless
  /// they are null, follow the variance, and values that flagged ones would spoil become NaN.
  virtual void mix(const Jones* left, const Jones* right, Index channels,
                   const std::array<int, 4>& places, Complex* values, float* weights) const = 0;

 protected:
  ~RowKernels() = default;
};

}  // namespace skerry::radio
