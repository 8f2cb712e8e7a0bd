#include "solve/inverse_factor.hpp"

#include <numeric>

#include "solve/kernels/cholesky.hpp"

namespace skerry {

bool InverseFactor::invert(const PanelMatrix& matrix, std::span<const double> ridge) {
  const CholeskyKernels<double>& kernels = CholeskyKernels<double>::get();
  size_ = matrix.size_;
  padded_ = matrix.padded_;
  PanelMatrix factor = matrix;
  for (Index i = 0; i < padded_; ++i) {
    factor(i, i) += i < size_ ? ridge[i] : 1;
    for (Index j = i - i % lanes; j < i; ++j) factor(j, i) = factor(i, j);
  }
  const double* lower = factor.values_.data();
  for (Index row = 0; row < padded_; row += lanes) {
    if (!kernels.substitute(&factor(row, 0), 0, row + lanes, lower, padded_ * lanes)) return false;
  }
  panels_.assign(start_of(padded_), 0);
  for (Index row = 0; row < padded_; row += lanes) {
    double* panel = &panels_[start_of(row)];
    for (Index i = 0; i < lanes; ++i) panel[i * lanes + i] = 1;
    kernels.substitute(panel, row, padded_, lower, padded_ * lanes);
  }
  return true;
}

void InverseFactor::apply(const double* in, double* out) const {
  const CholeskyKernels<double>& kernels = CholeskyKernels<double>::get();
  std::vector<double> vector(padded_);
  std::vector<double> sums(padded_ * lanes);
  std::copy_n(in, size_, vector.begin());
  for (Index row = 0; row < padded_; row += lanes) {
    kernels.add_scaled(&panels_[start_of(row)], padded_ - row, &vector[row], &sums[row * lanes]);
  }
  for (Index k = 0; k < padded_; ++k) {
    vector[k] = std::reduce(sums.data() + k * lanes, sums.data() + (k + 1) * lanes);
  }
  for (Index row = 0; row < padded_; row += lanes) {
    kernels.multiply(&panels_[start_of(row)], padded_ - row, &vector[row], &sums[row]);
  }
  std::copy_n(sums.begin(), size_, out);
}

std::vector<double> InverseFactor::diagonal() const {
  std::vector<double> result(padded_);
  for (Index row = 0; row < padded_; row += lanes) {
    std::array<double, lanes> sums = {};
    for (Index k = start_of(row); k < start_of(row + lanes); k += lanes) {
      for (Index i = 0; i < lanes; ++i) sums[i] += panels_[k + i] * panels_[k + i];
    }
    std::copy(sums.begin(), sums.end(), &result[row]);
  }
  result.resize(size_);
  return result;
}

}  // namespace skerry
