#pragma once

#include "core/fourier.hpp"
#include "field/kernels/modal.hpp"
#include "field/observations.hpp"
#include "skerry/bands.hpp"

namespace skerry::field {

/// Several images of one or more maps, checked. Each map has one channel, or two of shear.
struct Channels {
  Channels(const std::vector<Channel>& channels, const Model& model, const SignalPower& signal,
           bool is_shear, Team& team);

  Index per_map() const { return shear ? 2 : 1; }
  Index maps() const { return std::ssize(surveys) / per_map(); }

  const SignalPower& power;
  bool shear;
  std::vector<Survey> surveys;
};

/// Data whose response mixes modes into several channels, for solving in Fourier space on a
/// periodic grid. Each map's unit is the root of its least noise variance.
/// A table has an entry for each lane of each position of each of the plan's lines.
template <class T>
struct ModalSystem {
  struct Image {
    Buffer<Pack<T>> weights;
    Buffer<Pack<T>> data;
    /// From its map's modes. Absent where that is 1.
    Buffer<T> response;
  };
  struct Map {
    OutputUnits units;
    /// Over the whole grid.
    double mean_weight;
    double mean_squared_weight;
  };

  ModalSystem(Channels& channels, const Extents& grid, DType results, Team& team);
  /// The same maps on another grid, with no images yet.
  ModalSystem(const ModalSystem& like, const Extents& grid)
      : window(grid), plan(grid), per_map(like.per_map), maps(like.maps) {}

  void move_to(Gpu* gpu);

  Index line_length() const { return plan.layout().x; }
  Index entries() const { return plan.groups() * line_length() * lanes; }
  /// The sum of a map's squared responses.
  double gain(Index entry) const;
  /// Calls visit(entry, frequencies), for signed frequencies along z, y and x.
  template <class Visit>
  void for_modes(Team& team, const Visit& visit) const {
    team.for_each(plan.groups(), [&](Index group, int) { plan.for_modes(group, visit); });
  }

  Extents window;
  FourierPlan<T> plan;
  Index per_map;
  std::vector<Image> images;
  std::vector<Map> maps;
};

/// A vector of unitary modes for each map.
template <class T>
using Modes = std::vector<Buffer<Pack<T>>>;

/// The transforms between a system's modes and its channels' pixels.
template <class T>
class ModalWork {
 public:
  /// Padding is transformed only if `whole_grid` is set.
  ModalWork(const ModalSystem<T>& system, bool whole_grid, Team& team);

  /// The lines and their packs, and a strip's packs: see FourierWork for those of a GPU.
  Index groups() const { return system_.plan.groups() * system_.line_length() / length_; }
  Index line_length() const { return length_; }
  Index strip_length() const { return works_[0].strip_length(); }
  const RowGroup<T>* rows_of(Index group) const { return &row_groups_[group]; }

  Modes<T> blank_modes() const;
  /// White noise for one map's line, in its spare room.
  const Pack<T>* white_noise(const StreamKey& key, Index map, Index group, int worker) const;
  /// Fills the strip of that number in `through_pixels` with variates.
  void fill_strip(const StreamKey& key, Index number) const {
    works_[number / works_[0].strips()].fill_strip(number % works_[0].strips(), key, number);
  }
  Pack<T>* line(const Modes<T>& modes, Index map, Index group) const {
    return &modes[map][group * length_];
  }
  /// Room for one line, for each map.
  Pack<T>* spare(Index map, int worker) const { return spare_[worker].data() + map * length_; }
  const T* entries(const Buffer<T>& table, Index group) const {
    return table ? &table[group * length_ * lanes] : nullptr;
  }

  /// Sends a line of a map through each of its channels' responses, to their strips.
  void scatter(const Pack<T>* modes, Index map, Index group, int worker);
  /// The transpose: sums the responses to the channels' strips into a line.
  void gather(Pack<T>* modes, Index map, Index group, int worker);

  /// Calls visit(image, pixels, offset of the strip, a number unique to it) and sums the results.
  /// The pixels are those of the last `scatter` if `scattered` is set; `gather` sees them after.
  template <class Visit>
  double through_pixels(bool scattered, const Visit& visit) {
    const Index strips = works_[0].strips();
    return team_.sum(std::ssize(works_) * strips, [&](Index task, int worker) {
      const FourierWork<T>& work = works_[task / strips];
      const Index strip = task % strips;
      if (scattered) work.inverse_strip(strip, worker);
      const double sum = visit(system_.images[task / strips], work.strip(strip),
                               strip * system_.plan.strip_pitch(), task);
      work.forward_strip(strip, worker);
      return Sums{sum};
    })[0];
  }

  /// Sets `image` to the field whose lines come from line_of(group, worker).
  void synthesise(const std::function<const Pack<T>*(Index, int)>& line_of, const Grid<T>& image);

 private:
  const ModalSystem<T>& system_;
  const ModalKernels<T>& kernels_;
  Team& team_;
  Index length_ = 0;
  double root_size_;
  std::vector<FourierWork<T>> works_;
  std::vector<Buffer<Pack<T>>> spare_;
  Buffer<RowGroup<T>> row_groups_;
};

}  // namespace skerry::field
