#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "core/team.hpp"
#include "regress/kernels/descent.hpp"
#include "regress/resident.hpp"

namespace skerry::regress {

/// A Gram matrix and its correlations Zᵀ y, in a GPU's memory.
struct ResidentGram {
  ResidentBlock gram;
  Buffer<double> correlations;
};

/// The loss ‖y − Z b‖² / 2 over a working set of columns of unit norm. The solvers reach the data
/// only through it, so a weighted quadratic model of another loss can take its place.
class Loss {
 public:
  virtual ~Loss() = default;

  /// Writes g = Zᵀ r and returns ‖r‖², both afresh from `b`.
  virtual Lanes gradient(const Panel& b, Panel& g) = 0;
  /// The same for one λ.
  virtual double gradient(const Vector& b, Vector& g);
  /// Prepares for sweeps from `b`.
  virtual void begin(const Panel& /*b*/) {}
  /// Follows the caller's step b += β (b − the b of the call before).
  virtual void extrapolate(const Lanes& /*beta*/) {}
  /// Minimises over each coordinate in turn, and returns ‖r‖².
  virtual Lanes sweep(Panel& b, const Term* terms, const Lanes& lambda) = 0;
  /// The products of one column with others.
  virtual void cross(Index column, std::span<const Index> others, double* out) = 0;

  /// Solves a pure ridge in the space of the rows, if that is possible and far smaller.
  virtual bool solve_dual(std::span<const Term> /*terms*/, const Lanes& /*lambda*/, Panel& /*b*/) {
    return false;
  }

  /// Keeps a copy of the Gram matrix there, for Jacobi steps and `gradient`. Throws InputError if
  /// the loss has none.
  virtual void copy_to(Gpu& gpu);
  /// That copy, unless the working set has grown since.
  virtual const ResidentGram* resident_gram() const { return nullptr; }

  /// Rough nanoseconds for a sweep, and for one product of `cross`. They only choose methods.
  virtual double sweep_cost() const = 0;
  virtual double cross_cost() const = 0;
};

/// The loss through its Gram matrix, at a cost that does not depend on the rows.
class GramLoss final : public Loss {
 public:
  GramLoss(Index capacity, double target_square, Team& team);

  Lanes gradient(const Panel& b, Panel& g) override;
  double gradient(const Vector& b, Vector& g) override;
  Lanes sweep(Panel& b, const Term* terms, const Lanes& lambda) override;
  void cross(Index column, std::span<const Index> others, double* out) override;
  void copy_to(Gpu& gpu) override;
  const ResidentGram* resident_gram() const override;
  double sweep_cost() const override;
  double cross_cost() const override { return 1; }

  /// Zᵀ y. Its length is the working set's.
  Vector correlations;
  /// Makes room for `size` rows, each with one whole panel to spare. Only they take memory.
  void reserve(Index size);
  double* row(Index index) const { return gram_.data() + index * step_; }
  Index step() const { return step_; }

 private:
  Strided<double> matrix() const;

  Index step_ = 0;
  Buffer<double> gram_;
  double target_square_;
  Team& team_;
  std::optional<ResidentGram> resident_;
};

/// The loss through its residual, for sparse columns and for far more columns than rows.
class ResidualLoss final : public Loss {
 public:
  /// Calls its argument on runs of the working set's columns, each with its first position.
  using Columns = std::function<void(const std::function<void(std::span<const Column>, Index)>&)>;

  ResidualLoss(const Vector& target, Columns columns);

  Lanes gradient(const Panel& b, Panel& g) override;
  using Loss::gradient;
  void begin(const Panel& b) override;
  void extrapolate(const Lanes& beta) override;
  Lanes sweep(Panel& b, const Term* terms, const Lanes& lambda) override;
  void cross(Index column, std::span<const Index> others, double* out) override;
  bool solve_dual(std::span<const Term> terms, const Lanes& lambda, Panel& b) override;
  double sweep_cost() const override { return entries + static_cast<double>(target_.size()); }
  double cross_cost() const override { return resident ? entries / (size + 1) : HUGE_VAL; }

  /// r = y − Z b.
  void residual(const Panel& b, Residual& r) const;

  /// The working set's columns and stored numbers, and whether they come as one run.
  double size = 0;
  double entries = 0;
  bool resident = true;
  /// The bytes that `solve_dual` may use. It needs dense columns.
  double dual_bytes = 0;

 private:
  void build_kernel();

  const Vector& target_;
  Columns columns_;
  Residual current_;
  Residual previous_;
  Residual fresh_;
  Vector scattered_;
  Team alone_;
  /// Z D⁻¹ Zᵀ, for the ridge terms D that it was built with.
  std::optional<GramLoss> kernel_;
  Vector kernel_ridges_;
};

}  // namespace skerry::regress
