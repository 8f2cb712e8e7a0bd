#pragma once

#include <fitsio.h>

#include <memory>
#include <mutex>

#include "io/fits.hpp"

// What the files of the FITS module share.
namespace skerry::io {

/// Neither cfitsio nor wcslib promises that different threads may use it at once.
inline std::recursive_mutex fits_mutex;

struct CloseFits {
  void operator()(fitsfile* file) const {
    const std::lock_guard lock(fits_mutex);
    int status = 0;
    fits_close_file(file, &status);
  }
};
using FitsFile = std::unique_ptr<fitsfile, CloseFits>;

std::string status_text(int status);
/// Takes the name literally.
FitsFile open_fits(const Path& path);
/// Closes a new file that stands at its last HDU, and returns cfitsio's status.
int close_written(FitsFile file, int status = 0);
/// Throws InputError unless the status is 0.
void check_read(int status, const Path& path);

// The members of Fits.
Image read_fits(const Path& path);
std::unique_ptr<ImageWriter> fits_writer(const Path& path, const Shape& shape, DType dtype,
                                         const ImageHeader& header);
std::unique_ptr<CatalogueFile> open_fits_catalogue(const Path& path);
SkyFile read_sky_cube(const Image& image, const Path& path);
std::unique_ptr<VisibilityFile> open_uvfits(const Path& path, const VisibilitySelection& selection);
std::unique_ptr<radio::VisibilitySink> create_uvfits(const Path& path,
                                                     const radio::Observation& observation,
                                                     const std::string& provenance, bool overwrite);

}  // namespace skerry::io
