#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "io/file.hpp"

namespace skerry::io {

enum class ImageFormat { fits, npy, text };

/// By the extension: .fits, .fit, .fts and .fz are FITS, gzipped or not; .npy is NumPy, and the
/// rest is text.
ImageFormat format_of(const Path& path);

struct ImageHeader {
  /// The FITS cards that still hold for a result on the same grid, the WCS among them.
  std::vector<std::string> cards;
  /// FITS's BUNIT.
  std::string unit;
  /// The sides of a pixel in radians, if there is a celestial WCS.
  std::optional<std::array<double, 2>> pixel_sides;
  /// Written, never read: one line of ASCII that says how the image was made.
  std::string provenance;
};

struct Image {
  Array values;
  ImageHeader header = {};
};

/// Integers of up to 16 bits become float32, and wider ones float64.
Image read_image(const Path& path);

/// Writes an image in pieces, so that it need not fit in memory.
class ImageWriter {
 public:
  /// The format follows the extension.
  static std::unique_ptr<ImageWriter> create(const Path& path, const Shape& shape, DType dtype,
                                             const ImageHeader& header);
  virtual ~ImageWriter() = default;
  /// The next whole rows.
  virtual void append(const Array& values) = 0;
  virtual void finish() {}
};

void write_image(const Path& path, const Array& values, const ImageHeader& header);

/// Throws InputError if an image of that shape cannot be written under that name.
void check_writable(const Path& path, const Shape& shape);

}  // namespace skerry::io
