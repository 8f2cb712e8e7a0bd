#pragma once

#include <deque>

#include "radio/imaging/gridding_plan.hpp"

namespace skerry::radio {

/// The visibilities of one sub-band that are in memory.
template <class T>
struct Block {
  std::vector<Segment> segments;
  Buffer<std::complex<T>> values;
  /// 0 where the value is unusable.
  Buffer<T> weights;
  /// Where each segment's values start, and then their number.
  std::vector<Index> starts = {0};

  Index size() const { return starts.back(); }
};

/// Reads a source as one Stokes parameter, by sub-band, as much at a time as memory allows.
template <class T>
class StokesBlocks {
 public:
  /// Holds about `capacity` visibilities, of this rank's rows.
  /// Throws InputError if no window can give that parameter.
  StokesBlocks(VisibilitySource& source, Correlation stokes, Index bands, Index capacity,
               const Execution& execution);

  /// Whether one reading holds all of them.
  bool whole() const { return whole_; }
  void rewind();
  /// Replaces the blocks' contents, or returns false at the end.
  bool read();
  std::vector<Block<T>>& blocks() { return blocks_; }
  /// The lowest and highest frequencies of a sub-band, channel widths included.
  std::array<double, 2> edges(Index band) const { return edges_[band]; }
  /// Makes the next two calls speak for all ranks.
  void share_findings();
  bool has_values() const { return seen_weight_; }
  /// Why the rows that were read gave no visibility.
  std::string why_empty() const;

 private:
  /// value = first_factor V[first] + second_factor V[second]
  struct Recipe {
    Index first;
    Index second;
    std::complex<T> first_factor;
    std::complex<T> second_factor;
  };
  struct Part {
    std::vector<Index> channels;
    std::vector<double> frequencies;
  };
  struct WindowPlan {
    std::optional<Recipe> recipe;
    /// One for each sub-band.
    std::vector<Part> parts;
  };

  static std::optional<Recipe> recipe_for(const Window& window, Correlation stokes);
  void divide_channels(Index bands);
  /// Those of the chunk's rows that are this rank's.
  Range own_part() const;
  bool has_room();
  void append();

  VisibilitySource& source_;
  Correlation stokes_;
  const Execution& execution_;
  std::vector<WindowPlan> windows_;
  std::vector<RowRange> own_rows_;
  std::vector<std::array<double, 2>> edges_;
  std::vector<Block<T>> blocks_;
  std::deque<std::vector<Uvw>> rows_;
  Chunk chunk_;
  bool pending_ = false;
  bool whole_ = false;
  Index rows_read_ = 0;
  bool seen_baseline_ = false;
  bool seen_weight_ = false;
};

}  // namespace skerry::radio
