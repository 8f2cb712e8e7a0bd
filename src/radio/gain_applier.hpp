#pragma once

#include "radio/chunk_stream.hpp"
#include "radio/jones.hpp"
#include "skerry/gains.hpp"

namespace skerry::radio {

/// Interpolates gains onto an observation's rows, and applies them. Each thread needs its own copy.
class GainApplier {
 public:
  /// Throws InputError if the gains are not for these antennas, feeds, frequencies or directions.
  GainApplier(const Gains& gains, const Observation& observation, const Model& model = {},
              Interpolation interpolation = Interpolation::automatic);

  /// Turns each of the piece's models X into G_p X G_qᴴ.
  void corrupt(Piece& piece);
  /// Divides out the gains of one direction.
  void correct(Chunk& chunk, Index direction);

 private:
  /// Where a time or frequency lies among those of the gains.
  struct Place {
    double value;
    /// The first that is not before it.
    Index next;
    /// The one whose span holds it, or -1.
    Index own;
  };
  /// The frequencies of the gains that serve a window, and where its channels lie among them.
  struct Band {
    std::vector<Index> columns;
    std::vector<double> frequencies;
    std::vector<Place> channels;
  };
  /// What multiplies a row from the left and from the right, for one antenna and direction.
  struct Factors {
    Index window = -1;
    double time = 0;
    Values left, right;
  };

  void match_antennas();
  void check_feeds(const Window& window) const;
  Band band_of(const Window& window) const;
  Place place_among(double value, std::span<const double> axis,
                    std::span<const Gains::Span> spans) const;
  template <class Get>
  Complex interpolate(const Place& place, std::span<const double> axis, const Get& get) const;
  const Factors& factors(const Chunk& chunk, Index row, int end, Index direction, bool inverted);
  void multiply(const Chunk& chunk, Index direction, Complex* values, float* weights);

  const Gains* gains_;
  const Observation* observation_;
  Interpolation interpolation_;
  bool is_full_;
  /// The gains' antenna for each of the observation's, or -1; and their direction for the model's.
  std::vector<Index> antennas_, directions_;
  std::vector<Band> bands_;
  /// By antenna, direction, and whether they are inverted.
  std::vector<Factors> cache_;
  Values by_column_;
  std::vector<Jones> by_channel_;
};

}  // namespace skerry::radio
