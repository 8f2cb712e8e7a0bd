#pragma once

#include "core/fft_plan.hpp"

namespace skerry {

/// Sixteen row frequencies k that are transformed along x together.
template <class T>
struct RowGroup {
  /// Where k and -k lie in a strip.
  Index position[lanes];
  Index mirror[lanes];
  /// 1 where they differ. 0 where k = -k, whose row is real.
  alignas(64) T distinct[lanes];
};

/// Where a row of a transform's grid lies in a working array; `count` is 0 outside the array.
struct alignas(16) RowSpan {
  Index offset;
  Index count;
};

template <class T>
class FftKernels {
 public:
  static const FftKernels& get();

  /// Unnormalised transforms of `plan.length` packs that lie `stride` packs apart.
  virtual void forward(const FftPlan<T>& plan, Pack<T>* data, Index stride,
                       Pack<T>* scratch) const = 0;
  virtual void inverse(const FftPlan<T>& plan, Pack<T>* data, Index stride,
                       Pack<T>* scratch) const = 0;

  /// Copies the 32 columns from `column` on between an array and a strip. Loading pads with zeros.
  virtual void load_strip(const T* array, std::span<const RowSpan> rows, Index column,
                          Pack<T>* strip) const = 0;
  virtual void store_strip(const Pack<T>* strip, std::span<const RowSpan> rows, Index column,
                           T* array) const = 0;

  /// Separates the two real columns in each lane of the strips, and transposes a group's rows into
  /// `line`, one row to a lane. The values come out doubled.
  virtual void gather(const Pack<T>* strips, Index count, Index pitch, const RowGroup<T>& group,
                      Pack<T>* line) const = 0;
  /// The way back, with no factor.
  virtual void scatter(const Pack<T>* line, const RowGroup<T>& group, Pack<T>* strips, Index count,
                       Index pitch) const = 0;

  /// line *= twiddles, or their conjugates.
  virtual void rotate(Pack<T>* line, const Pack<T>* twiddles, Index count,
                      bool conjugate) const = 0;
  /// out[i] = in[i] gains[columns[i]]. Returns the sum of gain |in|² over k and -k.
  virtual double scale(const Pack<T>* in, const T* gains, std::span<const std::int32_t> columns,
                       const RowGroup<T>& group, Pack<T>* out) const = 0;
  /// line[i] += normals[i] amplitudes[columns[i]]
  virtual void add_noise(const Pack<T>* normals, const T* amplitudes,
                         std::span<const std::int32_t> columns, Pack<T>* line) const = 0;

 protected:
  ~FftKernels() = default;
};

}  // namespace skerry
