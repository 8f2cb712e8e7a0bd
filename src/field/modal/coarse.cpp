#include "field/modal/coarse.hpp"

namespace skerry::field {
namespace {

template <class T>
std::complex<T> mode_at(const Buffer<Pack<T>>& modes, std::size_t entry, T sign = 1) {
  const Pack<T>& pack = modes[entry / lanes];
  return {pack.re[entry % lanes], sign * pack.im[entry % lanes]};
}

template <class T>
void set_mode(const Buffer<Pack<T>>& modes, std::size_t entry, std::complex<T> value, T sign = 1) {
  modes[entry / lanes].re[entry % lanes] = value.real();
  modes[entry / lanes].im[entry % lanes] = sign * value.imag();
}

template <class T>
double dot(std::complex<T> a, std::complex<T> b) {
  return a.real() * b.real() + a.imag() * b.imag();
}

/// A fine pixel's place between two coarse nodes of a periodic axis.
template <class T>
struct Between {
  Between(Index pixel, Index fine, Index coarse)
      : low(pixel * coarse / fine), high((low + 1) % coarse) {
    const T ratio = static_cast<T>(coarse) / static_cast<T>(fine);
    to_high = ratio * static_cast<T>(pixel * coarse % fine) / static_cast<T>(fine);
    to_low = ratio - to_high;
  }

