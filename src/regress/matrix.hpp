#pragma once

#include <functional>

#include "core/ranks.hpp"
#include "core/team.hpp"
#include "regress/kernels/descent.hpp"
#include "regress/kernels/gram.hpp"
#include "skerry/regress.hpp"

namespace skerry::regress {

/// Ranks divide rows at multiples of this.
constexpr Index share_unit = 16;

/// This rank's rows. With several ranks it has two runs, equally far from each end, so that the
/// shares of a triangle are even too.
std::vector<Range> own_rows(Index rows, const Ranks& ranks);

template <class T>
const ProductKernels<T>& products_for(const Strided<T>& /*matrix*/) {
  return ProductKernels<T>::get();
}

/// Weighted means and population variances. A constant column's variance is exactly 0.
struct ColumnMoments {
  Vector means;
  Vector variances;
};

/// The data as the solvers see it, whatever its layout, type or place. It is never changed.
class Matrix {
 public:
  using Visit = std::function<void(const Block&, Index)>;

  /// `data` must outlive the result. Dense data is copied to the execution's GPU, if it has one,
  /// when `correlate` is first called.
  static std::unique_ptr<Matrix> create(const Data& data, const Execution& execution = {});
  virtual ~Matrix() = default;

  Index rows = 0;
  Index columns = 0;
  /// The numbers that one pass reads.
  double entries = 0;
  /// The bytes that a solver may spend on copies of columns, and on Gram matrices.
  double spare_bytes = 0;
  double gram_bytes = 1e9;
  bool is_sparse = false;
  bool is_streamed = false;

  /// Shows rows as dense blocks, in order, each with the number of its first row.
  virtual void each_block_of(Range range, const Visit& visit) const = 0;
  void each_block(const Visit& visit) const { each_block_of({0, rows}, visit); }
  void each_own_block(const Ranks& ranks, const Visit& visit) const {
    for (const Range range : own_rows(rows, ranks)) each_block_of(range, visit);
  }
  virtual Vector read_row(Index row) const = 0;
  /// `weights` sum to 1.
  virtual ColumnMoments moments(const Vector& weights, Team& team) const = 0;
  /// g = Xᵀ r.
  virtual void correlate(const Residual& r, Panel& g, Team& team) const = 0;
  /// Writes the columns, with all their rows, one after another.
  virtual void read_columns(std::span<const Index> which, double* out) const = 0;
  /// For sparse matrices only.
  virtual Column stored_column(Index /*column*/) const { return {}; }
  /// out[i] += Σ_k X[chosen_rows[i], which[k]] b[k], where out[i] and b[k] are `panels` long.
  /// The rows rise. `b` holds one panel after another.
  virtual void add_products(std::span<const Index> chosen_rows, std::span<const Index> which,
                            const Panel& b, Index panels, Panel& out) const = 0;

  /// Throws InputError with the place of the first number that is not finite, or else says that
  /// the numbers are too large to square.
  [[noreturn]] void reject_numbers(std::span<const std::string> names) const;

 protected:
  struct Entry {
    Index row;
    Index column;
    double value;
  };
  virtual std::optional<Entry> first_non_finite() const = 0;
};

std::unique_ptr<Matrix> sparse_matrix(const Sparse& data);

/// out += X b, from dense blocks. With several ranks, `out` must start as zeros.
void add_product(const Matrix& x, std::span<const double> b, std::span<double> out, Team& team,
                 Ranks& ranks);

/// C += A B for one panel B, in the order that reads A's memory forwards.
template <class T>
void multiply_panel(const Strided<T>& a, const Lanes* b, Lanes* c, Team& team) {
  // A matrix stored by columns is read a few columns at a time, as that many streams.
  const Index depth = a.column_step == 1 ? 4096 : 16;
  const Index height = a.column_step == 1 ? 256 : 2048;
  team.for_each(ceil_div(a.rows, height), [&](Index index, int) {
    const Index row = index * height;
    for (Index k = 0; k < a.columns; k += depth) {
      products_for(a).multiply(
          a.part(row, std::min(height, a.rows - row), k, std::min(depth, a.columns - k)),
          {b[k].data()}, c[row].data(), batch);
    }
  });
}

}  // namespace skerry::regress
