#include "radio/kernels/rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "radio/kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "core/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace skerry::radio::HWY_NAMESPACE {
namespace {

using namespace skerry::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

class CpuRowKernels final : public RowKernels {
 public:
  void fringes(const double* delays, const float* spreads, Index rows, double frequency,
               float* fringes) const override {
    // Whole turns are taken off in double precision.
    const hn::Rebind<float, Tag<double>> narrow;
    for (Index i = 0; i < rows; i += width<double>) {
      const auto turns = load(delays + i) * splat<double>(frequency);
      hn::StoreU(hn::DemoteTo(narrow, turns - hn::Round(turns)), narrow, fringes + i);
    }
    for (Index i = 0; i < rows; i += width<float>) {
      // The series of half the angle, which is then doubled.
      const auto x = load(fringes + i) * splat<float>(M_PI);
      const auto square = x * x;
      auto sine = splat<float>(1), cosine = sine;
      for (int order = 12; order > 0; order -= 2) {
        sine =
            hn::MulAdd(sine, square * splat<float>(-1.0 / (order * (order + 1))), splat<float>(1));
        cosine = hn::MulAdd(cosine, square * splat<float>(-1.0 / (order * (order - 1))),
                            splat<float>(1));
      }
      sine = sine * x;
      auto size = splat<float>(1);
      if (spreads) {
        const auto exponent = load(spreads + i) * splat<float>(-frequency * frequency);
        size = hn::Exp(Tag<float>(), hn::Max(exponent, splat<float>(-40)));
      }
      store(size * (cosine - sine) * (cosine + sine), fringes + i);
      store((size + size) * sine * cosine, fringes + rows + i);
    }
  }

  void add_scaled(const float* values, float scale, Index count, float* sums) const override {
    for (Index i = 0; i < count; i += width<float>)
      store(hn::MulAdd(load(values + i), splat<float>(scale), load(sums + i)), sums + i);
  }

  void scale(const Complex* left, const Complex* right, Index count, Complex* values,
             float* weights) const override {
    const auto* a = reinterpret_cast<const float*>(left);
    const auto* b = reinterpret_cast<const float*>(right);
    auto* HWY_RESTRICT parts = reinterpret_cast<float*>(values);
    const auto turn = [&](Index i) HWY_ATTR {
      const float re = a[i] * b[i] - a[i + 1] * b[i + 1], im = a[i] * b[i + 1] + a[i + 1] * b[i];
      const float x = parts[i], y = parts[i + 1];
      parts[i] = x * re - y * im;
      parts[i + 1] = x * im + y * re;
      return re * re + im * im;
    };
    if (weights) {
      for (Index i = 0; i < count; ++i) weights[i] /= turn(2 * i);
    } else {
      for (Index i = 0; i < count; ++i) turn(2 * i);
    }
  }

  void mix(const Jones* left, const Jones* right, Index channels, const std::array<int, 4>& places,
           Complex* values, float* weights) const override {
    for (Index channel = 0; channel < channels; ++channel, values += 4) {
      const Jones &a = left[channel], &b = right[channel];
      Jones matrix;
      for (int i = 0; i < 4; ++i) matrix[i] = values[places[i]];
      matrix = product(product(a, matrix), b);
      for (int i = 0; i < 4; ++i) values[places[i]] = matrix[i];
      if (!weights) continue;
      float* cell = weights + 4 * channel;
      const int used = (cell[0] > 0) + (cell[1] > 0) + (cell[2] > 0) + (cell[3] > 0);
      if (used < 4) {
        if (used > 0) std::fill_n(values, 4, NAN);
        std::fill_n(cell, 4, 0.0F);
        continue;
      }
      float variances[4], half[4];
      for (int i = 0; i < 4; ++i) variances[i] = 1 / cell[places[i]];
      for (int i = 0; i < 4; ++i)
        half[i] = power(a[i & 2]) * variances[i & 1] + power(a[i | 1]) * variances[i | 2];
      for (int i = 0; i < 4; ++i)
        cell[places[i]] = 1 / (half[i & 2] * power(b[i & 1]) + half[i | 1] * power(b[i | 2]));
    }
  }
};

}  // namespace

const RowKernels* row_kernels() {
  static const CpuRowKernels kernels{};
  return &kernels;
}

}  // namespace skerry::radio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace skerry::radio {
HWY_EXPORT(row_kernels);
const RowKernels& RowKernels::get() { return *HWY_DYNAMIC_DISPATCH(row_kernels)(); }
}  // namespace skerry::radio
#endif
