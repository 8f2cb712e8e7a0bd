#include "regress/packed_matrix.hpp"

#include <cmath>

#include "regress/kernels/strips.hpp"

namespace skerry::regress {
namespace {

constexpr Index element_bytes(Storage storage) {
  constexpr Index sizes[] = {1, 2, 2, 4, 8};
  return sizes[static_cast<int>(storage)];
}

}  // namespace

double PackedMatrix::bytes_for(Index size, Storage storage, bool symmetric) {
  return std::pow(static_cast<double>(size), 2) * element_bytes(storage) / (symmetric ? 2 : 1);
}

PackedMatrix::PackedMatrix(Index size, Storage storage, bool symmetric)
    : size_(size),
      storage_(storage),
      symmetric_(symmetric),
      starts_{0},
      scales_(round_up(size, lanes)) {
  require_memory(bytes_for(size, storage, symmetric), "the stored matrix");
  for (Index strip = 0; strip * strip_rows < size; ++strip) {
    starts_.push_back(starts_.back() + tiles(strip) * strip_rows * lanes * element_bytes(storage));
  }
  elements_ = Buffer<std::byte>(starts_.back());
}

Index PackedMatrix::tiles(Index strip) const {
  return ceil_div(symmetric_ ? (strip + 1) * strip_rows : size_, lanes);
}

template <class T>
void PackedMatrix::set_row_as(Index row, std::span<const double> values) {
  Lanes peaks = {};
  for (std::size_t j = 0; j < values.size(); ++j) {
    peaks[j % batch] = std::max(peaks[j % batch], std::abs(values[j]));
  }
  // The largest element becomes about 256, near the top of the 8-bit range.
  const double largest = std::ranges::max(peaks);
  if (largest < 1e-290) return;
  scales_[row] = std::ldexp(1.0, std::ilogb(largest) - 7);
  const double factor = 1 / scales_[row];
  std::vector<T> scaled(round_up(std::ssize(values), lanes));
  for (std::size_t j = 0; j < values.size(); ++j) scaled[j] = static_cast<T>(values[j] * factor);
  const Index first =
      starts_[row / strip_rows] + row % strip_rows * lanes * element_bytes(storage_);
  StripKernels<T>::get().narrow(storage_, scaled.data(), std::ssize(scaled) / lanes,
                                &elements_[first]);
}

void PackedMatrix::set_row(Index row, std::span<const double> values) {
  storage_ == Storage::f64 ? set_row_as<double>(row, values) : set_row_as<float>(row, values);
}

template <class T>
void PackedMatrix::multiply_as(const Vector& x, Vector& y, Team& team) const {
  const Index padded = std::ssize(scales_);
  const Index parts = std::clamp<Index>(starts_.back() >> 20, 1, 32);
  const Buffer<T> narrow(padded);
  const Buffer<T> mirrored(symmetric_ ? parts * padded : 0);
  std::ranges::copy(x, narrow.data());
  y = x;
  y.resize(padded);
  // Each part is a run of strips with an equal share of the bytes.
  const auto first_strip = [&](Index part) {
    return std::ranges::lower_bound(starts_, starts_.back() * part / parts) - starts_.begin();
  };
  team.for_each(parts, [&](Index part, int) {
    for (Index strip = first_strip(part), end = first_strip(part + 1); strip < end; ++strip) {
      const Index top = strip * strip_rows;
      T mirror[strip_rows];
      double sums[strip_rows];
      for (Index i = 0; i < strip_rows; ++i)
        mirror[i] = static_cast<T>(narrow[top + i] * scales_[top + i]);
      StripKernels<T>::get().multiply(storage_, &elements_[starts_[strip]], tiles(strip),
                                      narrow.data(), sums, mirror,
                                      symmetric_ ? &mirrored[part * padded] : nullptr);
      for (Index i = 0; i < strip_rows; ++i) y[top + i] += scales_[top + i] * sums[i];
    }
  });
  y.resize(size_);
  for (Index part = 0; symmetric_ && part < parts; ++part) {
    for (Index i = 0; i < size_; ++i) y[i] += mirrored[part * padded + i];
  }
}

void PackedMatrix::multiply(const Vector& x, Vector& y, Team& team) const {
  storage_ == Storage::f64 ? multiply_as<double>(x, y, team) : multiply_as<float>(x, y, team);
}

}  // namespace skerry::regress
