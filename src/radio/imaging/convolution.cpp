#include "radio/imaging/convolution.hpp"

#include <numeric>

namespace skerry::radio {
namespace {

/// The shortest period at which no pixel feels another around the edge.
Index period_for(Index image, Index kernel) {
  return fast_length(image + std::min(image, kernel / 2 + 1));
}

/// The index into `size` elements, centred on size / 2, of a position on a circle. -1 if none.
Index centred_index(Index position, Index period, Index size) {
  const Index index = (2 * position < period ? position : position - period) + size / 2;
  return position < period && index >= 0 && index < size ? index : -1;
}

}  // namespace

template <class T>
void copy(const Array& from, const Grid<T>& to, Team& team) {
  const Index width = to.extents().x;
  team.for_rows(to.extents().y, width, [&](Range rows, int) {
    for (Index y = rows.begin; y < rows.end; ++y) {
      std::copy_n(from.data<T>() + y * width, width, to.row(y));
    }
  });
}

template <class T>
Array to_array(const Grid<T>& from, Team& team) {
  const Index width = from.extents().x;
  Array to({from.extents().y, width}, dtype_of<T>);
  team.for_rows(from.extents().y, width, [&](Range rows, int) {
    for (Index y = rows.begin; y < rows.end; ++y) {
      std::copy_n(from.row(y), width, to.data<T>() + y * width);
    }
  });
  return to;
}

template <class T>
void transform_centred(const Array& image, const FourierPlan<T>& plan, Team& team,
                       const std::function<void(Index, const Pack<T>*)>& visit) {
  const Array values = image.as(dtype_of<T>);
  const Extents size = extents_of(image);
  const Extents& grid = plan.grid();
  const FourierWork<T> work(plan, grid, team);
  team.for_each(work.strips(), [&](Index strip, int worker) {
    Index columns[strip_width];
    for (Index i = 0; i < strip_width; ++i) {
      columns[i] = centred_index(strip * strip_width + i, grid.x, size.x);
    }
    const bool whole = columns[0] >= 0 && columns[strip_width - 1] == columns[0] + strip_width - 1;
    for (Index y = 0; y < grid.y; ++y) {
      const Index row = centred_index(y, grid.y, size.y);
      if (row < 0) continue;
      const T* from = values.data<T>() + row * size.x;
      T* to = reinterpret_cast<T*>(work.strip(strip) + y);
      if (whole) {
        constexpr Index ahead = 16;
        if (row + ahead < size.y) {
          for (Index i = 0; i < strip_width; i += 64 / sizeof(T)) {
            __builtin_prefetch(from + ahead * size.x + columns[i]);
          }
        }
        std::copy_n(from + columns[0], strip_width, to);
      } else {
        for (Index i = 0; i < strip_width; ++i) to[i] = columns[i] < 0 ? 0 : from[columns[i]];
      }
    }
    work.forward_strip(strip, worker);
  });
  team.for_each(plan.groups(), [&](Index group, int worker) {
    work.forward_line(group, worker);
    visit(group, work.line(worker));
  });
}

template <class T>
Convolution<T>::Convolution(const Extents& image, const Extents& kernel, Team& team, Gpu* gpu)
    : team_(team),
      on_gpu_(gpu),
      plan_({1, period_for(image.y, kernel.y), period_for(image.x, kernel.x)}),
      work_(plan_, image, gpu ? on_gpu_ : team) {}

template <class T>
const Grid<T>& Convolution<T>::stand_in(const Grid<T>& image) {
  if (image.gpu() == on_gpu_.gpu()) return image;
  if (!staged_) staged_ = Grid<T>(image.extents(), on_gpu_.gpu());
  return staged_;
}

template <class T>
void Convolution<T>::apply(const Grid<T>& in, const ModeTable<T>& gains, const Grid<T>& out) {
  const Grid<T>& from = stand_in(in);
  const Grid<T>& to = stand_in(out);
  if (&from != &in) from.assign(in);
  work_.convolve(from, gains, to);
  if (&to != &out) out.assign(to);
}

template <class T>
void Convolution<T>::synthesise(const ModeTable<T>& noise, const StreamKey& key,
                                const Grid<T>& out) {
  const Grid<T>& to = stand_in(out);
  work_.synthesise(noise, key, to);
  if (&to != &out) out.assign(to);
}

template <class T>
ModeTable<T> Convolution<T>::placed(ModeTable<T> table) const {
  table.move_to(on_gpu_.gpu());
  return table;
}

template <class T>
ModeTable<T> Convolution<T>::empty_table() const {
  const Index width = plan_.grid().x;
  ModeTable<T> table = {Buffer<T>(plan_.groups() * width * lanes), std::vector<std::int32_t>(width),
                        width};
  std::iota(table.columns.begin(), table.columns.end(), 0);
  return table;
}

template <class T>
ModeTable<T> Convolution<T>::gains(const Array& kernel) const {
  return placed(gains_on_host(kernel));
}

template <class T>
ModeTable<T> Convolution<T>::gains_on_host(const Array& kernel) const {
  ModeTable<T> table = empty_table();
  const auto scale = static_cast<T>(0.25 / static_cast<double>(plan_.grid().size()));
  transform_centred<T>(kernel, plan_, team_, [&](Index group, const Pack<T>* line) {
    T* entries = table.values.data() + group * table.width * lanes;
    for (Index x = 0; x < table.width; ++x) {
      for (Index lane = 0; lane < lanes; ++lane)
        entries[x * lanes + lane] = line[x].re[lane] * scale;
    }
  });
  return table;
}

// A row with k = -k keeps only its real part, and with it half the variance.
template <class T>
T Convolution<T>::amplitude(double variance, Index group, Index lane) const {
  const double share = plan_.group(group).distinct[lane] != 0 ? 0.5 : 1;
  return static_cast<T>(std::sqrt(std::max(0.0, variance) * share / plan_.grid().size()));
}

template <class T>
ModeTable<T> Convolution<T>::noise_of_kernel(const Array& kernel, double variance) const {
  ModeTable<T> table = gains_on_host(kernel);
  const double scale = 2 * variance * plan_.grid().size();
  team_.for_each(plan_.groups(), [&](Index group, int) {
    for (Index i = group * table.width * lanes; i < (group + 1) * table.width * lanes; ++i) {
      table.values[i] = amplitude(table.values[i] * scale, group, i % lanes);
    }
  });
  return placed(std::move(table));
}

template <class T>
ModeTable<T> Convolution<T>::noise_like(const Array& image) const {
  ModeTable<T> table = empty_table();
  const double scale = 0.25 / image.size();
  transform_centred<T>(image, plan_, team_, [&](Index group, const Pack<T>* line) {
    for (Index i = 0; i < table.width * lanes; ++i) {
      const std::complex<double> mode(line[i / lanes].re[i % lanes], line[i / lanes].im[i % lanes]);
      table.values[group * table.width * lanes + i] =
          amplitude(std::norm(mode) * scale, group, i % lanes);
    }
  });
  return placed(std::move(table));
}

template void copy(const Array&, const Grid<float>&, Team&);
template void copy(const Array&, const Grid<double>&, Team&);
template Array to_array(const Grid<float>&, Team&);
template Array to_array(const Grid<double>&, Team&);
template void transform_centred(const Array&, const FourierPlan<float>&, Team&,
                                const std::function<void(Index, const Pack<float>*)>&);
template void transform_centred(const Array&, const FourierPlan<double>&, Team&,
                                const std::function<void(Index, const Pack<double>*)>&);
template class Convolution<float>;
template class Convolution<double>;

}  // namespace skerry::radio
