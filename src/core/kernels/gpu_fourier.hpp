#pragma once

#include "core/gpu.hpp"
#include "core/kernels/fft.hpp"
#include "core/random.hpp"

namespace skerry {

template <class T>
class FourierPlan;
template <class T>
struct ModeTable;
template <class T>
struct ModeUpdate;

/// The two passes of a FourierWork on a GPU, and the grid between them. Pointers are the GPU's.
template <class T>
class GpuFourier {
 public:
  virtual ~GpuFourier() = default;

  /// The first pass and its inverse. Without `rows`, the array is laid out as the host's strips.
  virtual void load(const T* array, const RowSpan* rows) = 0;
  virtual void store(T* array, const RowSpan* rows) = 0;
  /// The second pass and its inverse, to and from all of the host's lines, end to end.
  virtual void to_lines(Pack<T>* lines) = 0;
  virtual void from_lines(const Pack<T>* lines) = 0;
  /// As FourierWork's.
  virtual double update_modes(const ModeUpdate<T>& update) = 0;
  virtual void fill_strips(const StreamKey& key, Index first_block, Pack<T>* strips) = 0;
  virtual void white_noise(const StreamKey& key, Index blocks, Index block, Pack<T>* lines) = 0;
};

template <class T>
class GpuFourierKernels {
 public:
  static constexpr char symbol[] = "fourier";
  static const GpuFourierKernels& get(const Gpu& gpu) {
    return gpu.kernels<GpuFourierKernels>(sizeof(T) == 8);
  }

  virtual std::unique_ptr<GpuFourier<T>> create(const FourierPlan<T>& plan, Index strips) const = 0;
  /// A host's table, as the GPU reads it.
  virtual Buffer<T> arrange(const ModeTable<T>& table) const = 0;

 protected:
  ~GpuFourierKernels() = default;
};

}  // namespace skerry
