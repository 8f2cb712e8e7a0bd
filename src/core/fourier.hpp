#pragma once

#include <cmath>

#include "core/kernels/fft.hpp"
#include "core/kernels/gpu_fourier.hpp"
#include "core/modes.hpp"
#include "core/random.hpp"
#include "core/team.hpp"

namespace skerry {

constexpr Index strip_width = 2 * lanes;

/// A value for each mode, laid out and normalised for one FourierPlan.
template <class T>
struct ModeTable {
  Buffer<T> values;
  /// The entry for each position along a transformed line, and the entries in a line.
  std::vector<std::int32_t> columns;
  Index width = 0;

  explicit operator bool() const { return static_cast<bool>(values); }
  const T* group(Index index) const { return values.data() + index * width * lanes; }
  /// A FourierWork on a GPU needs its tables there, in another order. There is no way back.
  void move_to(Gpu* gpu) {
    if (gpu && values && !values.gpu()) values = GpuFourierKernels<T>::get(*gpu).arrange(*this);
  }
};

/// The transform of a real periodic grid, in two passes that each work in cache:
///  1. a strip of 32 columns, taken as 16 complex ones, is transformed down its rows;
///  2. a group of 16 row frequencies is transposed into a line and transformed along x.
/// Modes exist only within a line, so a convolution costs three trips through memory, and callers
/// can fuse their own work with a strip's or a line's. A 1-D grid is folded into rows.
template <class T>
class FourierPlan {
 public:
  explicit FourierPlan(const Extents& grid);

  const Extents& grid() const { return grid_; }
  /// The grid as it is transformed: itself, or folded if it is 1-D.
  const Extents& layout() const { return layout_; }
  Index groups() const { return std::ssize(groups_); }
  /// Packs from one strip to the next. The spare one serves idle lanes, and spreads cache sets.
  Index strip_pitch() const { return layout_.rows() + 1; }

  const RowGroup<T>& group(Index index) const { return groups_[index]; }
  /// The transforms along z, y and x of the layout.
  std::array<const FftPlan<T>*, 3> axes() const { return {&along_z_, &along_y_, &along_x_}; }
  /// What each line of a folded grid is multiplied by between the passes. Absent for others.
  const Buffer<Pack<T>>& line_twiddles() const { return line_twiddles_; }

  /// Calls visit(entry, kz, ky, kx) for each mode in a group's line, with its signed frequencies.
  /// `entry` counts lanes through all the lines, idle ones included. Entry 0 is the zero mode.
  template <class Visit>
  void for_modes(Index group, const Visit& visit) const {
    const auto with_sign = [](Index k, Index length) { return 2 * k > length ? k - length : k; };
    Index kz[lanes];
    Index ky[lanes];
    Index used = 0;
    for (; used < lanes && groups_[group].position[used] < layout_.rows(); ++used) {
      const Index position = groups_[group].position[used];
      kz[used] = with_sign(along_z_.frequencies[position / layout_.y], grid_.z);
      ky[used] = along_y_.frequencies[position % layout_.y];
    }
    const bool folded = is_folded_line();
    for (Index x = 0; x < layout_.x; ++x) {
      const Index kx = along_x_.frequencies[x];
      for (Index lane = 0; lane < used; ++lane) {
        visit((group * layout_.x + x) * lanes + lane, kz[lane],
              folded ? 0 : with_sign(ky[lane], grid_.y),
              with_sign(folded ? ky[lane] + layout_.y * kx : kx, grid_.x));
      }
    }
  }

  /// Fills a line with the modes of real white noise, each of variance 2.
  void white_noise(NormalStream stream, Index group, Pack<T>* line) const;

  /// Where each row of the layout lies in the `window` of an array.
  std::vector<RowSpan> row_spans(const Extents& window, const Extents& array, Index pitch) const;

  /// A table that multiplies each mode by gain(value).
  template <class Gain>
  ModeTable<T> gain_table(const ModeValues& modes, const Gain& gain) const {
    const double scale = 0.5 / static_cast<double>(grid_.size());
    return tabulate(modes, [&](double value, bool) { return gain(value) * scale; });
  }

  /// A table that adds noise of unitary variance(value) to each mode.
  template <class Variance>
  ModeTable<T> noise_table(const ModeValues& modes, const Variance& variance) const {
    // A row with k = -k keeps only its real part, and with it half the variance.
    const double scale = 1 / static_cast<double>(grid_.size());
    return tabulate(modes, [&](double value, bool distinct) {
      return std::sqrt(variance(value) * (distinct ? scale / 2 : scale));
    });
  }

  /// A table that multiplies modes which are already normalised.
  ModeTable<T> plain_table(const ModeValues& modes) const {
    return tabulate(modes, [](double value, bool) { return value; });
  }

 private:
  template <class>
  friend class FourierWork;

