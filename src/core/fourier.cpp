#include "core/fourier.hpp"

#include <numeric>

namespace skerry {
namespace {

/// Folds a 1-D grid into the rows that waste the fewest lanes, and then into the squarest.
Extents layout_of(const Extents& grid) {
  if (grid.rows() > 1) return grid;
  const auto cost = [&](Index rows) {
    const Index columns = grid.x / rows;
    return round_up(rows / 2 + 1, lanes) * (round_up(columns, strip_width) + strip_width) +
           4 * columns;
  };
  Index best = 1;
  for (Index factor = 1; factor * factor <= grid.x; ++factor) {
    if (grid.x % factor != 0) continue;
    for (const Index rows : {factor, grid.x / factor}) {
      if (cost(rows) < cost(best)) best = rows;
    }
  }
  return {1, best, grid.x / best};
}

template <class T>
std::vector<Index> mirror_positions(const FftPlan<T>& plan) {
  const std::vector<Index> position_of = plan.positions();
  std::vector<Index> mirrors;
  mirrors.reserve(plan.length);
  for (const Index k : plan.frequencies)
    mirrors.push_back(position_of[k == 0 ? 0 : plan.length - k]);
  return mirrors;
}

}  // namespace

template <class T>
FourierPlan<T>::FourierPlan(const Extents& grid)
    : grid_(grid),
      layout_(layout_of(grid)),
      along_z_(layout_.z),
      along_y_(layout_.y),
      along_x_(layout_.x),
      position_of_x_(along_x_.positions()) {
  pair_rows();
  if (is_folded_line()) plan_line_twiddles();
}

// Taking rows in order of position keeps each group's reads within a strip close together.
template <class T>
void FourierPlan<T>::pair_rows() {
  const std::vector<Index> mirror_z = mirror_positions(along_z_);
  const std::vector<Index> mirror_y = mirror_positions(along_y_);
  Index lane = lanes;
  for (Index position = 0; position < layout_.rows(); ++position) {
    const Index mirror =
        mirror_z[position / layout_.y] * layout_.y + mirror_y[position % layout_.y];
    if (mirror < position) continue;
    if (lane == lanes) {
      RowGroup<T>& fresh = groups_.emplace_back();
      std::fill_n(fresh.position, lanes, layout_.rows());
      std::fill_n(fresh.mirror, lanes, layout_.rows());
      lane = 0;
    }
    RowGroup<T>& group = groups_.back();
    group.position[lane] = position;
    group.mirror[lane] = mirror;
    group.distinct[lane++] = mirror != position;
  }
}

// Between its two passes, a folded transform turns element (k, x) by k x / n of a circle.
template <class T>
void FourierPlan<T>::plan_line_twiddles() {
  line_twiddles_ = Buffer<Pack<T>>(groups() * layout_.x);
  for (Index group = 0; group < groups(); ++group) {
    for (Index lane = 0; lane < lanes; ++lane) {
      const Index position = groups_[group].position[lane];
      if (position == layout_.rows()) break;
      const Index k = along_y_.frequencies[position];
      const std::complex<double> step = root_of_unity(k, grid_.x);
      std::complex<double> twiddle;
      for (Index x = 0; x < layout_.x; ++x) {
        twiddle = x % 16 == 0 ? root_of_unity(k * x, grid_.x) : twiddle * step;
        line_twiddles_[group * layout_.x + x].re[lane] = static_cast<T>(twiddle.real());
        line_twiddles_[group * layout_.x + x].im[lane] = static_cast<T>(twiddle.imag());
      }
    }
  }
}

template <class T>
std::vector<RowSpan> FourierPlan<T>::row_spans(const Extents& window, const Extents& array,
                                               Index pitch) const {
  std::vector<RowSpan> spans(layout_.rows());
  if (is_folded_line()) {
    for (Index row = 0; row * layout_.x < window.x; ++row) {
      spans[row] = {row * layout_.x, std::min(layout_.x, window.x - row * layout_.x)};
    }
  } else {
    for (Index row = 0; row < window.rows(); ++row) {
      spans[grid_.row_from(window, row)] = {array.row_from(window, row) * pitch, window.x};
    }
  }
  return spans;
}

template <class T>
void FourierPlan<T>::white_noise(NormalStream stream, Index group, Pack<T>* line) const {
  stream.fill(reinterpret_cast<T*>(line), layout_.x * strip_width);
  const T root_half = std::sqrt(T{0.5});
  for (Index lane = 0; lane < lanes; ++lane) {
    const Index position = groups_[group].position[lane];
    if (groups_[group].distinct[lane] != 0 || position == layout_.rows()) continue;
    // This row holds both k and -k, which must be conjugates.
    const Index period = layout_.x - (is_folded_line() && position > 0 ? 1 : 0);
    for (Index k = 0; 2 * k <= period; ++k) {
      Pack<T>& mode = line[position_of_x_[k]];
      Pack<T>& mirror = line[position_of_x_[period - k == layout_.x ? 0 : period - k]];
      const T imaginary = (mode.im[lane] - mirror.im[lane]) * root_half;
      mode.re[lane] = mirror.re[lane] = (mode.re[lane] + mirror.re[lane]) * root_half;
      mode.im[lane] = imaginary;
      mirror.im[lane] = -imaginary;
    }
  }
}

template <class T>
ModeTable<T> FourierPlan<T>::empty_table(const ModeValues& modes) const {
  ModeTable<T> table;
  table.width = is_folded_line() ? layout_.x : modes.stored().x;
  table.values = Buffer<T>(groups() * table.width * lanes);
  table.columns.reserve(layout_.x);
  for (const Index k : along_x_.frequencies) {
    table.columns.push_back(
        static_cast<std::int32_t>(is_folded_line() ? k : modes.stored_index(k, grid_.x)));
  }
  return table;
}

template <class T>
Index FourierPlan<T>::gather_values(const ModeValues& modes, Index group, Index width,
                                    double* values) const {
  for (Index lane = 0; lane < lanes; ++lane) {
    const Index position = groups_[group].position[lane];
    if (position == layout_.rows()) return lane;
    const Index kz = along_z_.frequencies[position / layout_.y];
    const Index ky = along_y_.frequencies[position % layout_.y];
    if (is_folded_line()) {
      for (Index x = 0; x < width; ++x) {
        values[x * lanes + lane] = modes.values()[modes.stored_index(ky + layout_.y * x, grid_.x)];
      }
    } else {
      const auto row = modes.row(modes.stored_index(kz, grid_.z) * modes.stored().y +
                                 modes.stored_index(ky, grid_.y));
      for (Index x = 0; x < width; ++x) values[x * lanes + lane] = row[x];
    }
  }
  return lanes;
}

template <class T>
FourierWork<T>::FourierWork(const FourierPlan<T>& plan, const Extents& window, Team& team)
    : plan_(plan),
      team_(team),
      window_(window),
      strip_count_(ceil_div(std::min(window.x, plan.layout_.x), strip_width)) {
  if (team.gpu()) {
    gpu_ = GpuFourierKernels<T>::get(*team.gpu()).create(plan, strip_count_);
    return;
  }
  strips_ = Buffer<Pack<T>>(strip_count_ * plan.strip_pitch());
  const Index bluestein = std::max(
      {plan.along_z_.scratch_size(), plan.along_y_.scratch_size(), plan.along_x_.scratch_size()});
  for (int worker = 0; worker < team.size(); ++worker) {
    scratch_.push_back(
        {Buffer<Pack<T>>(round_up(plan.layout_.x, strip_width)), Buffer<Pack<T>>(bluestein)});
  }
}

template <class T>
double FourierWork<T>::bytes_of(const Extents& grid, const Extents& window) {
  const Index columns = round_up(grid.rows() > 1 ? window.x : grid.x, strip_width);
  return static_cast<double>(grid.rows()) * static_cast<double>(columns) * sizeof(T);
}

template <class T>
void FourierWork<T>::expose() {
  if (!gpu_) return;
  strips_ = Buffer<Pack<T>>(strip_count_ * plan_.strip_pitch(), team_.gpu());
  scratch_.push_back({Buffer<Pack<T>>(line_length(), team_.gpu()), {}});
}

template <class T>
void FourierWork<T>::fill_strip(Index index, const StreamKey& key, Index block) const {
  if (gpu_) return gpu_->fill_strips(key, block * strip_count_, strips_.data());
  NormalStream(key, block).fill(reinterpret_cast<T*>(strip(index)), strip_length() * strip_width);
}

template <class T>
void FourierWork<T>::white_noise(const StreamKey& key, Index group, Index blocks, Index block,
                                 Pack<T>* line) const {
  if (gpu_) return gpu_->white_noise(key, blocks, block, line);
  plan_.white_noise(NormalStream(key, group * blocks + block), group, line);
}

template <class T>
void FourierWork<T>::forward_strip(Index index, int worker) const {
  if (gpu_) return gpu_->load(reinterpret_cast<const T*>(strips_.data()), nullptr);
  const Extents& layout = plan_.layout_;
  Pack<T>* scratch = scratch_[worker].bluestein.data();
  for (Index z = 0; z < std::min(layout.z, window_.z); ++z) {
    kernels_.forward(plan_.along_y_, strip(index) + z * layout.y, 1, scratch);
  }
  for (Index y = 0; y < layout.y && layout.z > 1; ++y) {
    kernels_.forward(plan_.along_z_, strip(index) + y, layout.y, scratch);
  }
}

template <class T>
void FourierWork<T>::inverse_strip(Index index, int worker) const {
  if (gpu_) return gpu_->store(reinterpret_cast<T*>(strips_.data()), nullptr);
  const Extents& layout = plan_.layout_;
  Pack<T>* scratch = scratch_[worker].bluestein.data();
  for (Index y = 0; y < layout.y && layout.z > 1; ++y) {
    kernels_.inverse(plan_.along_z_, strip(index) + y, layout.y, scratch);
  }
  for (Index z = 0; z < std::min(layout.z, window_.z); ++z) {
    kernels_.inverse(plan_.along_y_, strip(index) + z * layout.y, 1, scratch);
  }
}

template <class T>
void FourierWork<T>::forward_line(Index group, int worker) const {
  if (gpu_) return gpu_->to_lines(line(0));
  const Index length = plan_.layout_.x;
  Pack<T>* line = scratch_[worker].line.data();
  kernels_.gather(strips_.data(), strip_count_, plan_.strip_pitch(), plan_.groups_[group], line);
  std::fill(line + std::min(length, strip_count_ * strip_width), line + length, Pack<T>{});
  if (plan_.line_twiddles_)
    kernels_.rotate(line, &plan_.line_twiddles_[group * length], length, false);
  kernels_.forward(plan_.along_x_, line, 1, scratch_[worker].bluestein.data());
}

template <class T>
void FourierWork<T>::inverse_line(Index group, int worker) const {
  if (gpu_) return gpu_->from_lines(line(0));
  const Index length = plan_.layout_.x;
  Pack<T>* line = scratch_[worker].line.data();
  kernels_.inverse(plan_.along_x_, line, 1, scratch_[worker].bluestein.data());
  if (plan_.line_twiddles_)
    kernels_.rotate(line, &plan_.line_twiddles_[group * length], length, true);
  std::fill(line + length, line + scratch_[worker].line.size(), Pack<T>{});
  kernels_.scatter(line, plan_.groups_[group], strips_.data(), strip_count_, plan_.strip_pitch());
}

template <class T>
double FourierWork<T>::update_modes(const ModeUpdate<T>& update, FourierWork* copy,
                                    const ModeTable<T>* blur) {
  if (gpu_) return gpu_->update_modes(update);
  const Index length = plan_.layout_.x;
  const Sums energy = team_.sum(plan_.groups(), [&](Index group, int worker) {
    const RowGroup<T>& rows = plan_.groups_[group];
    Pack<T>* line = scratch_[worker].line.data();
    double product = 0;
    if (update.gain) {
      forward_line(group, worker);
      product = kernels_.scale(line, update.gain->group(group), update.gain->columns, rows, line);
    } else {
      std::fill_n(line, length, Pack<T>{});
    }
    if (update.noise) {
      constexpr Index chunk = 32;
      Pack<T> normals[chunk];
      NormalStream stream(update.key, group);
      for (Index first = 0; first < length; first += chunk) {
        const Index count = std::min(chunk, length - first);
        stream.fill(reinterpret_cast<T*>(normals), count * strip_width);
        kernels_.add_noise(normals, update.noise->group(group),
                           std::span(update.noise->columns).subspan(first, count), line + first);
      }
    }
    if (copy) {
      std::copy_n(line, length, copy->scratch_[worker].line.data());
      copy->inverse_line(group, worker);
      kernels_.scale(line, blur->group(group), blur->columns, rows, line);
    }
    inverse_line(group, worker);
    return Sums{product, 0};
  });
  return energy[0] / 2;
}

template <class T>
const Buffer<RowSpan>& FourierWork<T>::spans_of(const Grid<T>& array) {
  for (const auto& [extents, spans] : known_spans_) {
    if (extents == array.extents()) return spans;
  }
  const Extents& size = array.extents();
  const Extents shared = {std::min(size.z, window_.z), std::min(size.y, window_.y),
                          std::min(size.x, window_.x)};
  const std::vector<RowSpan> spans = plan_.row_spans(shared, size, array.pitch());
  return known_spans_.emplace_back(size, Buffer<RowSpan>(spans, team_.gpu())).second;
}

template <class T>
void FourierWork<T>::store(const Grid<T>& out) {
  const std::span spans(spans_of(out).data(), plan_.layout_.rows());
  if (gpu_) return gpu_->store(out.row(0), spans.data());
  team_.for_each(strip_count_, [&](Index index, int worker) {
    inverse_strip(index, worker);
    kernels_.store_strip(strip(index), spans, index * strip_width, out.row(0));
  });
}

template <class T>
double FourierWork<T>::convolve(const Grid<T>& in, const ModeTable<T>& gain, const Grid<T>& out) {
  const std::span spans(spans_of(in).data(), plan_.layout_.rows());
  team_.for_each(strips(), [&](Index index, int worker) {
    if (gpu_) return gpu_->load(in.row(0), spans.data());
    kernels_.load_strip(in.row(0), spans, index * strip_width, strip(index));
    forward_strip(index, worker);
  });
  const double product = update_modes({.gain = &gain});
  store(out);
  return product;
}

template <class T>
void FourierWork<T>::synthesise(const ModeTable<T>& noise, const StreamKey& key,
                                const Grid<T>& out) {
  update_modes({.noise = &noise, .key = key});
  store(out);
}

template class FourierPlan<float>;
template class FourierPlan<double>;
template class FourierWork<float>;
template class FourierWork<double>;

}  // namespace skerry
