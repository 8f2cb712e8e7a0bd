#pragma once

#include <fitsio.h>

#include <memory>
#include <mutex>

#include "io/file.hpp"

// What the FITS image and table code share.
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

/// Takes the name literally.
FitsFile open_fits(const Path& path);
/// Throws InputError unless the status is 0.
void check_read(int status, const Path& path);

}  // namespace skerry::io
