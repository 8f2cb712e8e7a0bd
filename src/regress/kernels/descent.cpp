#include "regress/kernels/descent.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "regress/kernels/descent.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::regress::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

using V = Vec<double>;
constexpr Index step = width<double>;

HWY_INLINE V all(double value) { return splat<double>(value); }

/// The minimum of (b − target)² / 2 plus the penalty, within the bounds.
HWY_INLINE V shrink(V target, const Term& term, V lambda) {
  const V threshold = lambda * all(term.l1);
  V b = target - hn::Min(hn::Max(target, hn::Neg(threshold)), threshold);
  if (term.l2 != 0) b = b / hn::MulAdd(lambda, all(term.l2), all(1));
  return hn::Min(hn::Max(b, all(term.lower)), all(term.upper));
}

HWY_INLINE V column_dot(const Column& z, const Residual& r, Index lane) {
  const double* from = flat(r.values) + lane;
  V sums[4] = {all(0), all(0), all(0), all(-z.mean) * load(&r.offset[lane])};
  const auto add = [&](auto row_of) HWY_ATTR {
    Index k = 0;
    for (; k + 4 <= z.count; k += 4) {
      for (Index u = 0; u < 4; ++u) {
        sums[u] = hn::MulAdd(all(z.values[k + u]), load(from + row_of(k + u) * batch), sums[u]);
      }
    }
    for (; k < z.count; ++k) {
      sums[0] = hn::MulAdd(all(z.values[k]), load(from + row_of(k) * batch), sums[0]);
    }
  };
  if (z.rows) {
    add([&](Index k) { return Index{z.rows[k]}; });
  } else {
    add([](Index k) { return k; });
  }
  return sums[0] + sums[1] + (sums[2] + sums[3]);
}

HWY_INLINE void column_subtract(const Column z, V amount, Residual& r, Index lane) {
  if (hn::AllTrue(Tag<double>(), amount == all(0))) return;
  double* values = flat(r.values) + lane;
  for (Index k = 0; k < z.count; ++k) {
    double* at = values + (z.rows ? z.rows[k] : k) * batch;
    store(hn::NegMulAdd(all(z.values[k]), amount, load(at)), at);
  }
  store(hn::NegMulAdd(all(z.mean), amount, load(&r.offset[lane])), &r.offset[lane]);
}

class CpuDescentKernels final : public DescentKernels {
 public:
  void relax_block(const Strided<double>& gram, const double* correlations, const Lanes* products,
                   const Term* terms, const Lanes& lambda, Lanes* b) const override {
    for (Index lane = 0; lane < batch; lane += step) {
      V changes[batch];
      for (Index j = 0; j < gram.rows; ++j) {
        const V old = load(&b[j][lane]);
        V target = old + (all(correlations[j]) - load(&products[j][lane]));
        const double* row = gram.data + j * gram.row_step;
        for (Index k = 0; k < j; ++k) target = hn::NegMulAdd(all(row[k]), changes[k], target);
        const V next = shrink(target, terms[j], load(&lambda[lane]));
        changes[j] = next - old;
        store(next, &b[j][lane]);
      }
    }
  }

  void relax_columns(std::span<const Column> columns, const Term* terms, const Lanes& lambda,
                     Lanes* b, Residual& residual) const override {
    for (std::size_t j = 0; j < columns.size(); ++j) {
      for (Index lane = 0; lane < batch; lane += step) {
        const V old = load(&b[j][lane]);
        const V next =
            shrink(old + column_dot(columns[j], residual, lane), terms[j], load(&lambda[lane]));
        store(next, &b[j][lane]);
        column_subtract(columns[j], next - old, residual, lane);
      }
    }
  }

  void correlate(std::span<const Column> columns, const Residual& residual,
                 Lanes* g) const override {
    for (std::size_t j = 0; j < columns.size(); ++j) {
      for (Index lane = 0; lane < batch; lane += step) {
        store(column_dot(columns[j], residual, lane), &g[j][lane]);
      }
    }
  }

  void subtract(std::span<const Column> columns, const Lanes* b,
                Residual& residual) const override {
    for (std::size_t j = 0; j < columns.size(); ++j) {
      for (Index lane = 0; lane < batch; lane += step) {
        column_subtract(columns[j], load(&b[j][lane]), residual, lane);
      }
    }
  }

  void extrapolate(const Lanes& beta, Lanes* x, Lanes* previous, Index count) const override {
    for (Index j = 0; j < count; ++j) {
      for (Index lane = 0; lane < batch; lane += step) {
        const V now = load(&x[j][lane]);
        store(hn::MulAdd(load(&beta[lane]), now - load(&previous[j][lane]), now), &x[j][lane]);
        store(now, &previous[j][lane]);
      }
    }
  }

  Lanes dot(const Panel& x, const Panel& y) const override {
    Lanes result;
    for (Index lane = 0; lane < batch; lane += step) {
      V sum = all(0);
      for (std::size_t j = 0; j < x.size(); ++j) {
        sum = hn::MulAdd(load(&x[j][lane]), load(&y[j][lane]), sum);
      }
      store(sum, &result[lane]);
    }
    return result;
  }

  Movement measure(const Panel& b, const Panel& start, const Panel& previous, const Term* terms,
                   const Lanes& lambda) const override {
    Movement result;
    for (Index lane = 0; lane < batch; lane += step) {
      V squares = all(0);
      V alignment = all(0);
      V penalty = all(0);
      for (std::size_t j = 0; j < b.size(); ++j) {
        const V now = load(&b[j][lane]);
        const V change = now - load(&start[j][lane]);
        squares = hn::MulAdd(change, change, squares);
        alignment = hn::MulAdd(change, now - load(&previous[j][lane]), alignment);
        const V size = hn::Abs(now);
        penalty =
            hn::MulAdd(size, hn::MulAdd(size, all(terms[j].l2 / 2), all(terms[j].l1)), penalty);
      }
      store(squares, &result.step[lane]);
      store(alignment, &result.alignment[lane]);
      store(penalty * load(&lambda[lane]), &result.penalty[lane]);
    }
    return result;
  }

  void rotate(double c, double s, double* HWY_RESTRICT x, double* HWY_RESTRICT y,
              Index count) const override {
    for (Index i = 0; i < count; ++i) {
      const double first = x[i];
      x[i] = c * first + s * y[i];
      y[i] = c * y[i] - s * first;
    }
  }
};

}  // namespace

const DescentKernels* offer_descent_kernels() {
  static const CpuDescentKernels kernels{};
  return &kernels;
}

}  // namespace skerry::regress::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::regress {
HWY_EXPORT(offer_descent_kernels);
const DescentKernels& DescentKernels::get() {
  return *HWY_DYNAMIC_DISPATCH(offer_descent_kernels)();
}
}  // namespace skerry::regress
#endif
