#pragma once

#include <array>
#include <complex>
#include <string>
#include <vector>

#include "skerry/array.hpp"

/// Radio interferometry. With l east and m north, a sky I gives the visibility
/// V = sum I exp(+2 pi i (u l + v m + w (n - 1))), for uvw as files store them.
namespace skerry::radio {

constexpr double speed_of_light = 299792458.0;

enum class Correlation { rr, rl, lr, ll, xx, xy, yx, yy, i, q, u, v };

/// Channels that are stored together: a spectral window, or an IF.
struct Window {
  /// Its number in the file, from 0.
  Index id = 0;
  /// In Hz, in the file's order.
  std::vector<double> frequencies;
  std::vector<double> widths;
  /// In the file's order.
  std::vector<Correlation> correlations;
};

struct Antenna {
  std::string name;
  /// ITRF, in metres.
  std::array<double, 3> position = {};
};

/// A place on the sky, in radians.
struct Direction {
  double ra = 0;
  double dec = 0;
};

/// What holds for all the selected rows of one field.
struct Observation {
  Direction phase_centre;
  /// As FITS names it: FK5 (J2000), FK4 (B1950) or ICRS.
  std::string frame = "FK5";
  std::string telescope;
  std::string object;
  /// The first time, in seconds from Modified Julian Date 0.
  double start = 0;
  std::vector<Antenna> antennas;
  /// Those that have selected rows, with their selected channels.
  std::vector<Window> windows;
  /// Selected rows times their channels, flagged or not.
  Index visibilities = 0;
};

/// Rows of one window.
struct Chunk {
  /// An index into `Observation::windows`.
  Index window = 0;
  std::vector<double> times;
  /// Indices into `Observation::antennas`. They are equal for an autocorrelation.
  std::vector<std::array<std::int32_t, 2>> antennas;
  /// In metres.
  std::vector<std::array<double, 3>> uvw;
  /// By row, channel and correlation. A value of weight 0 may be anything, NaN too.
  std::vector<std::complex<float>> values;
  /// One for each value: finite, and 0 wherever it is flagged or not finite.
  std::vector<float> weights;

  Index rows() const { return static_cast<Index>(uvw.size()); }
};

/// Visibilities that are read in chunks of a few megabytes, any number of times.
class VisibilitySource {
 public:
  virtual ~VisibilitySource() = default;
  virtual const Observation& observation() const = 0;
  virtual void rewind() = 0;
  /// Fills `chunk`, reusing its storage, or returns false at the end. Every pass gives the same
  /// chunks. It may be called from any thread, but by one at a time.
  virtual bool read(Chunk& chunk) = 0;
};

}  // namespace skerry::radio