  Index low;
  Index high;
  T to_low;
  T to_high;
};

/// Local means of the weights, by the transpose of linear interpolation.
template <class T>
Buffer<Pack<T>> coarsened(const Buffer<Pack<T>>& weights, const FourierPlan<T>& from,
                          const FourierPlan<T>& to) {
  const Extents& fine = from.grid();
  const Extents& coarse = to.grid();
  Buffer<Pack<T>> result(ceil_div(coarse.x, strip_width) * to.strip_pitch());
  std::vector<Between<T>> rows;
  rows.reserve(fine.y);
  for (Index y = 0; y < fine.y; ++y) rows.emplace_back(y, fine.y, coarse.y);
  const auto column = [&](Index x) {
    return reinterpret_cast<T*>(&result[x / strip_width * to.strip_pitch()]) + x % strip_width;
  };
  std::vector<T> sums(coarse.y * strip_width);
  for (Index first = 0; first < fine.x; first += strip_width) {
    std::ranges::fill(sums, T{0});
    const T* values =
        reinterpret_cast<const T*>(&weights[first / strip_width * from.strip_pitch()]);
    for (const Between<T> row : rows) {
      for (const auto& [node, share] : {std::pair{row.low, row.to_low}, {row.high, row.to_high}}) {
        for (Index i = 0; i < strip_width; ++i) sums[node * strip_width + i] += share * values[i];
      }
      values += strip_width;
    }
    for (Index i = 0; i < std::min(strip_width, fine.x - first); ++i) {
      const Between<T> place(first + i, fine.x, coarse.x);
      T* low = column(place.low);
      T* high = column(place.high);
      for (Index at = 0; at < std::ssize(sums); at += strip_width) {
        low[at] += place.to_low * sums[at + i];
        high[at] += place.to_high * sums[at + i];
      }
    }
  }
  return result;
}

/// Found by trial: tighter solves save no iterations on the full grid.
SolveLimits rough_limits() {
  return {0.15, 30, [](double) {}};
}

}  // namespace

template <class T>
std::unique_ptr<CoarseProblem<T>> CoarseProblem<T>::create(const ModalSystem<T>& fine,
                                                           const ModalFactors<T>& fine_factors) {
  const Extents& grid = fine.plan.grid();
  if (std::min(grid.x, grid.y) < 3 * strip_width) return nullptr;
  return std::make_unique<CoarseProblem>(fine, fine_factors, grid.map([](Index length) {
    return fast_length(round_up(length / 6, strip_width));
  }));
}

template <class T>
CoarseProblem<T>::CoarseProblem(const ModalSystem<T>& fine, const ModalFactors<T>& fine_factors,
                                const Extents& grid)
    : system(fine, grid), factors(system) {
  // The Nyquist frequencies have no partner on the fine grid, and stay out.
  const Index reach_y = (grid.y - 1) / 2;
  const Index reach_x = (grid.x - 1) / 2;
  const auto is_shared = [&](Index ky, Index kx) {
    return std::abs(ky) <= reach_y && std::abs(kx) <= reach_x;
  };
  const auto place = [&](Index ky, Index kx) { return (ky + reach_y) * grid.x + kx + reach_x; };
  std::vector<Index> entries(grid.size(), -1);
  for (Index group = 0; group < fine.plan.groups(); ++group) {
    fine.plan.for_modes(group, [&](Index entry, Index, Index ky, Index kx) {
      if (is_shared(ky, kx)) entries[place(ky, kx)] = entry;
    });
  }
  for (Index group = 0; group < system.plan.groups(); ++group) {
    system.plan.for_modes(group, [&](Index entry, Index, Index ky, Index kx) {
      if (!is_shared(ky, kx)) return;
      const bool held = entries[place(ky, kx)] >= 0;
      links.push_back({entries[held ? place(ky, kx) : place(-ky, -kx)], entry, held ? T{1} : T{-1},
                       ky == 0 ? T{1} : T{2}});
    });
  }
  const auto linked = [&](const Buffer<T>& table) {
    Buffer<T> result(system.entries());
    for (const Link& link : links) result[link.coarse] = table[link.fine];
    return result;
  };
  factors.mixing[0] = linked(fine_factors.mixing[0]);
  factors.prior[0] = linked(fine_factors.prior[0]);
  factors.scale[0] = linked(fine_factors.scale[0]);
  for (const auto& image : fine.images) {
    system.images.push_back(
        {coarsened(image.weights, fine.plan, system.plan), {}, linked(image.response)});
  }
}

template <class T>
CoarseCorrection<T>::CoarseCorrection(const CoarseProblem<T>& problem, Team& team)
    : problem_(problem),
      solver_(problem.system, problem.factors, false, rough_limits(),
              problem.system.plan.grid().size() >= (1 << 16) ? team : alone_),
      residuals_(problem.links.size()),
      changes_(problem.links.size()) {}

template <class T>
Sums CoarseCorrection<T>::update(const Buffer<Pack<T>>& residual) {
  const Buffer<Pack<T>>& solution = solver_.solve_roughly([&](const Buffer<Pack<T>>& source) {
    for (const auto& link : problem_.links)
      set_mode(source, link.coarse, mode_at(residual, link.fine, link.sign));
  });
  Sums sums{};
  for (std::size_t i = 0; i < problem_.links.size(); ++i) {
    const auto& link = problem_.links[i];
    const std::complex<T> r = mode_at(residual, link.fine);
    const std::complex<T> z = mode_at(solution, link.coarse, link.sign);
    sums[0] += link.copies * dot(r, z - r);
    sums[1] += link.copies * problem_.factors.scale[0][link.coarse] * (dot(z, z) - dot(r, r));
    // The residual is orthogonal to the last z, so only these modes contribute.
    sums[2] += link.copies * (dot(z - r, residuals_[i]) - dot(r, changes_[i]));
    residuals_[i] = r;
    changes_[i] = z - r;
  }
  return sums;
}

template <class T>
void CoarseCorrection<T>::apply(const Buffer<Pack<T>>& residual, bool corrected) const {
  for (std::size_t i = 0; i < problem_.links.size(); ++i) {
    set_mode(residual, problem_.links[i].fine,
             corrected ? residuals_[i] + changes_[i] : residuals_[i]);
  }
}

template struct CoarseProblem<float>;
template struct CoarseProblem<double>;
template class CoarseCorrection<float>;
template class CoarseCorrection<double>;

}  // namespace skerry::field
