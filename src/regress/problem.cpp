#include "regress/problem.hpp"

#include <deque>
#include <numeric>

namespace skerry::regress {
namespace {

/// A column whose mean is this many times its spread loses digits unless it is centred first.
constexpr double large_offset = 1e3;
/// Sweeps never centre a sparse column, so it loses more. Past this offset it is 90% full anyway.
constexpr double large_sparse_offset = 3;

class WorkingSetProblem final : public Problem {
 public:
  WorkingSetProblem(const Sample& sample, Scaling initial, const Vector& weights,
                    double spare_bytes, Team& team)
      : Problem(std::move(initial)),
        x_(sample.x),
        team_(team),
        roots_(x_.rows),
        target_(x_.rows),
        by_residual_(target_, [this](const auto& visit) { each_run(visit); }) {
    for (Index i = 0; i < x_.rows; ++i) {
      roots_[i] = std::sqrt(weights[i]);
      target_[i] = roots_[i] * (sample.y[i] - scaling.target_mean);
    }
    for (Index j = 0; j < x_.columns; ++j) {
      if (scaling.norms[j] > 0 && has_offset(j)) offset_columns_.push_back(j);
    }
    if (x_.is_sparse) return;
    by_residual_.dual_bytes = x_.gram_bytes;
    const bool avoids_gram = sample.avoids_gram || scaling.has_parallel_columns();
    // Newton steps need every column at hand, so these get the Gram matrix's memory.
    if (avoids_gram) spare_bytes = std::max(spare_bytes, x_.gram_bytes / 4);
    const auto spare_columns = static_cast<Index>(spare_bytes / 8) / x_.rows;
    run_length_ = std::clamp<Index>(spare_columns / 8, 1, x_.is_streamed ? x_.columns : 96);
    cache_capacity_ = std::min(x_.columns, std::max<Index>(0, spare_columns - 2 * run_length_));
    cache_ = Buffer<double>(cache_capacity_ * x_.rows);
    if (avoids_gram) return;
    // Past a few columns to a row, a sweep over the residual is cheaper than one over the Gram.
    gram_capacity_ = std::min({x_.columns, std::max<Index>(4 * x_.rows, 512),
                               static_cast<Index>(std::sqrt(x_.gram_bytes / 8))});
    by_gram_.emplace(gram_capacity_, scaling.target_norm * scaling.target_norm, team);
  }

  Loss& loss() override { return by_gram_ ? static_cast<Loss&>(*by_gram_) : by_residual_; }

  void admit(std::span<const Index> columns) override {
    if (columns.empty()) return;
    const Index old = std::ssize(members);
    members.insert(members.end(), columns.begin(), columns.end());
    const Index size = std::ssize(members);
    if (x_.is_sparse) {
      store_sparse(columns);
    } else {
      const Index count = std::min(size, cache_capacity_) - old;
      if (count > 0) read_scaled(columns.first(count), &cache_[old * x_.rows], resident_);
      by_residual_.entries = static_cast<double>(size * x_.rows);
    }
    by_residual_.size = static_cast<double>(size);
    by_residual_.resident = resident_.size() == members.size();
    if (size > gram_capacity_) by_gram_.reset();
    if (by_gram_) extend_gram(old);
  }

  void full_gradient(const Panel& b, Panel& g) override {
    by_residual_.residual(b, residual_);
    for (Index i = 0; i < x_.rows; ++i) {
      for (Index lane = 0; lane < batch; ++lane) {
        residual_.values[i][lane] -= residual_.offset[lane] * roots_[i];
      }
    }
    residual_.offset = {};
    Panel exact(offset_columns_.size());
    each_read_run(offset_columns_, 0, [&](std::span<const Column> run, Index first) {
      DescentKernels::get().correlate(run, residual_, &exact[first]);
    });
    // The residual is centred wherever the means are not 0, so they drop out of the products.
    for (Index i = 0; i < x_.rows; ++i) {
      for (double& value : residual_.values[i]) value *= roots_[i];
    }
    x_.correlate(residual_, g, team_);
    for (Index j = 0; j < x_.columns; ++j) {
      const double factor = inverse_norm(j);
      for (double& value : g[j]) value *= factor;
    }
    for (std::size_t k = 0; k < exact.size(); ++k) g[offset_columns_[k]] = exact[k];
  }

