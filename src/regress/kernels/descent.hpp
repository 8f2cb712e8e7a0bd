#pragma once

#include <span>

#include "regress/batch.hpp"
#include "regress/kernels/products.hpp"

namespace skerry::regress {

/// A column z = x − mean √w, with x stored. Null `rows` means that x has every row.
struct Column {
  const double* values;
  const std::int32_t* rows;
  Index count;
  double mean;
};

/// The residual r = values − offset √w, where offset = √w·values keeps it centred.
struct Residual {
  Panel values;
  Lanes offset = {};
};

/// What a sweep changed. With b the new point, z the start and a the point before:
struct Movement {
  /// ‖b − z‖².
  Lanes step = {};
  /// (b − z)·(b − a); it is negative where momentum has overshot.
  Lanes alignment = {};
  /// The penalty at b.
  Lanes penalty = {};
};

class DescentKernels {
 public:
  static const DescentKernels& get();

  /// Minimises over each of the few coordinates of `b` in turn. `products` holds G b for them and
  /// `gram` is their own block of G.
  virtual void relax_block(const Strided<double>& gram, const double* correlations,
                           const Lanes* products, const Term* terms, const Lanes& lambda,
                           Lanes* b) const = 0;
  /// Minimises over each coordinate in turn, and keeps the residual in step.
  virtual void relax_columns(std::span<const Column> columns, const Term* terms,
                             const Lanes& lambda, Lanes* b, Residual& residual) const = 0;
  /// g = Zᵀ r.
  virtual void correlate(std::span<const Column> columns, const Residual& residual,
                         Lanes* g) const = 0;
  /// r −= Z b.
  virtual void subtract(std::span<const Column> columns, const Lanes* b,
                        Residual& residual) const = 0;
  /// (x, previous) = (x + β (x − previous), x).
  virtual void extrapolate(const Lanes& beta, Lanes* x, Lanes* previous, Index count) const = 0;
  virtual Lanes dot(const Panel& x, const Panel& y) const = 0;
  virtual Movement measure(const Panel& b, const Panel& start, const Panel& previous,
                           const Term* terms, const Lanes& lambda) const = 0;
  /// (x, y) = (c x + s y, c y − s x).
  virtual void rotate(double c, double s, double* x, double* y, Index count) const = 0;

 protected:
  ~DescentKernels() = default;
};

}  // namespace skerry::regress
