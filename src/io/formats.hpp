#pragma once

#include "io/image.hpp"

// One reader and one writer for each ImageFormat but FITS.
namespace skerry::io {

Array read_npy(const Path& path);

/// Empty rows and columns at the edge mean nothing in a table, but could be pixels in an image.
enum class TextKind { table, image };
struct TextTable {
  /// Rows by columns. An empty cell is NaN.
  Array values;
  /// The cells of the last line above them.
  std::vector<std::string> names;
};
TextTable read_text(const Path& path, TextKind kind);

std::unique_ptr<ImageWriter> npy_writer(const Path& path, const Shape& shape, DType dtype,
                                        const ImageHeader& header);
std::unique_ptr<ImageWriter> text_writer(const Path& path, const Shape& shape,
                                         const ImageHeader& header);

/// A UTF-8 file without byte-order marks, and with plain spaces, minus signs and line ends.
std::string read_plain_text(const Path& path);

/// The whole of `text` as a number, or nothing.
std::optional<double> parse_number(std::string_view text);

/// Changes ASCII letters only.
std::string lower_case(std::string text);

/// The extension in lower case, with its dot.
std::string extension_of(const Path& path);

}  // namespace skerry::io
