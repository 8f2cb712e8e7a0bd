#include "radio/calibration/kernels/calibration.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "radio/calibration/kernels/calibration.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::radio::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

using Real = Vec<float>;
/// A complex number in each lane.
struct alignas(64) Pair {
  Real re = {}, im = {};
};

HWY_INLINE Real get_real(const Lanes& from, Index lane) { return load(from.data() + lane); }
HWY_INLINE Pair get_pair(const Lanes* from, Index lane) {
  return {get_real(from[0], lane), get_real(from[1], lane)};
}
HWY_INLINE void put(Real value, Lanes& to, Index lane) { store(value, to.data() + lane); }
HWY_INLINE void put(Pair value, Lanes* to, Index lane) {
  put(value.re, to[0], lane);
  put(value.im, to[1], lane);
}

HWY_INLINE Pair conj(Pair a) { return {a.re, hn::Neg(a.im)}; }
HWY_INLINE Pair scaled(Pair a, Real scale) { return {a.re * scale, a.im * scale}; }
HWY_INLINE Real dot(Pair a, Pair b) { return hn::MulAdd(a.re, b.re, a.im * b.im); }
/// sum + a b
HWY_INLINE Pair add_product(Pair sum, Pair a, Pair b) {
  return {hn::NegMulAdd(a.im, b.im, hn::MulAdd(a.re, b.re, sum.re)),
          hn::MulAdd(a.im, b.re, hn::MulAdd(a.re, b.im, sum.im))};
}
/// sum + a conj(b)
HWY_INLINE Pair add_conj_product(Pair sum, Pair a, Pair b) {
  return {hn::MulAdd(a.im, b.im, hn::MulAdd(a.re, b.re, sum.re)),
          hn::MulAdd(a.im, b.re, hn::NegMulAdd(a.re, b.im, sum.im))};
}

/// The sum of weight conj(x_k) x_l.
HWY_INLINE Pair sum_at(const Lanes* sums, Index k, Index l, Index lane) {
  if (k <= l) return get_pair(sums + SumLayout::entry(k, l), lane);
  return conj(get_pair(sums + SumLayout::entry(l, k), lane));
}

/// The normal equations H u = b for one row of one antenna's gains, with the others held fixed.
/// With `Single` there is one direction, and they stay in registers.
template <Index Side, bool Single>
class Block {
 public:
  HWY_INLINE Block(const Batch& batch, Pair* space) : batch_(batch), space_(space) {}

  HWY_INLINE Index size() const { return Single ? Side : batch_.layout.unknowns(); }
  /// The upper triangle of H; column `size()` is b.
  HWY_INLINE Pair& at(Index i, Index j) { return (Single ? own_ : space_)[j * (j + 1) / 2 + i]; }

  HWY_INLINE void form(Index p, Index feed, Index lane, bool with_matrix) {
    const SumLayout layout = {batch_.layout.antennas, size() / Side,
                              Side == 2 ? 4 : batch_.layout.hands};
    for (Index j = 0; j <= size(); ++j) {
      for (Index i = 0; i <= j && i < size(); ++i) at(i, j) = {};
    }
    for (Index q = 0; q < layout.antennas; ++q) {
      const Index baseline = SumLayout::baseline(std::min(p, q), std::max(p, q));
      if (q == p || !batch_.used[baseline]) continue;
      for (Index k = 0; k < Side; ++k) {
        const Index other = Side == 1 ? feed : k;
        const Index hand = Side == 1 ? feed : p < q ? 2 * feed + other : 2 * other + feed;
        const Lanes* sums =
            &batch_.sums[baseline * layout.per_baseline() + hand * layout.per_hand()];
        const Lanes* gains = &batch_.gains[2 * (q * layout.feeds() + other) * size()];
        if (p < q) {
          add<false>(sums, gains, lane, with_matrix);
        } else {
          add<true>(sums, gains, lane, with_matrix);
        }
      }
    }
  }