 private:
  using Visit = std::function<void(std::span<const Column>, Index)>;

  bool has_offset(Index j) const {
    return std::abs(scaling.means[j]) >
           (x_.is_sparse ? large_sparse_offset : large_offset) * scaling.norms[j];
  }
  double inverse_norm(Index j) const { return scaling.norms[j] > 0 ? 1 / scaling.norms[j] : 0; }

  void read_scaled(std::span<const Index> columns, double* out, std::vector<Column>& views) const {
    x_.read_columns(columns, out);
    for (const Index j : columns) {
      const double mean = scaling.means[j];
      const double factor = inverse_norm(j);
      for (Index i = 0; i < x_.rows; ++i) out[i] = (out[i] - mean) * factor * roots_[i];
      views.push_back({out, nullptr, x_.rows, 0});
      out += x_.rows;
    }
  }

  /// Copies the scaled values side by side, with their rows, so that a sweep reads forwards.
  void store_sparse(std::span<const Index> columns) {
    Index count = 0;
    for (const Index j : columns) count += has_offset(j) ? x_.rows : x_.stored_column(j).count;
    double* values = sparse_values_.emplace_back(count).data();
    std::int32_t* rows = sparse_rows_.emplace_back(count).data();
    for (const Index& j : columns) {
      if (has_offset(j)) {
        read_scaled({&j, 1}, values, resident_);
      } else {
        const Column x = x_.stored_column(j);
        const double factor = inverse_norm(j);
        for (Index k = 0; k < x.count; ++k) values[k] = x.values[k] * factor * roots_[x.rows[k]];
        resident_.push_back({values, rows, x.count, scaling.means[j] * factor});
        rows = std::copy_n(x.rows, x.count, rows);
      }
      values += resident_.back().count;
    }
    by_residual_.entries += static_cast<double>(count);
  }

  void each_read_run(std::span<const Index> columns, Index first, const Visit& visit) {
    std::vector<Column> views;
    for (; first < std::ssize(columns); first += run_length_) {
      if (!run_) run_ = Buffer<double>(run_length_ * x_.rows);
      views.clear();
      read_scaled(columns.subspan(first, std::min(run_length_, std::ssize(columns) - first)),
                  run_.data(), views);
      visit(views, first);
    }
  }

  /// Members that do not fit in the cache are read again each time.
  void each_run(const Visit& visit) {
    if (!resident_.empty()) visit(resident_, 0);
    each_read_run(members, std::ssize(resident_), visit);
  }

