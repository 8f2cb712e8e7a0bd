#pragma once

#include <span>

#include "regress/batch.hpp"

namespace skerry::regress {

/// A matrix in any order. Rows come in groups of `batch`, so that panels are covered too.
template <class T>
struct Strided {
  const T* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index row_step = 0;
  Index column_step = 0;
  Index group_step = batch * row_step;

  const T& operator()(Index row, Index column) const {
    return data[row / batch * group_step + row % batch * row_step + column * column_step];
  }
  Strided transposed() const { return {data, columns, rows, column_step, row_step}; }
  /// `row` must start a group, unless the groups are evenly spaced.
  Strided part(Index row, Index row_count, Index column, Index column_count) const {
    return {&(*this)(row, column), row_count, column_count, row_step, column_step, group_step};
  }
};

/// `count` panels of `batch` columns each, `step` numbers apart.
struct Panels {
  const double* data;
  Index count = 1;
  Index step = 0;
};

/// Arithmetic is in double, whatever the element type T.
template <class T>
class ProductKernels {
 public:
  static const ProductKernels& get();

  /// C += A B, with rows of C `c_step` apart. Reads A once.
  virtual void multiply(const Strided<T>& a, const Panels& b, double* c, Index c_step) const = 0;
  /// Writes scale[i] (x[rows[i], j] − shift[j]) to panels that are `step` numbers apart.
  virtual void pack(const Strided<T>& x, std::span<const Index> rows, const double* scale,
                    const double* shift, double* panels, Index step) const = 0;
  /// Adds Σ w (x − shift) to `sums` and Σ w (x − shift)² to `squares`, for each column.
  virtual void add_moments(const Strided<T>& x, const double* weights, const double* shift,
                           double* sums, double* squares) const = 0;
  virtual double dot(const T* x, const double* y, Index count) const = 0;
  /// y += a x.
  virtual void axpy(double a, const T* x, double* y, Index count) const = 0;

 protected:
  ~ProductKernels() = default;
};

}  // namespace skerry::regress