  template <class Function>
  ModeTable<T> tabulate(const ModeValues& modes, const Function& function) const {
    // Smaller entries could not matter, and would make slow subnormal numbers.
    constexpr double negligible = sizeof(T) == 4 ? 1e-30 : 1e-200;
    ModeTable<T> table = empty_table(modes);
    std::vector<double> values(table.width * lanes);
    for (Index group = 0; group < groups(); ++group) {
      const Index used = gather_values(modes, group, table.width, values.data());
      T* entries = table.values.data() + group * table.width * lanes;
      for (Index column = 0; column < table.width; ++column) {
        for (Index lane = 0; lane < used; ++lane) {
          const Index i = column * lanes + lane;
          const double entry = function(values[i], groups_[group].distinct[lane] != 0);
          entries[i] = static_cast<T>(std::abs(entry) < negligible ? 0 : entry);
        }
      }
    }
    return table;
  }

  bool is_folded_line() const { return layout_ != grid_; }
  void pair_rows();
  void plan_line_twiddles();
  ModeTable<T> empty_table(const ModeValues& modes) const;
  /// Returns the lanes that the group uses.
  Index gather_values(const ModeValues& modes, Index group, Index width, double* values) const;

  Extents grid_;
  Extents layout_;
  FftPlan<T> along_z_;
  FftPlan<T> along_y_;
  FftPlan<T> along_x_;
  std::vector<RowGroup<T>> groups_;
  std::vector<Index> position_of_x_;
  Buffer<Pack<T>> line_twiddles_;
};

/// What to do to each mode: mode = gain mode + noise normal. An absent gain discards the input.
template <class T>
struct ModeUpdate {
  const ModeTable<T>* gain = nullptr;
  const ModeTable<T>* noise = nullptr;
  StreamKey key = {};
};

/// The memory and threads for transforms with one plan. The grid is zero outside `window`,
/// and the strips that lie wholly outside it are neither stored nor transformed.
/// If the team is a GPU's, so are all arrays; then there is one strip and one line, which hold all
/// of the host's end to end.
template <class T>
class FourierWork {
 public:
  FourierWork(const FourierPlan<T>& plan, const Extents& window, Team& team);

  static double bytes_of(const Extents& grid, const Extents& window);

  /// out = gain * in, within the window; they may be one array. Returns the dot product of the two.
  double convolve(const Grid<T>& in, const ModeTable<T>& gain, const Grid<T>& out);
  /// Sets `out` to a Gaussian field with the table's spectrum.
  void synthesise(const ModeTable<T>& noise, const StreamKey& key, const Grid<T>& out);

  Index strips() const { return gpu_ ? 1 : strip_count_; }
  /// The packs in a strip, and in a line.
  Index strip_length() const { return gpu_ ? strips_.size() : plan_.layout().rows(); }
  Index line_length() const { return plan_.layout().x * (gpu_ ? plan_.groups() : 1); }
  Pack<T>* strip(Index index) const { return strips_.data() + index * plan_.strip_pitch(); }
  /// A GPU needs this call before any use of `strip` or `line`.
  void expose();
  /// Fills a strip with the variates of one stream. `block` counts strips as `strips` does.
  void fill_strip(Index index, const StreamKey& key, Index block) const;
  /// FourierPlan::white_noise, from the stream of `group * blocks + block`.
  void white_noise(const StreamKey& key, Index group, Index blocks, Index block,
                   Pack<T>* line) const;
  std::span<std::byte> bytes() const { return strips_.bytes(); }
  void forward_strip(Index index, int worker) const;
  void inverse_strip(Index index, int worker) const;
  /// A group's modes, between `forward_line`, which doubles them, and `inverse_line`.
  Pack<T>* line(int worker) const { return scratch_[worker].line.data(); }
  void forward_line(Index group, int worker) const;
  void inverse_line(Index group, int worker) const;
  /// Finishes the inverse transform, into as much of the grid as `out` covers.
  void store(const Grid<T>& out);
  /// The second pass and its inverse, on strips that have had the first. If `copy` is given it
  /// takes the result, and these strips take it times `blur`; a GPU has no such form.
  /// Returns what `convolve` does.
  double update_modes(const ModeUpdate<T>& update, FourierWork* copy = nullptr,
                      const ModeTable<T>* blur = nullptr);

 private:
  struct Scratch {
    Buffer<Pack<T>> line;
    Buffer<Pack<T>> bluestein;
  };

  const Buffer<RowSpan>& spans_of(const Grid<T>& array);

  const FourierPlan<T>& plan_;
  const FftKernels<T>& kernels_ = FftKernels<T>::get();
  Team& team_;
  Extents window_;
  Index strip_count_;
  Buffer<Pack<T>> strips_;
  std::vector<Scratch> scratch_;
  std::vector<std::pair<Extents, Buffer<RowSpan>>> known_spans_;
  std::unique_ptr<GpuFourier<T>> gpu_;
};

}  // namespace skerry