  /// Adds the rows and columns of the members from `old` on.
  void extend_gram(Index old) {
    const Index n = x_.rows;
    const Index size = std::ssize(members);
    const Index group =
        round_up(std::max(run_length_, std::min<Index>(cache_capacity_ / 4, 384)), batch);
    GramLoss& gram = *by_gram_;
    gram.reserve(size);
    for (Index begin = old; begin < size; begin += group) {
      const Index end = std::min(size, begin + group);
      const Index panels = ceil_div(end - begin, batch);
      packed_.resize(panels * n);
      const auto pack = [&](std::span<const Column> run, Index first) {
        for (Index j = std::max(first, begin); j < std::min(end, first + std::ssize(run)); ++j) {
          const double* values = run[j - first].values;
          Lanes* panel = &packed_[(j - begin) / batch * n];
          for (Index i = 0; i < n; ++i) panel[i][(j - begin) % batch] = values[i];
          gram.correlations.push_back(ProductKernels<double>::get().dot(values, target_.data(), n));
        }
      };
      const auto known = std::span(members).first(end);
      pack(resident_, 0);
      each_read_run(known, std::max(begin, std::ssize(resident_)), pack);
      for (Index j = 0; j < end; ++j) std::fill(gram.row(j) + begin, gram.row(j) + end, 0);
      const auto add_rows = [&](std::span<const Column> run, Index first) {
        multiply_run({run[0].values, std::min(std::ssize(run), end - first), n, n, 1}, panels,
                     gram.row(first) + begin);
      };
      if (!resident_.empty()) add_rows(resident_, 0);
      each_read_run(known, std::ssize(resident_), add_rows);
      for (Index top = 0; top < begin; top += batch) {
        for (Index j = begin; j < end; ++j) {
          for (Index i = top; i < std::min(begin, top + batch); ++i)
            gram.row(j)[i] = gram.row(i)[j];
        }
      }
    }
  }

  void multiply_run(const Strided<double>& run, Index panels, double* out) {
    constexpr Index height = 192;
    const Index depth = std::clamp<Index>(8192 / panels, 128, 1024);
    const Index step = by_gram_->step();
    team_.for_each(ceil_div(run.rows, height), [&](Index index, int) {
      const Index top = index * height;
      for (Index k = 0; k < run.columns; k += depth) {
        ProductKernels<double>::get().multiply(
            run.part(top, std::min(height, run.rows - top), k, std::min(depth, run.columns - k)),
            {packed_[k].data(), panels, run.columns * batch}, out + top * step, step);
      }
    });
  }

  const Matrix& x_;
  Team& team_;
  Vector roots_;
  Vector target_;
  Shape offset_columns_;
  ResidualLoss by_residual_;
  std::optional<GramLoss> by_gram_;
  Index gram_capacity_ = 0;
  Index cache_capacity_ = 0;
  Index run_length_ = 1;
  Buffer<double> cache_;
  Buffer<double> run_;
  std::deque<Buffer<double>> sparse_values_;
  std::deque<Buffer<std::int32_t>> sparse_rows_;
  std::vector<Column> resident_;
  Panel packed_;
  Residual residual_;
};

}  // namespace

Scaling::Scaling(ColumnMoments moments, bool intercept)
    : means(std::move(moments.means)), norms(means.size()), deviations(means.size()) {
  for (std::size_t j = 0; j < means.size(); ++j) {
    deviations[j] = std::sqrt(std::max(0.0, moments.variances[j]));
    norms[j] = intercept ? deviations[j] : std::hypot(deviations[j], means[j]);
    if (!intercept) means[j] = 0;
  }
  target_mean = means.back();
  target_norm = norms.back();
  target_deviation = deviations.back();
  for (Vector* values : {&means, &norms, &deviations}) values->pop_back();
}

bool Scaling::has_parallel_columns() const {
  Index count = 0;
  for (std::size_t j = 0; j < norms.size(); ++j) count += norms[j] > 1e4 * deviations[j] ? 1 : 0;
  return count > 1;
}

std::unique_ptr<Problem> working_set_problem(const Sample& sample, const Vector& weights,
                                             double spare_bytes, Team& team) {
  ColumnMoments moments = sample.x.moments(weights, team);
  const Data target = Dense{Array::view(sample.y.data(), {1, sample.x.rows}), true};
  const ColumnMoments own = Matrix::create(target)->moments(weights, team);
  moments.means.push_back(own.means[0]);
  moments.variances.push_back(own.variances[0]);
  if (!std::isfinite(std::reduce(moments.variances.begin(), moments.variances.end()))) {
    sample.x.reject_numbers(sample.names);
  }
  return std::make_unique<WorkingSetProblem>(sample, Scaling(std::move(moments), sample.intercept),
                                             weights, spare_bytes, team);
}

}  // namespace skerry::regress
