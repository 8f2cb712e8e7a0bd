#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/kernels/maths.hpp"
#include "skerry/error.hpp"
#include "skerry/lens.hpp"

namespace skerry::lens {
namespace {

constexpr double degree = std::numbers::pi / 180;
/// At this angle from the centre, the projection stretches lengths by 3%.
constexpr double widest = 10 * degree;

struct Interval {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  void add(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  double size() const { return high - low; }
  double at(double share) const { return low + share * size(); }
};

/// The range of RA and Dec, in degrees.
struct Footprint {
  Interval ra;
  Interval dec;
  Index galaxies = 0;
};

Footprint find_footprint(const Catalogue& catalogue, const Execution& execution) {
  Footprint footprint;
  // The same longitudes, cut at 180 rather than at 0.
  Interval across_zero;
  Index row = 0;
  catalogue(true, [&](const Galaxies& part) {
    execution.progress("reading the catalogue", 0);
    for (std::size_t i = 0; i < part.ra.size(); ++i, ++row) {
      if (std::isnan(part.ra[i] + part.dec[i])) continue;
      if (!(std::abs(part.dec[i]) <= 90 && std::abs(part.ra[i]) <= 360)) {
        throw InputError(
            fmt::format("row {} of the catalogue has RA {} and Dec {}; both must be in degrees",
                        row + 1, part.ra[i], part.dec[i]));
      }
      const double ra = part.ra[i] < 0 ? part.ra[i] + 360 : part.ra[i];
      footprint.ra.add(ra);
      across_zero.add(ra < 180 ? ra : ra - 360);
      footprint.dec.add(part.dec[i]);
      ++footprint.galaxies;
    }
  });
  if (footprint.galaxies < 2)
    throw InputError("the catalogue has fewer than two galaxies with positions");
  if (across_zero.size() < footprint.ra.size() - 1e-9) footprint.ra = across_zero;
  return footprint;
}

/// The gnomonic projection about a point, in radians.
class Projection {
 public:
  struct Point {
    double east;
    double north;
    /// Of the angle from the centre.
    double cosine;
    /// Of twice the angle by which local north has turned.
    double turn_cosine;
    double turn_sine;
  };

  explicit Projection(const Footprint& footprint) {
    const bool polar = footprint.ra.size() >= 180;
    ra = polar ? 0 : footprint.ra.at(0.5) * degree;
    dec = (polar ? std::copysign(90, footprint.dec.at(0.5)) : footprint.dec.at(0.5)) * degree;
    sine_ = std::sin(dec);
    cosine_ = std::cos(dec);
  }

  /// From the sines and cosines of the RA less the centre's, and of the Dec.
  Point operator()(double sin_ra, double cos_ra, double sin_dec, double cos_dec) const {
    const double cosine = sine_ * sin_dec + cosine_ * cos_dec * cos_ra;
    const double turn_sin = sin_ra * (sin_dec + sine_) / (1 + cosine);
    const double turn_cos = (cos_dec * cosine_ + (1 + sin_dec * sine_) * cos_ra) / (1 + cosine);
    return {cos_dec * sin_ra / cosine, (cosine_ * sin_dec - sine_ * cos_dec * cos_ra) / cosine,
            cosine, turn_cos * turn_cos - turn_sin * turn_sin, 2 * turn_sin * turn_cos};
  }

  double ra;
  double dec;

 private:
  double sine_;
  double cosine_;
};

[[noreturn]] void refuse_width(const Footprint& footprint) {
  throw InputError(fmt::format(
      "the catalogue spans RA {:.4g} to {:.4g} and Dec {:.4g} to {:.4g}, which is too wide for a "
      "flat sky: galaxies must lie within 10 degrees of its centre. Split it into patches",
      footprint.ra.low, footprint.ra.high, footprint.dec.low, footprint.dec.high));
}

/// Sums over the galaxies in each pixel of a grid that covers the footprint.
class Bins {
 public:
  struct Cell {
    double count;
    double weight;
    double e1;
    double e2;
  };

  Bins(const Footprint& footprint, std::optional<double> size)
      : footprint_(footprint), projection(footprint) {
    const Interval ra = footprint.ra.size() >= 180 ? Interval{0, 360} : footprint.ra;
    constexpr int samples = 720;
    for (int i = 0; i <= samples; ++i) {
      const double along = static_cast<double>(i) / samples;
      for (const auto& [u, v] : {std::pair{along, 0.0}, {along, 1.0}, {0.0, along}, {1.0, along}}) {
        const double offset = ra.at(u) * degree - projection.ra;
        const double dec = footprint.dec.at(v) * degree;
        const auto point =
            projection(std::sin(offset), std::cos(offset), std::sin(dec), std::cos(dec));
        if (point.cosine < std::cos(2.5 * widest)) refuse_width(footprint);
        west.add(-point.east);
        north.add(point.north);
      }
    }
    pixel = size.value_or(
        std::sqrt(10 * west.size() * north.size() / static_cast<double>(footprint.galaxies)));
    if (!(pixel > 1e-12 && pixel < widest)) {
      throw InputError(size ? "--pixel-size must be a positive angle below 10 degrees; a bare "
                              "number is in radians"
                            : "the galaxies are too few, or cover no area; give --pixel-size");
    }
    const double cells_x = std::ceil(west.size() / pixel + 1e-6);
    const double cells_y = std::ceil(north.size() / pixel + 1e-6);
    require_memory(cells_x * cells_y * 2 * sizeof(Cell),
                   fmt::format("a grid of {:.0f}x{:.0f} pixels", cells_y, cells_x));
    columns = static_cast<Index>(cells_x);
    rows = static_cast<Index>(cells_y);
    cells = Buffer<Cell>(rows * columns);
  }

