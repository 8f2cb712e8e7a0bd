#pragma once

#include <span>

#include "core/random.hpp"

namespace skerry {

/// A row-major matrix in someone else's memory.
template <class T>
struct MatrixView {
  T* values;
  Index rows;
  Index columns;
  Index pitch;
};

template <class T>
class MathsKernels {
 public:
  static const MathsKernels& get();

  /// See NormalStream::fill.
  virtual void normals(GeneratorState& state, T* values, Index count) const = 0;
  /// In place, to 4 ulp, for positive normal numbers.
  virtual void log(std::span<T> values) const = 0;
  /// In place, to 1 ulp. Results below about 1e-45 become 0.
  virtual void exp(std::span<T> values) const = 0;
  /// In place, to 3 ulp, for angles of up to 39,000 radians.
  virtual void sin(std::span<T> values) const = 0;
  virtual void cos(std::span<T> values) const = 0;
  /// c += a b, for a short inner dimension. The rows of b and c are padded to a multiple of 16.
  virtual void multiply_add(MatrixView<const T> a, MatrixView<const T> b,
                            MatrixView<T> c) const = 0;

 protected:
  ~MathsKernels() = default;
};

}  // namespace skerry