  /// Adds a little to the diagonal, so that what the data do not determine stays at `old`.
  HWY_INLINE void regularise(const Pair* old) {
    for (Index i = 0; i < size(); ++i) {
      const Real extra = hn::MulAdd(at(i, i).re, splat<float>(1e-6), splat<float>(1e-20));
      // The imaginary part of the diagonal is free, and holds the least that a pivot may be.
      at(i, i) = {at(i, i).re + extra, extra};
      at(i, size()) = add_product(at(i, size()), old[i], {extra});
    }
  }

  /// Gaussian elimination, which leaves the solution in place of b. The imaginary part of the
  /// diagonal becomes the reciprocal of the pivot.
  HWY_INLINE void solve() {
    for (Index k = 0; k < size(); ++k) {
      at(k, k).im = splat<float>(1) / hn::Max(at(k, k).re, at(k, k).im);
      for (Index i = k + 1; i < size(); ++i) {
        const Pair factor = scaled(at(k, i), hn::Neg(at(k, k).im));
        at(i, i).re = at(i, i).re + dot(at(k, i), factor);
        for (Index j = i + 1; j <= size(); ++j)
          at(i, j) = add_conj_product(at(i, j), at(k, j), factor);
      }
    }
    for (Index i = size() - 1; i >= 0; --i) {
      Pair rest = scaled(at(i, size()), splat<float>(-1));
      for (Index j = i + 1; j < size(); ++j) rest = add_product(rest, at(i, j), at(j, size()));
      at(i, size()) = scaled(rest, hn::Neg(at(i, i).im));
    }
  }

  /// An entry on the diagonal of the inverse, once it is solved.
  HWY_INLINE Real inverse_at(Index index, Pair* column) {
    Real sum = at(index, index).im;
    column[index] = {hn::Neg(sum)};
    for (Index i = index + 1; i < size(); ++i) {
      Pair entry;
      for (Index k = index; k < i; ++k) entry = add_conj_product(entry, column[k], at(k, i));
      sum = hn::MulAdd(dot(entry, entry), at(i, i).im, sum);
      column[i] = scaled(entry, hn::Neg(at(i, i).im));
    }
    return sum;
  }

 private:
  /// One hand of one baseline. If the antenna is its `Second`, every matrix is its adjoint.
  template <bool Second>
  HWY_INLINE void add(const Lanes* sums, const Lanes* gains, Index lane, bool with_matrix) {
    const auto term = [](Index i, Index e) {
      return Second ? (i - i % Side + e) * Side + i % Side : i * Side + e;
    };
    for (Index j = 0; j < size(); ++j) {
      const Lanes* right = gains + 2 * (j - j % Side);
      for (Index f = 0; f < Side; ++f) {
        const Pair sum = sum_at(sums, term(j, f), size() * Side, lane);
        const Pair gain = get_pair(right + 2 * f, lane);
        Pair& b = at(j, size());
        b = Second ? add_conj_product(b, gain, sum) : add_product(b, gain, sum);
      }
      for (Index i = 0; i <= j && with_matrix; ++i) {
        for (Index e = 0; e < Side; ++e) {
          Pair inner;
          for (Index f = 0; f < Side; ++f) {
            const Index k = term(i, e), l = term(j, f);
            inner = add_conj_product(inner, sum_at(sums, Second ? l : k, Second ? k : l, lane),
                                     get_pair(right + 2 * f, lane));
          }
          at(i, j) = add_product(at(i, j), get_pair(gains + 2 * (i - i % Side + e), lane), inner);
        }
      }
    }
  }

  const Batch& batch_;
  Pair* space_;
  Pair own_[Side * (Side + 3) / 2];
};

