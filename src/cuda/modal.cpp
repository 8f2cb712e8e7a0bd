// The kernels of the solver in Fourier space. On a GPU one line holds all of the host's.

#include "field/kernels/modal.hpp"

#include "cuda/divisor.hpp"

namespace skerry::cuda {

constexpr Index per_pack = 2 * lanes;

template <class T>
SKERRY_DEVICE T& number(Pack<T>* packs, Index i) {
  return reinterpret_cast<T*>(packs)[i];
}

template <class T>
SKERRY_DEVICE T number(const Pack<T>* packs, Index i) {
  return reinterpret_cast<const T*>(packs)[i];
}

/// A table's entry for a real or an imaginary part.
constexpr Index entry_of(Index i) { return i / per_pack * lanes + i % lanes; }

/// How many modes a part stands for.
template <class T>
SKERRY_DEVICE T copies(const field::ModalLine<T>& line, Divisor length, Index i) {
  return 1 + line.groups[length(static_cast<int>(i / per_pack))].distinct[i % lanes];
}

template <class T>
class Modal final : public field::ModalKernels<T> {
 public:
  void multiply(const Pack<T>* in, const T* table, double factor, bool add, Index count,
                Pack<T>* out) const override {
    const auto scale = static_cast<T>(factor);
    for_each(count * per_pack, [=] SKERRY_KERNEL(Index i) {
      const T product = number(in, i) * (table ? table[entry_of(i)] * scale : scale);
      number(out, i) = add ? product + number(out, i) : product;
    });
  }

  void add_noise(const Pack<T>* noise, const T* variances, Index count,
                 Pack<T>* out) const override {
    for_each(count * per_pack, [=] SKERRY_KERNEL(Index i) {
      number(out, i) += number(noise, i) * std::sqrt((variances ? variances[entry_of(i)] : 1) / 2);
    });
  }

  double weigh(Pack<T>* strip, const Pack<T>* weights, Index count) const override {
    return sum<1>(count * per_pack, [=] SKERRY_KERNEL(Index i, std::array<double, 1> & sums) {
      const T value = number(strip, i);
      sums[0] += value * (number(strip, i) = value * number(weights, i));
    })[0];
  }

  void weigh_data(Pack<T>* strip, const Pack<T>* weights, const Pack<T>* data, Index count,
                  bool noisy) const override {
    for_each(count * per_pack, [=] SKERRY_KERNEL(Index i) {
      const T weight = number(weights, i);
      const T noise = noisy ? std::sqrt(weight) * number(strip, i) : 0;
      number(strip, i) = weight * number(data, i) + noise;
    });
  }

  double turn(const field::ModalLine<T>& line, double beta) const override {
    const Divisor length(line.group_length);
    const auto memory = static_cast<T>(beta);
    return sum<1>(line.count * per_pack, [=] SKERRY_KERNEL(Index i, std::array<double, 1> & sums) {
      const T p = memory * number(line.direction, i) + number(line.residual, i);
      sums[0] += copies(line, length, i) * line.prior[entry_of(i)] * p * p;
      number(line.direction, i) = p;
    })[0];
  }

  Sums step(const field::ModalLine<T>& line, const Pack<T>* product, double alpha) const override {
    const Divisor length(line.group_length);
    const auto distance = static_cast<T>(alpha);
    return sum<4>(line.count * per_pack, [=] SKERRY_KERNEL(Index i, Sums & sums) {
      const T p = number(line.direction, i);
      const T pull = line.prior[entry_of(i)] * p + number(product, i);
      const T r = number(line.residual, i) - distance * pull;
      const T z = number(line.solution, i) + distance * p;
      const T modes = copies(line, length, i);
      const T scale = modes * line.scale[entry_of(i)];
      number(line.residual, i) = r;
      number(line.solution, i) = z;
      sums[0] += modes * r * r;
      sums[1] += scale * r * r;
      sums[2] += scale * z * z;
      sums[3] += scale * p * p;
    });
  }
};

SKERRY_OFFER_GPU_KERNELS(modal, Modal<float>, Modal<double>)

}  // namespace skerry::cuda
