#include "io/image.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "io/fits.hpp"
#include "io/formats.hpp"
#include "skerry/error.hpp"

namespace skerry::io {

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::string extension_of(const Path& path) { return lower_case(path.extension()); }

ImageFormat format_of(const Path& path) {
  const std::string extension = extension_of(extension_of(path) == ".gz" ? path.stem() : path);
  for (const char* fits : {".fits", ".fit", ".fts", ".fz"}) {
    if (extension == fits) return ImageFormat::fits;
  }
  return extension == ".npy" ? ImageFormat::npy : ImageFormat::text;
}

Image read_image(const Path& path) {
  const ImageFormat format = format_of(path);
  if (format == ImageFormat::fits) return fits().read_image(path);
  if (format == ImageFormat::npy) return {read_npy(path)};
  const Array table = read_text(path, TextKind::image).values;
  const bool is_line = table.shape()[0] == 1 || table.shape()[1] == 1;
  return {is_line ? table.reshaped({table.size()}) : table};
}

std::unique_ptr<ImageWriter> ImageWriter::create(const Path& path, const Shape& shape, DType dtype,
                                                 const ImageHeader& header) {
  const ImageFormat format = format_of(path);
  if (format == ImageFormat::fits) return fits().create_image(path, shape, dtype, header);
  if (format == ImageFormat::npy) return npy_writer(path, shape, dtype, header);
  return text_writer(path, shape, header);
}

void write_image(const Path& path, const Array& values, const ImageHeader& header) {
  const auto writer = ImageWriter::create(path, values.shape(), values.dtype(), header);
  writer->append(values);
  writer->finish();
}

void check_writable(const Path& path, const Shape& shape) {
  constexpr std::array known = {".fits", ".fit", ".fts", ".npy", ".txt", ".dat", ".csv", ".tsv"};
  if (std::ranges::find(known, extension_of(path)) == known.end()) {
    throw InputError(
        fmt::format("the output {} must end in one of {}", path.string(), fmt::join(known, ", ")));
  }
  if (format_of(path) == ImageFormat::text &&
      std::ssize(shape) - std::ranges::count(shape, 1) > 2) {
    throw InputError("a text file cannot hold three axes; end the output in .npy or .fits");
  }
}

}  // namespace skerry::io
