#include "regress/packed_matrix.hpp"

#include <cmath>
#include <numeric>

#include "core/gpu.hpp"
#include "regress/kernels/strips.hpp"
#include "regress/matrix.hpp"

namespace skerry::regress {
namespace {

static_assert(share_unit % strip_rows == 0);

Index tile_bytes(Storage storage) { return strip_rows * lanes * element_bytes(storage); }

Shape strip_starts(Index size, Storage storage, bool symmetric, const Ranks& ranks) {
  Shape starts(ceil_div(size, strip_rows) + 1);
  for (const Range rows : own_rows(size, ranks)) {
    for (Index top = rows.begin; top < rows.end; top += strip_rows) {
      starts[top / strip_rows + 1] =
          ceil_div(symmetric ? top + strip_rows : size, lanes) * tile_bytes(storage);
    }
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

}  // namespace

double PackedMatrix::bytes_for(Index size, Storage storage, bool symmetric, const Ranks& ranks) {
  return static_cast<double>(strip_starts(size, storage, symmetric, ranks).back());
}

PackedMatrix::PackedMatrix(Index size, Storage storage, bool symmetric, Ranks& ranks)
    : size_(size),
      storage_(storage),
      symmetric_(symmetric),
      ranks_(ranks),
      starts_(strip_starts(size, storage, symmetric, ranks), nullptr),
      scales_(round_up(size, lanes)) {
  const Index bytes = starts_[starts_.size() - 1];
  require_memory(static_cast<double>(bytes), "the stored matrix");
  elements_ = Buffer<std::byte>(std::max<Index>(bytes, 1));
}

void PackedMatrix::move_to(Gpu* gpu) {
  if (!gpu) return;
  starts_.move_to(gpu);
  scales_.move_to(gpu);
  elements_.move_to(gpu);
  scratch_ = Buffer<std::byte>(gpu->kernels<SystemKernels>().scratch_bytes(size_, storage_), gpu);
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
void PackedMatrix::multiply_as(const double* x, double* y, Team& team) const {
  const Index padded = scales_.size();
  const std::span starts(starts_.data(), starts_.size());
  const Index parts = std::clamp<Index>(starts.back() >> 20, 1, 32);
  const Buffer<T> narrow(padded);
  const Buffer<T> mirrored(symmetric_ ? parts * padded : 0);
  std::copy_n(x, size_, narrow.data());
  for (Index i = 0; i < size_; ++i) y[i] = ranks_.leads() ? x[i] : 0;
  // Each part is a run of strips with an equal share of the bytes.
  const auto first_strip = [&](Index part) {
    return std::ranges::lower_bound(starts, starts.back() * part / parts) - starts.begin();
  };
  team.for_each(parts, [&](Index part, int) {
    for (Index strip = first_strip(part), end = first_strip(part + 1); strip < end; ++strip) {
      const Index tiles = (starts[strip + 1] - starts[strip]) / tile_bytes(storage_);
      const Index top = strip * strip_rows;
      T mirror[strip_rows];
      double sums[strip_rows];
      for (Index i = 0; i < strip_rows; ++i)
        mirror[i] = static_cast<T>(narrow[top + i] * scales_[top + i]);
      StripKernels<T>::get().multiply(storage_, &elements_[starts[strip]], tiles, narrow.data(),
                                      sums, mirror,
                                      symmetric_ ? &mirrored[part * padded] : nullptr);
      for (Index i = 0; i < std::min(strip_rows, size_ - top); ++i)
        y[top + i] += scales_[top + i] * sums[i];
    }
  });
  for (Index part = 0; symmetric_ && part < parts; ++part) {
    for (Index i = 0; i < size_; ++i) y[i] += mirrored[part * padded + i];
  }
}

void PackedMatrix::multiply(const double* x, double* y, Team& team, const Course* course) const {
  if (!gpu()) {
    storage_ == Storage::f64 ? multiply_as<double>(x, y, team) : multiply_as<float>(x, y, team);
    return ranks_.sum(std::span(y, size_));
  }
  const Strips strips = {
      size_,          storage_,       symmetric_,     ranks_.leads() ? 1.0 : 0.0, elements_.data(),
      starts_.data(), scales_.data(), scratch_.data()};
  gpu()->kernels<SystemKernels>().multiply(strips, x, y, course);
  if (!is_divided()) return;
  Vector sums(size_);
  gpu()->copy(y, size_ * sizeof(double), sums.data());
  ranks_.sum(sums);
  gpu()->copy(sums.data(), size_ * sizeof(double), y);
}

}  // namespace skerry::regress
