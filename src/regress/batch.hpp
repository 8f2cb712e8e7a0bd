#pragma once

#include <array>
#include <new>
#include <vector>

#include "skerry/array.hpp"

namespace skerry::regress {

/// Values of λ that are solved together, one to a lane. They share every read of the matrix.
constexpr Index batch = 8;

using Vector = std::vector<double>;

using Lanes = std::array<double, batch>;

/// Gives each `Lanes` a cache line. GCC 12 misplaces return values if the type itself is aligned.
template <class T>
struct LineAllocator {
  using value_type = T;
  static constexpr std::align_val_t line{64};

  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), line));
  }
  void deallocate(T* start, std::size_t /*count*/) { ::operator delete(start, line); }
  bool operator==(const LineAllocator&) const = default;
};

/// One entry for each row or column, with a lane for each λ.
using Panel = std::vector<Lanes, LineAllocator<Lanes>>;

inline double* flat(Panel& panel) { return reinterpret_cast<double*>(panel.data()); }
inline const double* flat(const Panel& panel) {
  return reinterpret_cast<const double*>(panel.data());
}

/// One column's penalty λ (l1 |b| + l2 b² / 2) and bounds, for a column of unit norm.
struct Term {
  double l1 = 0;
  double l2 = 0;
  double lower = 0;
  double upper = 0;

  bool is_fixed() const { return lower == upper; }
};

}  // namespace skerry::regress
