#pragma once

#include "io/catalogue.hpp"
#include "io/image.hpp"
#include "io/sky_file.hpp"
#include "io/visibility_file.hpp"

namespace skerry::io {

/// The code in io/fits. It is a module because cfitsio brings libcurl and its TLS libraries.
struct Fits {
  Image (*read_image)(const Path& path);
  std::unique_ptr<ImageWriter> (*create_image)(const Path& path, const Shape& shape, DType dtype,
                                               const ImageHeader& header);
  std::unique_ptr<CatalogueFile> (*open_catalogue)(const Path& path);
  /// The image has a celestial WCS.
  SkyFile (*read_sky_cube)(const Image& image, const Path& path);
  std::unique_ptr<VisibilityFile> (*open_uvfits)(const Path& path,
                                                 const VisibilitySelection& selection);
  std::unique_ptr<radio::VisibilitySink> (*create_uvfits)(const Path& path,
                                                          const radio::Observation& observation,
                                                          const std::string& provenance,
                                                          bool overwrite);
};

const Fits& fits();

}  // namespace skerry::io
