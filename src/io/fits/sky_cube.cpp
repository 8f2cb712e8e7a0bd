#include <fmt/format.h>
#include <wcs.h>
#include <wcsfix.h>
#include <wcshdr.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "io/fits/file.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

constexpr double degree = std::numbers::pi / 180;

/// A FITS image or cube with a celestial WCS.
class SkyCube {
 public:
  SkyCube(const Image& image, const Path& path) : values_(image.values), name_(path.string()) {
    std::string cards;
    for (const std::string& card : image.header.cards) cards += card;
    int rejected = 0;
    wcspih(cards.data(), static_cast<int>(image.header.cards.size()), WCSHDR_all, 0, &rejected,
           &owner_.count, &owner_.wcs);
    wcs_ = owner_.wcs;
    if (!wcs_) refuse("its WCS is not valid");
    unitfix(0, wcs_);
    cdfix(wcs_);
    celfix(wcs_);
    if (wcsset(wcs_) != 0 || wcs_->lng != 0 || wcs_->lat != 1 || values_.shape().size() < 2 ||
        std::string(wcs_->lngtyp) != "RA")
      refuse("its first two axes are not RA and DEC");
    lengths_.assign(values_.shape().rbegin(), values_.shape().rend());
  }

  SkyFile read() {
    radio::Sky sky;
    const Index width = lengths_[0], height = lengths_[1];
    const Array planes = values_.reshaped({values_.size() / (width * height), height, width});
    for (Index plane = 0; plane < planes.shape()[0]; ++plane) {
      radio::SkyImage image = plain_sky_image(planes.slice(plane), std::abs(step(0, 0)), name_);
      describe_plane(plane, image);
      if (suits_gridder()) {
        image.values = centred(image.values);
        image.centre = {wcs_->crval[0] * degree, wcs_->crval[1] * degree};
        sky.images.push_back(image);
      } else if (planes.shape()[0] == 1) {
        add_pixels(image, sky);
      } else {
        refuse("a cube needs square, upright pixels in the SIN projection");
      }
    }
    const int axis = wcs_->spec;
    const bool one_frequency = axis >= 0 && (axis >= std::ssize(lengths_) || lengths_[axis] == 1);
    return {{{"", sky}},
            std::string_view(wcs_->radesys).starts_with("FK4"),
            one_frequency ? wcs_->crval[axis] + (1 - wcs_->crpix[axis]) * step(axis, axis) : 0};
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    throw InputError(fmt::format("{} cannot be a sky model: {}", name_, reason));
  }

  double step(int world, int pixel) const {
    return wcs_->lin.cdelt[world] * wcs_->lin.pc[world * wcs_->naxis + pixel] *
           (world < 2 ? degree : 1);
  }

  bool suits_gridder() const {
    const double cell = std::abs(step(0, 0));
    const prjprm& projection = wcs_->cel.prj;
    bool suits = std::string(projection.code) == "SIN" && projection.pv[1] == 0 &&
                 projection.pv[2] == 0 && wcs_->lonpole == 180 &&
                 std::abs(step(0, 1)) + std::abs(step(1, 0)) < 1e-9 * cell &&
                 std::abs(std::abs(step(1, 1)) - cell) < 1e-9 * cell;
    for (const int axis : {0, 1}) {
      const double pixel = wcs_->crpix[axis];
      suits = suits && pixel == std::round(pixel) && std::abs(pixel) < 1 << 14;
    }
    return suits;
  }

  void describe_plane(Index plane, radio::SkyImage& image) const {
    for (int axis = 2; axis < static_cast<int>(lengths_.size()); ++axis) {
      const Index length = lengths_[axis], index = plane % length;
      plane /= length;
      const std::string type = axis < wcs_->naxis ? wcs_->ctype[axis] : "";
      if (type != "STOKES" && length == 1) continue;
      if (type != "STOKES" && type != "FREQ") refuse("only its FREQ and STOKES axes may be long");
      const double delta = step(axis, axis);
      const double value =
          wcs_->crval[axis] + (static_cast<double>(index) + 1 - wcs_->crpix[axis]) * delta;
      if (type == "STOKES") {
        if (value < 1 || value > 4) refuse("its planes are not Stokes I, Q, U or V");
        image.stokes = static_cast<radio::Correlation>(static_cast<int>(radio::Correlation::i) +
                                                       std::lround(value) - 1);
        continue;
      }
      // Each channel takes the nearest plane. Neighbours work out their edge alike.
      const auto edge = [&](Index at) {
        if (at == 0 || at == length) return (at == 0) == (delta > 0) ? 0 : HUGE_VAL;
        return wcs_->crval[axis] + (static_cast<double>(at) + 0.5 - wcs_->crpix[axis]) * delta;
      };
      image.band = {std::min(edge(index), edge(index + 1)), std::max(edge(index), edge(index + 1))};
    }
  }

  /// With east to the left, north up, and the reference pixel in the middle.
  Array centred(const Array& plane) const {
    const Index x0 = std::lround(wcs_->crpix[0]) - 1, y0 = std::lround(wcs_->crpix[1]) - 1;
    const Index across = step(0, 0) < 0 ? 1 : -1, up = step(1, 1) > 0 ? 1 : -1;
    const Index width = lengths_[0], height = lengths_[1];
    if (x0 == width / 2 && y0 == height / 2 && across == 1 && up == 1) return plane;
    const Index half_width = 1 + std::max(x0, width - x0),
                half_height = 1 + std::max(y0, height - y0);
    Array result({2 * half_height, 2 * half_width}, DType::float64);
    for (Index y = 0; y < height; ++y) {
      double* middle = result.data<double>() + (2 * (half_height + up * (y - y0)) + 1) * half_width;
      for (Index x = 0; x < width; ++x) middle[across * (x - x0)] = plane[y * width + x];
    }
    return result;
  }

  /// On any other grid, each pixel is a point source.
  void add_pixels(const radio::SkyImage& image, radio::Sky& sky) {
    std::vector<double> pixel(wcs_->crpix, wcs_->crpix + wcs_->naxis), plane(pixel), world(pixel);
    for (Index i = 0; i < image.values.size(); ++i) {
      if (image.values[i] == 0) continue;
      if (sky.components.size() == 100000) {
        refuse(
            "over 100,000 pixels have flux, so it needs square, upright pixels in the SIN "
            "projection, with a whole reference pixel");
      }
      const auto [y, x] = std::div(i, lengths_[0]);
      pixel[0] = static_cast<double>(x + 1);
      pixel[1] = static_cast<double>(y + 1);
      double phi = 0, theta = 0;
      int invalid = 0;
      if (wcsp2s(wcs_, 1, wcs_->naxis, pixel.data(), plane.data(), &phi, &theta, world.data(),
                 &invalid) != 0)
        refuse("a pixel with flux lies outside the sky");
      radio::Component& point = sky.components.emplace_back();
      point.position = {world[0] * degree, world[1] * degree};
      point.flux[static_cast<int>(image.stokes) % 4] = image.values[i];
    }
  }

  struct Owner {
    int count = 0;
    wcsprm* wcs = nullptr;
    ~Owner() { wcsvfree(&count, &wcs); }
  } owner_;
  wcsprm* wcs_ = nullptr;
  Array values_;
  std::string name_;
  /// In FITS's order.
  Shape lengths_;
};

}  // namespace

SkyFile read_sky_cube(const Image& image, const Path& path) {
  const std::lock_guard lock(fits_mutex);
  return SkyCube(image, path).read();
}

}  // namespace skerry::io