template <Index Side, bool Single>
void sweep_blocks(Batch& batch, Lanes& steps, Lanes& sizes) {
  const Index count = batch.layout.unknowns(), feeds = batch.layout.feeds();
  std::vector<Pair> space(count * (count + 3) / 2), gains(count);
  for (Index lane = 0; lane < lanes; lane += width<float>) {
    Real step = splat<float>(0), size = step;
    for (Index row = 0; row < batch.layout.antennas * feeds; ++row) {
      Block<Side, Single> block(batch, space.data());
      const Index n = block.size();
      Lanes* stored = &batch.gains[2 * row * n];
      for (Index i = 0; i < n; ++i) gains[i] = get_pair(stored + 2 * i, lane);
      // The phases of one direction do not need the block, which depends on the model alone.
      block.form(row / feeds, row % feeds, lane, !batch.phase_only || n > 1);
      if (!batch.phase_only) {
        block.regularise(gains.data());
        block.solve();
      }
      for (Index i = 0; i < n; ++i) {
        Pair next = block.at(i, n);
        Real weight = block.at(i, i).re;
        if (batch.phase_only) {
          for (Index j = 0; j < n; ++j) {
            if (j == i) continue;
            const Pair coupling = i < j ? block.at(i, j) : conj(block.at(j, i));
            next = add_product(next, coupling, scaled(gains[j], splat<float>(-1)));
          }
          next = add_product(next, gains[i], {splat<float>(1e-15)});
          weight = hn::Sqrt(dot(next, next));
          next = scaled(next, splat<float>(1) / weight);
        }
        const Pair change = {next.re - gains[i].re, next.im - gains[i].im};
        step = hn::MulAdd(weight, dot(change, change), step);
        size = hn::MulAdd(weight, dot(next, next), size);
        gains[i] = next;
        put(next, stored + 2 * i, lane);
      }
    }
    put(step, steps, lane);
    put(size, sizes, lane);
  }
}

template <Index Side>
void measure_blocks(const Batch& batch, Lanes* results) {
  const Index count = batch.layout.unknowns(), feeds = batch.layout.feeds();
  std::vector<Pair> space(count * (count + 3) / 2), zeros(count), column(count);
  for (Index lane = 0; lane < lanes; lane += width<float>) {
    for (Index row = 0; row < batch.layout.antennas * feeds; ++row) {
      Block<Side, false> block(batch, space.data());
      block.form(row / feeds, row % feeds, lane, true);
      block.regularise(zeros.data());
      block.solve();
      for (Index i = 0; i < count; ++i) {
        const Pair free = block.at(i, count);
        put({block.inverse_at(i, column.data()), dot(free, free)}, results + 2 * (row * count + i),
            lane);
      }
    }
  }
}

/// A model that is not finite takes the weight away. Then nothing but finite values is left.
void clean_channel(const SumLayout& layout, Lanes* channel, Index lane) {
  const Index hands = layout.hands, models = layout.directions * hands;
  Lanes* weights = channel + 2 * (models + hands);
  for (Index slot = 0; slot < models + hands; ++slot) {
    const Pair value = get_pair(channel + 2 * slot, lane);
    const auto finite = hn::Abs(value.re) + hn::Abs(value.im) < splat<float>(1e18);
    if (hn::AllTrue(Tag<float>(), finite)) continue;
    put({hn::IfThenElseZero(finite, value.re), hn::IfThenElseZero(finite, value.im)},
        channel + 2 * slot, lane);
    for (Index hand = 0; hand < hands; ++hand) {
      if (hand == slot % hands || (hands == 4 && slot < models))
        put(hn::IfThenElseZero(finite, get_real(weights[hand], lane)), weights[hand], lane);
    }
  }
}

