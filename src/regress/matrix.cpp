#include "regress/matrix.hpp"

#include <fmt/format.h>

#include <cmath>
#include <future>
#include <map>
#include <mutex>

#include "regress/resident.hpp"
#include "skerry/error.hpp"

namespace skerry::regress {
namespace {

Block block_of(const void* data, DType dtype, Index rows, Index columns, bool column_major) {
  const Index row_step = column_major ? 1 : columns;
  const Index column_step = column_major ? rows : 1;
  if (dtype == DType::float32) {
    return Strided<float>{static_cast<const float*>(data), rows, columns, row_step, column_step};
  }
  return Strided<double>{static_cast<const double*>(data), rows, columns, row_step, column_step};
}

/// Everything that can be said in terms of dense blocks of rows.
class BlockMatrix : public Matrix {
 public:
  /// Where `correlate` runs.
  Execution execution;

  ColumnMoments moments(const Vector& weights, Team& team) const override {
    // Sums about one of the column's own values lose no digits to a large offset.
    ColumnMoments result = {read_row(std::ranges::max_element(weights) - weights.begin()),
                            Vector(columns)};
    Vector sums(columns);
    visit_blocks([&](const auto& x, Index first) {
      constexpr Index span = 1024;
      team.for_each(ceil_div(columns, span), [&](Index index, int) {
        const Index j = index * span;
        products_for(x).add_moments(x.part(0, x.rows, j, std::min(span, columns - j)),
                                    &weights[first], &result.means[j], &sums[j],
                                    &result.variances[j]);
      });
    });
    for (Index j = 0; j < columns; ++j) {
      result.means[j] += sums[j];
      result.variances[j] -= sums[j] * sums[j];
    }
    return result;
  }

  void correlate(const Residual& r, Panel& g, Team& team) const override {
    g.assign(columns, {});
    if (execution.device != Device::cpu) return correlate_on_gpu(r, g);
    visit_blocks([&](const auto& x, Index first) {
      multiply_panel(x.transposed(), &r.values[first], g.data(), team);
    });
  }

  void read_columns(std::span<const Index> which, double* out) const override {
    visit_blocks([&](const auto& x, Index first) {
      const Index height = x.row_step == 1 ? x.rows : 16;
      for (Index top = 0; top < x.rows; top += height) {
        const Index bottom = std::min(x.rows, top + height);
        for (std::size_t k = 0; k < which.size(); ++k) {
          const auto* from = x.data + which[k] * x.column_step;
          double* to = out + k * rows + first;
          for (Index i = top; i < bottom; ++i) to[i] = from[i * x.row_step];
        }
      }
    });
  }

  void add_products(std::span<const Index> chosen_rows, std::span<const Index> which,
                    const Panel& b, Index panels, Panel& out) const override {
    constexpr Index height = 64;
    const Index depth = std::ssize(which);
    Vector tile(height * depth);
    auto next = chosen_rows.begin();
    visit_blocks([&](const auto& x, Index first) {
      const auto end = std::ranges::lower_bound(chosen_rows, first + x.rows);
      while (next < end) {
        const Index count = std::min<Index>(height, end - next);
        for (Index i = 0; i < count; ++i) {
          const auto* row = x.data + (next[i] - first) * x.row_step;
          for (Index k = 0; k < depth; ++k) tile[i * depth + k] = row[which[k] * x.column_step];
        }
        ProductKernels<double>::get().multiply(
            {tile.data(), count, depth, depth, 1}, {flat(b), panels, depth * batch},
            out[(next - chosen_rows.begin()) * panels].data(), panels * batch);
        next += count;
      }
    });
  }

 protected:
  std::optional<Entry> first_non_finite() const override {
    std::optional<Entry> found;
    visit_blocks([&](const auto& x, Index first) {
      for (Index i = 0; i < x.rows && !found; ++i) {
        for (Index j = 0; j < columns && !found; ++j) {
          if (!std::isfinite(x(i, j))) found = Entry{first + i, j, x(i, j)};
        }
      }
    });
    return found;
  }

