#pragma once

#include "field/observations.hpp"
#include "solve/moments.hpp"

namespace skerry::field {

/// The running moments of each pixel of a Grid.
class ImageMoments {
 public:
  explicit ImageMoments(const Extents& image)
      : image_(image), pitch_(round_up(image.x, lanes)), moments_(image.rows() * pitch_) {}

  template <class T>
  void add(const Grid<T>& sample, Range rows, Index ordinal) const {
    for (Index row = rows.begin; row < rows.end; ++row) {
      moments_.add(sample.row(row), row * pitch_, image_.x, ordinal);
    }
  }

  const Extents& image() const { return image_; }
  double mean(Index row, Index x) const { return moments_.mean(row * pitch_ + x); }
  double squares(Index row, Index x) const { return moments_.squares(row * pitch_ + x); }
  std::span<std::byte> bytes() const { return moments_.bytes(); }
  /// The quantities from one row to the next.
  Index pitch() const { return pitch_; }
  void pool(Index count, const ImageMoments& other, Index more) const {
    moments_.pool(count, other.moments_, more);
  }

 private:
  Extents image_;
  Index pitch_;
  Moments moments_;
};

/// Writes a posterior's pixels from flat index `first` on, and overwrites the spans.
void write_pixels(const Posterior& posterior, const OutputUnits& units, Index first,
                  std::span<double> means, std::span<double> squares);

/// Writes a posterior's maps from groups of samples, which have `counts` members.
void write_maps(const Posterior& posterior, const OutputUnits& units,
                std::span<const ImageMoments> groups, std::span<const Index> counts, Team& team);

}  // namespace skerry::field