class CpuCalibrationKernels final : public CalibrationKernels {
 public:
  void sum_channels(const SumLayout& layout, Lanes* channels, Index count,
                    Lanes* sums) const override {
    const Index hands = layout.hands, terms = layout.terms(), models = layout.directions * hands;
    const Index pitch = 2 * models + 3 * hands;
    for (Index lane = 0; lane < lanes; lane += width<float>) {
      for (Index i = 0; i < count; ++i) clean_channel(layout, channels + i * pitch, lane);
      for (Index hand = 0; hand < hands; ++hand) {
        const auto slot = [&](Index k) {
          return 2 * (k == terms ? models + hand : hands == 4 ? k : k * hands + hand);
        };
        const Lanes* weights = channels + 2 * (models + hands) + hand;
        Lanes* entry = sums + hand * layout.per_hand();
        for (Index l = 0; l <= terms; ++l) {
          for (Index k = 0; k <= l; ++k, entry += 2) {
            const Lanes *left = channels + slot(k), *right = channels + slot(l);
            Pair sum;
            for (Index i = 0; i < count * pitch; i += pitch)
              sum = add_conj_product(sum, get_pair(right + i, lane),
                                     scaled(get_pair(left + i, lane), get_real(weights[i], lane)));
            put(sum, entry, lane);
          }
        }
        Real used = splat<float>(0);
        for (Index i = 0; i < count * pitch; i += pitch)
          used = used +
                 hn::IfThenElseZero(get_real(weights[i], lane) > splat<float>(0), splat<float>(1));
        put(used, entry[-1], lane);
      }
    }
  }

  void sweep(Batch& batch, Lanes& step, Lanes& size) const override {
    const bool single = batch.layout.directions == 1;
    if (batch.layout.side() == 2) {
      (single ? sweep_blocks<2, true> : sweep_blocks<2, false>)(batch, step, size);
    } else {
      (single ? sweep_blocks<1, true> : sweep_blocks<1, false>)(batch, step, size);
    }
  }

  void measure(const Batch& batch, Lanes* results) const override {
    (batch.layout.side() == 2 ? measure_blocks<2> : measure_blocks<1>)(batch, results);
  }

  Fit assess(const Batch& batch, const Lanes* gains) const override {
    const SumLayout layout = batch.layout;
    const Index terms = layout.terms(), row = 2 * layout.unknowns();
    const bool full = layout.side() == 2;
    std::vector<Pair> factors(terms);
    Fit fit;
    for (Index lane = 0; lane < lanes; lane += width<float>) {
      Real misfit = splat<float>(0), overlaps = misfit, models = misfit;
      for (Index q = 0; q < layout.antennas; ++q) {
        for (Index p = 0; p < q; ++p) {
          const Index baseline = SumLayout::baseline(p, q);
          for (Index hand = 0; hand < layout.hands && batch.used[baseline]; ++hand) {
            const Lanes* sums = &batch.sums[(baseline * layout.hands + hand) * layout.per_hand()];
            const Lanes* left = gains + (p * layout.feeds() + (full ? hand / 2 : hand)) * row;
            const Lanes* right = gains + (q * layout.feeds() + (full ? hand % 2 : hand)) * row;
            Real overlap = splat<float>(0), model = overlap;
            for (Index l = 0; l < terms; ++l) {
              const Pair factor =
                  add_conj_product({}, get_pair(left + 2 * (full ? l / 2 : l), lane),
                                   get_pair(right + 2 * (full ? l / 4 * 2 + l % 2 : l), lane));
              factors[l] = factor;
              Pair inner =
                  scaled(factor, get_real(sums[SumLayout::entry(l, l)], lane) * splat<float>(0.5));
              for (Index k = 0; k < l; ++k)
                inner = add_conj_product(inner, factors[k], sum_at(sums, k, l, lane));
              model = hn::MulAdd(dot(inner, factor), splat<float>(2), model);
              overlap = overlap + dot(factor, sum_at(sums, l, terms, lane));
            }
            misfit = misfit + ((get_real(sums[SumLayout::entry(terms, terms)], lane) - overlap) +
                               (model - overlap));
            overlaps = overlaps + overlap;
            models = models + model;
          }
        }
      }
      put(misfit, fit.misfit, lane);
      put(overlaps, fit.overlap, lane);
      put(models, fit.model, lane);
    }
    return fit;
  }
};

}  // namespace

const CalibrationKernels* calibration_kernels() {
  static const CpuCalibrationKernels kernels{};
  return &kernels;
}

}  // namespace skerry::radio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::radio {
HWY_EXPORT(calibration_kernels);
const CalibrationKernels& CalibrationKernels::get() {
  return *HWY_DYNAMIC_DISPATCH(calibration_kernels)();
}
}  // namespace skerry::radio
#endif