  void allow_for(double bytes) {
    spare_bytes = std::max(16e6, 0.35 * bytes);
    gram_bytes = std::max(gram_bytes, 3 * spare_bytes);
  }

  Vector row_of(const Block& block, Index row) const {
    Vector values(columns);
    std::visit(
        [&](const auto& x) {
          for (Index j = 0; j < columns; ++j) values[j] = x(row, j);
        },
        block);
    return values;
  }

 private:
  template <class Task>
  void visit_blocks(const Task& visit) const {
    each_block([&](const Block& block, Index first) {
      std::visit([&](const auto& x) { visit(x, first); }, block);
    });
  }

  /// Folds that run side by side take turns, and each thread must select the GPU for itself.
  void correlate_on_gpu(const Residual& r, Panel& g) const {
    const std::scoped_lock lock(gpu_turn_);
    Gpu& gpu = *Gpu::of(execution);
    if (resident_.empty()) {
      std::map<Index, ResidentBlock> copies;
      visit_blocks([&](const auto& x, Index first) {
        if (first == 0) gpu.require_memory(entries * sizeof(*x.data), "screening the columns");
        copies.try_emplace(first, x, gpu);
      });
      resident_ = std::move(copies);
    }
    for (const auto& [first, block] : resident_) block.add_transposed_product(&r.values[first], g);
  }

  mutable std::mutex gpu_turn_;
  /// By first row.
  mutable std::map<Index, ResidentBlock> resident_;
};

class DenseMatrix final : public BlockMatrix {
 public:
  DenseMatrix(const Dense& data, const Shape& shape)
      : block_(block_of(data.values.data<void>(), data.values.dtype(), shape[0], shape[1],
                        data.column_major)) {
    allow_for(static_cast<double>(data.values.bytes().size()));
  }

  void each_block_of(Range range, const Visit& visit) const override {
    std::visit(
        [&](const auto& x) {
          visit(x.part(range.begin, range.end - range.begin, 0, columns), range.begin);
        },
        block_);
  }
  Vector read_row(Index row) const override { return row_of(block_, row); }

 private:
  Block block_;
};

class StreamedMatrix final : public BlockMatrix {
 public:
  explicit StreamedMatrix(const Streamed& source)
      : source_(source), row_bytes_(std::max<Index>(1, source.columns) * size_of(source.dtype)) {
    const double block_bytes = std::min(source.memory_limit / 16, 32e6);
    height_ = std::max<Index>(1, static_cast<Index>(block_bytes) / row_bytes_);
    is_streamed = !source.keeps_rows;
    if (is_streamed) {
      spare_bytes = source.memory_limit / 4;
      gram_bytes = source.memory_limit / 2;
    } else {
      allow_for(static_cast<double>(source.rows * row_bytes_));
    }
  }

  void each_block_of(Range range, const Visit& visit) const override {
    if (!is_streamed) return visit(kept_block(range), range.begin);
    const Buffer<std::byte> buffers[2] = {Buffer<std::byte>(height_ * row_bytes_),
                                          Buffer<std::byte>(height_ * row_bytes_)};
    const auto start_reading = [&](Index first) {
      return std::async(std::launch::async, [&, first] {
        return read(first, std::min(height_, range.end - first), buffers[first / height_ % 2]);
      });
    };
    std::future<Block> next = start_reading(range.begin);
    for (Index first = range.begin; first < range.end; first += height_) {
      const Block block = next.get();
      if (first + height_ < range.end) next = start_reading(first + height_);
      visit(block, first);
    }
  }

  Vector read_row(Index row) const override {
    const Buffer<std::byte> buffer(row_bytes_);
    return row_of(read(row, 1, buffer), 0);
  }

 private:
  Block read(Index first, Index count, const Buffer<std::byte>& buffer) const {
    source_.read(first, count, buffer.bytes().first(count * row_bytes_));
    return block_of(buffer.data(), source_.dtype, count, columns, source_.column_major);
  }

  Block kept_block(Range range) const {
    const std::scoped_lock lock(keeping_);
    const Index count = range.end - range.begin;
    Kept& kept = kept_[{range.begin, range.end}];
    if (!kept.elements) {
      Buffer<std::byte> elements(count * row_bytes_);
      kept = {read(range.begin, count, elements), std::move(elements)};
    }
    return kept.block;
  }

