#include "io/fits/file.hpp"

#include <fmt/format.h>

#include "skerry/error.hpp"

namespace skerry::io {

std::string status_text(int status) {
  char text[FLEN_STATUS];
  fits_get_errstatus(status, text);
  fits_clear_errmsg();
  return text;
}

void check_read(int status, const Path& path) {
  if (status == END_OF_FILE || status == READ_ERROR) {
    throw InputError(fmt::format("{} is cut off (truncated), or is not FITS", path.string()));
  }
  if (status != 0) {
    throw InputError(fmt::format("cannot read {} as FITS: {}", path.string(), status_text(status)));
  }
}

FitsFile open_fits(const Path& path) {
  // cfitsio would try other names for a missing file, and gives no reason when it cannot open one.
  const File readable(path, File::Mode::read);
  const std::lock_guard lock(fits_mutex);
  int status = 0;
  fitsfile* opened = nullptr;
  fits_open_diskfile(&opened, std::filesystem::absolute(path).c_str(), READONLY, &status);
  FitsFile file(opened);
  check_read(status, path);
  return file;
}

int close_written(FitsFile file, int status) {
  const std::lock_guard lock(fits_mutex);
  char name[FLEN_FILENAME] = "";
  LONGLONG end = 0;
  fits_file_name(file.get(), name, &status);
  fits_set_hdustruc(file.get(), &status);
  fits_get_hduaddrll(file.get(), nullptr, nullptr, &end, &status);
  if (fits_close_file(file.release(), &status) != 0) return status;
  // cfitsio does not report a failure of its last write.
  return static_cast<LONGLONG>(std::filesystem::file_size(name)) < end ? WRITE_ERROR : 0;
}

extern "C" const Fits skerry_fits = {read_fits,     fits_writer, open_fits_catalogue,
                                     read_sky_cube, open_uvfits, create_uvfits};

}  // namespace skerry::io
