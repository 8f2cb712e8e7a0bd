#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "regress/matrix.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

void check_structure(const Sparse& data) {
  const Index lines = data.by_rows ? data.rows : data.columns;
  const Index length = data.by_rows ? data.columns : data.rows;
  if (std::max(lines, length) > INT32_MAX) {
    throw InputError("a sparse matrix may have at most 2,147,483,647 rows and columns");
  }
  bool sound = std::ssize(data.starts) == lines + 1 && data.starts[0] == 0 &&
               std::ranges::is_sorted(data.starts) &&
               data.starts.back() <= std::min(data.values.size(), std::ssize(data.indices));
  for (Index line = 0; sound && line < lines; ++line) {
    Index last = -1;
    for (Index k = data.starts[line]; k < data.starts[line + 1]; last = data.indices[k++]) {
      sound &= data.indices[k] > last;
    }
    sound &= last < length;
  }
  if (!sound) throw InputError("the sparse matrix's indices are out of range or out of order");
}

/// Compressed columns of doubles. Other forms are converted once.
class SparseMatrix final : public Matrix {
 public:
  explicit SparseMatrix(const Sparse& data) {
    check_structure(data);
    rows = data.rows;
    columns = data.columns;
    const Index count = data.starts.back();
    entries = static_cast<double>(count);
    is_sparse = true;
    require_memory(300.0 * static_cast<double>(columns), "a matrix with so many columns");
    std::span<const Index> starts = data.starts;
    const std::int32_t* indices = data.indices.data();
    const double* values = data.values.data<double>();
    if (data.by_rows || data.values.dtype() == DType::float32) {
      values_ = Buffer<double>(count);
      values = values_.data();
      if (!data.by_rows) data.values.read(0, std::span(values_.data(), count));
    }
    Shape column_starts;
    if (data.by_rows) {
      column_starts = transpose(data);
      starts = column_starts;
      indices = indices_.data();
    }
    columns_.reserve(columns);
    for (Index j = 0; j < columns; ++j) {
      columns_.push_back({values + starts[j], indices + starts[j], starts[j + 1] - starts[j], 0});
    }
  }

  void each_block_of(Range range, const Visit& visit) const override {
    const Index height = std::min(rows, std::max<Index>(64, (1 << 19) / columns));
    Vector block;
    Shape done(columns);
    for (Index j = 0; j < columns; ++j) {
      const Column& x = columns_[j];
      done[j] = std::lower_bound(x.rows, x.rows + x.count, range.begin) - x.rows;
    }
    for (Index first = range.begin; first < range.end; first += height) {
      const Index count = std::min(height, range.end - first);
      block.assign(count * columns, 0);
      for (Index j = 0; j < columns; ++j) {
        const Column& x = columns_[j];
        for (Index& k = done[j]; k < x.count && x.rows[k] < first + count; ++k) {
          block[(x.rows[k] - first) * columns + j] = x.values[k];
        }
      }
      visit(Strided<double>{block.data(), count, columns, columns, 1}, first);
    }
  }

  Vector read_row(Index row) const override {
    Vector values(columns);
    for (Index j = 0; j < columns; ++j) {
      const Column& x = columns_[j];
      const Index k = std::lower_bound(x.rows, x.rows + x.count, row) - x.rows;
      if (k < x.count && x.rows[k] == row) values[j] = x.values[k];
    }
    return values;
  }

  ColumnMoments moments(const Vector& weights, Team& team) const override {
    ColumnMoments result = {Vector(columns), Vector(columns)};
    const Index weighted_rows = rows - std::ranges::count(weights, 0.0);
    team.for_rows(columns, 16, [&](Range range, int) {
      for (Index j = range.begin; j < range.end; ++j) {
        const Column& x = columns_[j];
        Index seen = 0;
        double shift = 0;
        for (Index k = 0; k < x.count && x.count >= weighted_rows; ++k) {
          if (weights[x.rows[k]] > 0 && ++seen == weighted_rows) shift = x.values[k];
        }
        // Only a column with no zeros can have a large offset, and only it is shifted.
        double sum = 0;
        double square = 0;
        for (Index k = 0; k < x.count; ++k) {
          const double value = x.values[k] - shift;
          sum += weights[x.rows[k]] * value;
          square += weights[x.rows[k]] * value * value;
        }
        result.means[j] = shift + sum;
        result.variances[j] = square - sum * sum;
      }
    });
    return result;
  }

  void correlate(const Residual& r, Panel& g, Team& team) const override {
    g.resize(columns);
    team.for_rows(columns, 16, [&](Range range, int) {
      DescentKernels::get().correlate(
          std::span(columns_).subspan(range.begin, range.end - range.begin), r, &g[range.begin]);
    });
  }

  void read_columns(std::span<const Index> which, double* out) const override {
    for (const Index j : which) {
      std::fill_n(out, rows, 0);
      for (Index k = 0; k < columns_[j].count; ++k)
        out[columns_[j].rows[k]] = columns_[j].values[k];
      out += rows;
    }
  }

  Column stored_column(Index column) const override { return columns_[column]; }

  void add_products(std::span<const Index> chosen_rows, std::span<const Index> which,
                    const Panel& b, Index panels, Panel& out) const override {
    Shape slots(rows, -1);
    for (Index i = 0; i < std::ssize(chosen_rows); ++i) slots[chosen_rows[i]] = i;
    for (Index m = 0; m < std::ssize(which); ++m) {
      const Column& x = columns_[which[m]];
      for (Index k = 0; k < x.count; ++k) {
        const Index slot = slots[x.rows[k]];
        for (Index panel = 0; slot >= 0 && panel < panels; ++panel) {
          for (Index lane = 0; lane < batch; ++lane) {
            out[slot * panels + panel][lane] += x.values[k] * b[panel * which.size() + m][lane];
          }
        }
      }
    }
  }

 protected:
  std::optional<Entry> first_non_finite() const override {
    for (Index j = 0; j < columns; ++j) {
      const Column& x = columns_[j];
      for (Index k = 0; k < x.count; ++k) {
        if (!std::isfinite(x.values[k])) return Entry{x.rows[k], j, x.values[k]};
      }
    }
    return std::nullopt;
  }

 private:
  /// Fills the buffers by columns, and returns where each starts.
  Shape transpose(const Sparse& data) {
    indices_ = Buffer<std::int32_t>(data.starts.back());
    Shape starts(columns + 2);
    for (const std::int32_t column : data.indices.first(data.starts.back())) ++starts[column + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Index i = 0; i < rows; ++i) {
      for (Index k = data.starts[i]; k < data.starts[i + 1]; ++k) {
        const Index at = starts[data.indices[k] + 1]++;
        indices_[at] = static_cast<std::int32_t>(i);
        values_[at] = data.values[k];
      }
    }
    return starts;
  }

  Buffer<double> values_;
  Buffer<std::int32_t> indices_;
  std::vector<Column> columns_;
};

}  // namespace

std::unique_ptr<Matrix> sparse_matrix(const Sparse& data) {
  return std::make_unique<SparseMatrix>(data);
}

}  // namespace skerry::regress