  struct Kept {
    Block block;
    Buffer<std::byte> elements;
  };

  const Streamed& source_;
  Index row_bytes_;
  Index height_;
  mutable std::mutex keeping_;
  mutable std::map<std::pair<Index, Index>, Kept> kept_;
};

}  // namespace

std::vector<Range> own_rows(Index rows, const Ranks& ranks) {
  if (ranks.size() == 1) return {{0, rows}};
  const Index runs = Index{2} * ranks.size();
  const auto start_of = [&](Index run) {
    return std::min(rows, ceil_div(ceil_div(rows, share_unit) * run, runs) * share_unit);
  };
  std::vector<Range> own;
  for (const Index run : {Index{ranks.rank()}, runs - 1 - ranks.rank()}) {
    if (start_of(run) < start_of(run + 1)) own.push_back({start_of(run), start_of(run + 1)});
  }
  return own;
}

Shape shape_of(const Data& data) {
  if (const auto* sparse = std::get_if<Sparse>(&data)) return {sparse->rows, sparse->columns};
  if (const auto* source = std::get_if<Streamed>(&data)) return {source->rows, source->columns};
  const auto& [values, column_major] = std::get<Dense>(data);
  const Shape& shape = values.shape();
  if (shape.size() != 2) {
    throw InputError(
        fmt::format("the data must have two axes, rows and columns, but it has {}", shape.size()));
  }
  return column_major ? Shape{shape[1], shape[0]} : shape;
}

std::unique_ptr<Matrix> Matrix::create(const Data& data, const Execution& execution) {
  const Shape shape = shape_of(data);
  if (shape[0] < 1 || shape[1] < 1) {
    throw InputError(fmt::format(
        "the data has {} rows and {} feature columns; it needs some of both", shape[0], shape[1]));
  }
  if (const auto* sparse = std::get_if<Sparse>(&data)) return sparse_matrix(*sparse);
  std::unique_ptr<BlockMatrix> matrix;
  if (const auto* dense = std::get_if<Dense>(&data)) {
    matrix = std::make_unique<DenseMatrix>(*dense, shape);
  } else {
    matrix = std::make_unique<StreamedMatrix>(std::get<Streamed>(data));
  }
  matrix->execution = execution;
  matrix->rows = shape[0];
  matrix->columns = shape[1];
  matrix->entries = static_cast<double>(element_count(shape));
  return matrix;
}

void add_product(const Matrix& x, std::span<const double> b, std::span<double> out, Team& team,
                 Ranks& ranks) {
  const auto add_rows = [&](const auto& a, Range rows, double* to) {
    const auto& kernels = products_for(a);
    for (Index i = rows.begin; a.column_step == 1 && i < rows.end; ++i) {
      to[i] += kernels.dot(&a(i, 0), b.data(), a.columns);
    }
    for (Index j = 0; a.column_step != 1 && j < a.columns; ++j) {
      kernels.axpy(b[j], &a(rows.begin, j), to + rows.begin, rows.end - rows.begin);
    }
  };
  x.each_own_block(ranks, [&](const Block& block, Index first) {
    const auto add_block = [&](const auto& a) {
      team.for_rows(a.rows, a.column_step == 1 ? a.columns : 16,
                    [&](Range rows, int) { add_rows(a, rows, &out[first]); });
    };
    std::visit(add_block, block);
  });
  ranks.sum(out);
}

void Matrix::reject_numbers(std::span<const std::string> names) const {
  const std::optional<Entry> entry = first_non_finite();
  if (!entry) throw InputError("the data's numbers are too large to square; rescale them");
  throw InputError(fmt::format(
      "row {}, column {} of the data is {}; every value must be finite", entry->row + 1,
      names.empty() ? std::to_string(entry->column + 1) : "'" + names[entry->column] + "'",
      std::isnan(entry->value) ? "NaN (missing)" : "infinite"));
}

}  // namespace skerry::regress