  void add(const Galaxies& part) {
    for (std::size_t first = 0; first < part.ra.size(); first += chunk) {
      add_chunk(part, first, std::min(chunk, part.ra.size() - first));
    }
  }

  /// The pixel coordinates of the projection's centre.
  double centre_x() const { return static_cast<double>(columns - 1) / 2 - west.at(0.5) / pixel; }
  double centre_y() const { return static_cast<double>(rows - 1) / 2 - north.at(0.5) / pixel; }

 private:
  static constexpr std::size_t chunk = 512;

  void add_chunk(const Galaxies& part, std::size_t first, std::size_t count) {
    double sines[2 * chunk];
    double cosines[2 * chunk];
    for (std::size_t i = 0; i < count; ++i) {
      sines[i] = part.ra[first + i] * degree - projection.ra;
      sines[count + i] = part.dec[first + i] * degree;
    }
    std::copy_n(sines, 2 * count, cosines);
    MathsKernels<double>::get().sin({sines, 2 * count});
    MathsKernels<double>::get().cos({cosines, 2 * count});
    const double x0 = centre_x() + 0.5;
    const double y0 = centre_y() + 0.5;
    const double least_cosine = std::cos(widest);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t at = first + i;
      const double weight = part.weight.empty() ? 1 : part.weight[at];
      const double e1 = part.e1[at];
      const double e2 = part.e2[at];
      ++seen;
      if (weight == 0 || std::isnan(weight) || std::isnan(e1) || std::isnan(e2) ||
          std::isnan(part.ra[at] + part.dec[at]))
        continue;
      if (!(weight > 0 && weight < HUGE_VAL && std::abs(e1) < 9 && std::abs(e2) < 9)) {
        throw InputError(fmt::format(
            "row {} of the catalogue has the ellipticity ({}, {}) and weight {}. If that marks a "
            "failed measurement, give it weight 0 or NaN",
            seen, e1, e2, weight));
      }
      const auto point = projection(sines[i], cosines[i], sines[count + i], cosines[count + i]);
      if (point.cosine < least_cosine) refuse_width(footprint_);
      const Index x =
          std::clamp<Index>(static_cast<Index>(x0 - point.east / pixel), 0, columns - 1);
      const Index y = std::clamp<Index>(static_cast<Index>(y0 + point.north / pixel), 0, rows - 1);
      Cell& cell = cells[y * columns + x];
      ++cell.count;
      cell.weight += weight;
      // Turn to the grid's north, and then mirror, because x rises westward.
      cell.e1 += weight * (e1 * point.turn_cosine - e2 * point.turn_sine);
      cell.e2 -= weight * (e1 * point.turn_sine + e2 * point.turn_cosine);
      squares += weight * (e1 * e1 + e2 * e2);
    }
  }

  Footprint footprint_;

 public:
  Projection projection;
  Interval west;
  Interval north;
  double pixel;
  Index columns;
  Index rows;
  Buffer<Cell> cells;
  double squares = 0;
  Index seen = 0;
};

}  // namespace

BinnedShear bin(const Catalogue& catalogue, std::optional<double> pixel_size,
                const Execution& execution) {
  const Footprint footprint = find_footprint(catalogue, execution);
  Bins bins(footprint, pixel_size);
  catalogue(false, [&](const Galaxies& part) {
    execution.progress("binning", std::min(1.0, static_cast<double>(bins.seen) /
                                                    static_cast<double>(footprint.galaxies)));
    bins.add(part);
  });

  double galaxies = 0;
  double occupied = 0;
  double explained = 0;
  for (const Bins::Cell& cell : std::span(bins.cells.data(), bins.cells.size())) {
    if (cell.count == 0) continue;
    galaxies += cell.count;
    ++occupied;
    explained += (cell.e1 * cell.e1 + cell.e2 * cell.e2) / cell.weight;
  }
  // The scatter within pixels leaves the signal out, if enough pixels hold several galaxies.
  const bool crowded = galaxies - occupied >= std::min(100.0, galaxies / 2);
  const double variance = crowded ? (bins.squares - explained) / (2 * (galaxies - occupied))
                                  : bins.squares / (2 * galaxies);
  if (!(variance > 1e-12 * bins.squares / galaxies)) {
    throw InputError(
        "the catalogue has no usable ellipticities, or they have no scatter to estimate the noise "
        "from");
  }

  const auto image = [&](const auto& value) {
    Array result({bins.rows, bins.columns}, DType::float64);
    std::transform(bins.cells.data(), bins.cells.data() + bins.cells.size(), result.data<double>(),
                   value);
    return result;
  };
  using Cell = Bins::Cell;
  return {.shear = {image([](const Cell& cell) { return cell.e1 / cell.weight; }),
                    image([](const Cell& cell) { return cell.e2 / cell.weight; })},
          .noise_var = image(
              [&](const Cell& cell) { return cell.count > 0 ? variance / cell.weight : NAN; }),
          .counts = image([](const Cell& cell) { return cell.count; }),
          .pixel_size = bins.pixel,
          .ra = std::fmod(bins.projection.ra / degree + 360, 360),
          .dec = bins.projection.dec / degree,
          .x = bins.centre_x(),
          .y = bins.centre_y(),
          .galaxies = static_cast<Index>(galaxies),
          .skipped = bins.seen - static_cast<Index>(galaxies)};
}

}  // namespace skerry::lens
