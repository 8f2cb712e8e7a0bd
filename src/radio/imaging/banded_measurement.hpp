#pragma once

#include "radio/imaging/measurement.hpp"

namespace skerry::radio {

/// The order of work that suits a CPU's caches. The uv grid never exists whole:
///  1. a band of 16 rows is spread and transformed along u, and the image's columns are kept;
///  2. a strip of 16 columns gathers the bands, is transformed along v, and meets the w screen.
/// Planes at w and -w each hold half the rows, and share the second transform.
template <class T>
class BandedMeasurement final : public Measurement<T> {
 public:
  BandedMeasurement(std::span<const Segment> segments, GriddingPlan<T> plan, const ImageGrid& image,
                    GriddingSpace<T>& space, Team& team);

  void add_image(const std::complex<T>* values, const T* weights, T* image,
                 const Execution& execution) override;
  void add_visibilities(const T* image, std::complex<T>* values,
                        const Execution& execution) override;

 private:
  /// Consecutive planes of one piece.
  struct Stack {
    const BandPiece* piece;
    Range planes;
    /// For each plane, its place among the round's squares.
    std::vector<Index> slots = {};
  };
  /// One plane of one piece, between the two passes.
  struct Slot {
    Index pair;
    bool mirrored;
    Index row;
  };
  /// As many pairs of planes as are held at once. Its slots are sorted by pair.
  struct Round {
    std::vector<Stack> stacks;
    std::vector<Slot> slots;

    Index pitch() const { return std::ssize(slots) * lanes; }
  };

  Round plan_round(Range pairs) const;
  Index line_pitch() const;
  void reserve();
  template <class Visit>
  void for_sweeps(const Stack& stack, Pack<T>* lines, const Visit& visit) const;
  /// Calls visit(screen, first column, line) for each strip.
  template <class Visit>
  void for_strips(const Visit& visit);
  /// Calls visit(place of the plane, range of slots) for each pair of planes.
  template <class Visit>
  void for_pairs(const Round& round, const Visit& visit) const;

  const GriddingKernels<T>& kernels_ = GriddingKernels<T>::get();
  GriddingSpace<T>& space_;
  Team& team_;
  ImageGrid image_;
  GriddingPlan<T> plan_;
  FftPlan<T> along_u_;
  FftPlan<T> along_v_;
  /// Where each column and row of the image lies in a transformed line.
  std::vector<Index> column_positions_;
  std::vector<Index> row_positions_;
  std::vector<Round> rounds_;
};

}  // namespace skerry::radio
