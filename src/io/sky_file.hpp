#pragma once

#include "io/file.hpp"
#include "skerry/sky.hpp"

namespace skerry::io {

struct SkyFile {
  /// In the file's order. One with no name holds whatever belongs to no patch.
  std::vector<std::pair<std::string, radio::Sky>> patches;
  /// Whether its positions are FK4 (B1950), if it has any.
  std::optional<bool> is_fk4 = {};
  /// In Hz, if it is an image with one frequency.
  double frequency = 0;
};

/// A FITS or NumPy image, or else a source list. An image with no celestial WCS needs a `cell` in
/// radians, and lies at the phase centre.
SkyFile read_sky(const Path& path, std::optional<double> cell);
SkyFile read_source_list(const Path& path);

/// Blank pixels hold no flux. Throws InputError if there is no `cell`.
radio::SkyImage plain_sky_image(const Array& values, std::optional<double> cell,
                                const std::string& name);

enum class Coordinate { ra, dec };
/// In radians, from such as 08:28:05.1, 8h28m05.1s, -39.35.08.5, -39d35m08.5s, 127.02deg or 2.2rad.
std::optional<double> parse_coordinate(std::string text, Coordinate kind);

/// Rows of ITRF X, Y and Z in metres, then optionally a diameter and a name.
std::vector<radio::Antenna> read_layout(const Path& path);

}  // namespace skerry::io
