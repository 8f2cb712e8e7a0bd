#pragma once

#include <array>
#include <complex>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "skerry/array.hpp"

/// Radio interferometry. With l east and m north, a sky I gives the visibility
/// V = sum I exp(+2 pi i (u l + v m + w (n - 1))), for uvw as files store them.
namespace skerry::radio {

constexpr double speed_of_light = 299792458.0;

enum class Correlation { rr, rl, lr, ll, xx, xy, yx, yy, i, q, u, v };
constexpr std::string_view correlation_names[] = {"RR", "RL", "LR", "LL", "XX", "XY",
                                                  "YX", "YY", "I",  "Q",  "U",  "V"};

/// Some of a window's rows, counted as `Chunk::first` counts them: from `begin` up to `end`.
struct RowRange {
  Index begin = 0;
  Index end = 0;
};

/// Channels that are stored together: a spectral window, or an IF.
struct Window {
  /// Its number in the file, from 0.
  Index id = 0;
  /// In Hz, in the file's order.
  std::vector<double> frequencies;
  std::vector<double> widths;
  /// In the file's order.
  std::vector<Correlation> correlations;
  /// The distinct times of its rows, ascending, and how many rows have each.
  std::vector<double> times = {};
  std::vector<Index> row_counts = {};
  /// For each time, a range that holds all its rows. It may be left empty.
  std::vector<RowRange> row_ranges = {};

  Index channels() const { return static_cast<Index>(frequencies.size()); }
  /// The values in one row.
  Index row_size() const { return channels() * static_cast<Index>(correlations.size()); }
  Index rows() const;
};

struct Antenna {
  std::string name;
  /// ITRF, in metres.
  std::array<double, 3> position = {};
  /// In metres, or 0 if it is not known.
  double diameter = 0;
  /// As a Measurement Set names it. Simulations turn no feeds, and so are equatorial.
  std::string mount = "EQUATORIAL";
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

  /// Sets `start` and `visibilities` from the windows.
  void count_rows();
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
  /// How many rows of its window come before it.
  Index first = 0;

  Index rows() const { return static_cast<Index>(uvw.size()); }
  void resize(Index rows, Index row_size);
  /// Gives a weight of 0 wherever a weight is negative, or it, its value or its uvw is not finite.
  void drop_invalid();
};

/// The rows in a chunk, for rows of that many values.
constexpr Index chunk_rows(Index row_size) { return 1 + (Index{1} << 18) / row_size; }

/// Visibilities that are read in chunks of a few megabytes, any number of times.
class VisibilitySource {
 public:
  virtual ~VisibilitySource() = default;
  virtual const Observation& observation() const = 0;
  virtual void rewind() = 0;
  /// Starts a pass that needs only these rows of each window, and may leave out the other chunks.
  virtual void rewind_to(std::span<const RowRange> /*rows*/) { rewind(); }
  /// Fills `chunk`, reusing its storage, or returns false at the end. Every pass gives the same
  /// chunks. It may be called from any thread, but by one at a time.
  virtual bool read(Chunk& chunk) = 0;
};

/// Takes the chunks of one pass over a source, in order.
class VisibilitySink {
 public:
  virtual ~VisibilitySink() = default;
  virtual void write(const Chunk& chunk) = 0;
  /// Without this call, what was written is not whole.
  virtual void finish() {}
};

/// Visibilities in memory.
struct VisibilityArrays {
  struct Rows {
    /// By row; by row and 2; and by row and 3.
    Array times, antennas, uvw;
    /// float32, by row, channel, correlation and the two parts of a complex number.
    Array values;
    /// float32, by row, channel and correlation.
    Array weights;
  };
  /// Its times and counts of rows need not be filled.
  Observation observation;
  /// One for each window.
  std::vector<Rows> windows;
};

/// Shares the arrays' elements. Throws InputError if their shapes disagree.
std::unique_ptr<VisibilitySource> array_source(const VisibilityArrays& arrays);
/// Makes room in `arrays` for the whole observation, and fills it.
std::unique_ptr<VisibilitySink> array_sink(const Observation& observation,
                                           VisibilityArrays& arrays);

}  // namespace skerry::radio
