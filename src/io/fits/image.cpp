#include <fitsio.h>
#include <fmt/format.h>
#include <wcs.h>
#include <wcsfix.h>
#include <wcshdr.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numbers>

#include "io/fits/file.hpp"
#include "skerry/error.hpp"
#include "skerry/execution.hpp"

namespace skerry::io {
namespace {

constexpr std::size_t card_length = 80;

/// Moves to the first image that has pixels, and returns its shape.
Shape find_image(fitsfile* file, const Path& path) {
  for (int status = 0;; fits_movrel_hdu(file, 1, nullptr, &status)) {
    if (status == END_OF_FILE) throw InputError(fmt::format("{} holds no image", path.string()));
    int type = 0;
    int axes = 0;
    if (fits_get_hdu_type(file, &type, &status) == 0 && type == IMAGE_HDU) {
      fits_get_img_dim(file, &axes, &status);
    }
    std::vector<LONGLONG> lengths(axes);
    if (axes > 0) fits_get_img_sizell(file, axes, lengths.data(), &status);
    check_read(status, path);
    Shape shape(lengths.rbegin(), lengths.rend());
    if (axes > 0 && element_count(shape) > 0) return shape;
  }
}

std::optional<std::array<double, 2>> pixel_sides(char* cards, int count) {
  int rejected = 0;
  int systems = 0;
  wcsprm* wcs = nullptr;
  std::optional<std::array<double, 2>> sides;
  if (wcspih(cards, count, WCSHDR_all, 0, &rejected, &systems, &wcs) == 0 && systems > 0) {
    unitfix(0, wcs);
    cdfix(wcs);
    celfix(wcs);
    if (wcsset(wcs) == 0 && wcs->lng >= 0 && wcs->lat >= 0) {
      const auto step = [&](int world, int pixel) {
        return wcs->cdelt[world] * wcs->pc[world * wcs->naxis + pixel] * std::numbers::pi / 180;
      };
      sides = {std::hypot(step(wcs->lng, wcs->lng), step(wcs->lat, wcs->lng)),
               std::hypot(step(wcs->lng, wcs->lat), step(wcs->lat, wcs->lat))};
    }
  }
  wcsvfree(&systems, &wcs);
  return sides;
}

ImageHeader read_header(fitsfile* file, const Path& path) {
  int status = 0;
  int count = 0;
  char* text = nullptr;
  fits_convert_hdr2str(file, 1, nullptr, 0, &text, &count, &status);
  const std::unique_ptr<char, decltype(&std::free)> owner(text, &std::free);
  check_read(status, path);
  ImageHeader header;
  bool kept = false;
  for (int index = 0; index < count; ++index) {
    std::string card(text + index * card_length, card_length);
    const int kind = fits_get_keyclass(card.data());
    if (kind != TYP_CONT_KEY) {
      kept = (kind == TYP_WCS_KEY || kind == TYP_REFSYS_KEY || kind == TYP_USER_KEY) &&
             !card.starts_with("END ") && !card.starts_with("INHERIT ");
    }
    if (kept) header.cards.push_back(card);
  }
  header.pixel_sides = pixel_sides(text, count);
  char unit[FLEN_VALUE];
  if (fits_read_key_str(file, "BUNIT", unit, nullptr, &status) == 0) header.unit = unit;
  return header;
}

int datatype_of(DType dtype) { return dtype == DType::float32 ? TFLOAT : TDOUBLE; }

class FitsWriter final : public ImageWriter {
 public:
  FitsWriter(Path path, const Shape& shape, DType dtype, const ImageHeader& header)
      : path_(std::move(path)) {
    const std::lock_guard lock(fits_mutex);
    std::filesystem::remove(path_);
    int status = 0;
    fitsfile* file = nullptr;
    fits_create_diskfile(&file, std::filesystem::absolute(path_).c_str(), &status);
    file_.reset(file);
    check(status);
    std::vector<LONGLONG> lengths(shape.rbegin(), shape.rend());
    fits_create_imgll(file, dtype == DType::float32 ? FLOAT_IMG : DOUBLE_IMG,
                      static_cast<int>(lengths.size()), lengths.data(), &status);
    if (!header.unit.empty()) fits_write_key_str(file, "BUNIT", header.unit.c_str(), "", &status);
    for (const std::string& card : header.cards) {
      // A card that breaks the standard is left out; it should not cost the user the result.
      int card_status = 0;
      fits_write_record(file, card.c_str(), &card_status);
    }
    fits_update_key_str(file, "CREATOR", ("skerry " + version()).c_str(), "", &status);
    fits_write_history(file, header.provenance.c_str(), &status);
    check(status);
  }

  void append(const Array& values) override {
    const std::lock_guard lock(fits_mutex);
    int status = 0;
    // cfitsio swaps bytes in place while it writes, so give it a copy.
    constexpr Index chunk = 1 << 16;
    const Index item = size_of(values.dtype());
    for (Index first = 0; first < values.size() && status == 0; first += chunk) {
      const Index count = std::min(chunk, values.size() - first);
      const auto part = values.bytes().subspan(first * item, count * item);
      std::vector<std::byte> copy(part.begin(), part.end());
      fits_write_img(file_.get(), datatype_of(values.dtype()), written_ + 1, count, copy.data(),
                     &status);
      written_ += count;
    }
    check(status);
  }

  void finish() override { check(close_written(std::move(file_))); }

 private:
  void check(int status) const {
    if (status != 0)
      throw Error(fmt::format("cannot write {}: {}", path_.string(), status_text(status)));
  }

  Path path_;
  FitsFile file_;
  Index written_ = 0;
};

}  // namespace

Image read_fits(const Path& path) {
  const std::lock_guard lock(fits_mutex);
  const FitsFile file = open_fits(path);
  int status = 0;
  const Shape shape = find_image(file.get(), path);
  int type = 0;
  double probe = 0;
  int any_blank = 0;
  fits_get_img_equivtype(file.get(), &type, &status);
  // Reading the last pixel first refuses a cut-off file before any memory is taken.
  fits_read_img(file.get(), TDOUBLE, element_count(shape), 1, nullptr, &probe, &any_blank, &status);
  check_read(status, path);

  const bool narrow = type == FLOAT_IMG || (type > 0 && type <= USHORT_IMG);
  Image image = {Array(shape, narrow ? DType::float32 : DType::float64),
                 read_header(file.get(), path)};
  int stored = 0;
  fits_get_img_type(file.get(), &stored, &status);
  // Plain floats hold their own NaN, and cfitsio's search for blanks would zero tiny values.
  float narrow_blank = NAN;
  double wide_blank = NAN;
  void* blank = narrow ? static_cast<void*>(&narrow_blank) : &wide_blank;
  if (stored < 0 && !fits_is_compressed_image(file.get(), &status)) blank = nullptr;
  fits_read_img(file.get(), datatype_of(image.values.dtype()), 1, image.values.size(), blank,
                image.values.data<void>(), &any_blank, &status);
  check_read(status, path);
  return image;
}

std::unique_ptr<ImageWriter> fits_writer(const Path& path, const Shape& shape, DType dtype,
                                         const ImageHeader& header) {
  return std::make_unique<FitsWriter>(path, shape, dtype, header);
}

}  // namespace skerry::io
