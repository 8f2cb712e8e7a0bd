#include "radio/deconvolution/detection.hpp"

#include <cmath>
#include <numbers>

#include "radio/deconvolution/beam.hpp"
#include "radio/deconvolution/kernels/rows.hpp"

namespace skerry::radio {
namespace {

/// Beside a source, a peak need only reach this many times the noise.
constexpr double wing_threshold = 3;
constexpr double median_of_normal = 0.6745;

/// Levels that the data can tell from a pixel, and whose scales the baselines measure.
std::vector<int> useful_levels(const Overlaps& overlaps, const Beam& beam, int top) {
  std::vector<int> levels = {0};
  for (int level = 1; level <= top; ++level) {
    const double cell_area = 1 << 2 * level;
    const double variance = (cell_area - 1) / 2;
    if (overlaps({0, 0, 0}, {level, 0, 0}) > 0.93 * std::sqrt(overlaps.own(level))) continue;
    // What the level's own overlap would be if the uv plane were evenly filled.
    const double filled =
        cell_area * cell_area / (1 + 4 * std::numbers::pi * variance / area_of(beam));
    if (overlaps.own(level) < 0.05 * filled) break;
    levels.push_back(level);
  }
  return levels;
}

bool is_local_extreme(const Image& image, Index x, Index y) {
  const float sign = image.row(y)[x] > 0 ? 1 : -1;
  for (Index j = std::max<Index>(0, y - 1); j < std::min(image.extents().y, y + 2); ++j) {
    for (Index i = std::max<Index>(0, x - 1); i < std::min(image.extents().x, x + 2); ++i) {
      if (sign * image.row(j)[i] > sign * image.row(y)[x]) return false;
    }
  }
  return true;
}

}  // namespace

Detector::Detector(const Array& psf, const Beam& beam, const Overlaps& overlaps,
                   const Extents& image, int top, const DeconvolutionOptions& options,
                   bool positive, bool natural, Team& team)
    : overlaps_(overlaps),
      options_(options),
      team_(team),
      positive_(positive),
      natural_(natural),
      image_(image),
      levels_(useful_levels(overlaps, beam, top)),
      beam_radius_(std::clamp(static_cast<int>(beam.major), 2, 16)),
      fine_step_(std::clamp<Index>(std::lround(beam.minor / 4), 1,
                                   std::min({image.x, image.y, Index{128}}) / 4)) {
  for (const int level : levels_) {
    const double beams = image.size() / (area_of(beam) + (level > 0 ? 2 << 2 * level : 0));
    thresholds_[level] = options.threshold.value_or(std::sqrt(2 * std::log(20 * (beams + 20))));
  }
  const auto at = [&](int x, int y) {
    return overlaps({0, x * static_cast<int>(fine_step_), y * static_cast<int>(fine_step_)},
                    {0, 0, 0});
  };
  fine_gain_ = std::sqrt(std::max(0.0, 20 * at(0, 0) - 16 * (at(1, 0) + at(0, 1)) +
                                           4 * (at(1, 1) + at(1, -1)) + 2 * (at(2, 0) + at(0, 2))));

  // Every few rows are enough to see how the PSF behaves far out.
  const Index height = psf.shape()[0];
  const Index width = psf.shape()[1];
  const Index stride = 1 + height / 512;
  double far = 0;
  double energy = 0;
  for (Index y = height / 2 % stride; y < height; y += stride) {
    const Index down = std::abs(y - height / 2);
    for (Index x = 0; x < width; ++x) {
      const double value = psf.data<float>()[y * width + x];
      const Index across = std::abs(x - width / 2);
      if (std::max(down, across) > Overlaps::reach) far = std::max(far, std::abs(value));
      energy += value * value * stride * std::max<Index>(0, image.y - down) *
                std::max<Index>(0, image.x - across);
    }
  }
  sidelobes_ = std::clamp(1.5 * far, 0.1, 0.9);
  freedom_ = std::pow(image.size(), 2) / energy;
}

template <class Value>
double Detector::median_of(const Image& image, int level, Index margin, const Value& value) const {
  const Extents& size = image.extents();
  const Index stride = 1 + static_cast<Index>(std::sqrt(size.size() / 4e4));
  std::vector<float> values;
  for (Index y = margin; y < size.y - margin; y += stride) {
    for (Index x = margin; x < size.x - margin; x += stride) {
      const Site site = {level, static_cast<int>(x), static_cast<int>(y)};
      if (options_.regions && options_.regions[site.pixel_y() * image_.x + site.pixel_x()] == 0)
        continue;
      values.push_back(std::abs(value(image.row(y) + x)));
    }
  }
  if (values.empty()) return HUGE_VAL;
  std::nth_element(values.begin(), values.begin() + std::ssize(values) / 2, values.end());
  return values[values.size() / 2] / median_of_normal;
}

double Detector::robust_rms(const Image& image) const {
  return median_of(image, 0, 0, [](const float* pixel) { return *pixel; });
}

// Emission that fills the image would pass for noise, so the finest detail sets a ceiling.
// Only natural weights make the noise the same on all scales.
LevelNoise Detector::measure_noise(const Pyramid& residual) const {
  const Image& image = residual.level(0);
  const Index down = fine_step_ * image.pitch();
  const double fine = median_of(image, 0, fine_step_, [&](const float* p) {
    return 4 * p[0] - p[fine_step_] - p[-fine_step_] - p[down] - p[-down];
  });
  LevelNoise noise;
  noise.fill(std::min(robust_rms(image), (natural_ ? 1.1 : 2) * fine / (fine_gain_ + 1e-30)));
  for (const int level : levels_) {
    if (level == 0) continue;
    const double measured =
        median_of(residual.level(level), level, 0, [](const float* p) { return *p; });
    noise[level] = std::clamp(measured / std::sqrt(overlaps_.own(level)),
                              noise[0] * (natural_ ? 1 : 0.05), 2 * noise[0]);
  }
  return noise;
}

bool Detector::allows(const Site& site) const {
  if (std::min(site.x, site.y) < 0 || site.pixel_x() >= image_.x || site.pixel_y() >= image_.y)
    return false;
  Prior prior = Prior::automatic;
  if (options_.regions) {
    prior = static_cast<Prior>(options_.regions[site.pixel_y() * image_.x + site.pixel_x()]);
  }
  if (prior == Prior::automatic) prior = options_.prior;
  if (prior == Prior::gaussian) return site.level > 0 || levels_.size() == 1;
  return prior == Prior::automatic || (prior == Prior::sparse && site.level == 0);
}

bool Detector::is_near(const SkyModel& model, const Site& site, int level) const {
  const int radius = level == 0 ? beam_radius_ : 1;
  const int x = (site.pixel_x() + (1 << level) / 2) >> level;
  const int y = (site.pixel_y() + (1 << level) / 2) >> level;
  auto next = model.sites.begin();
  for (int column = x - radius; column <= x + radius; ++column) {
    next = std::lower_bound(next, model.sites.end(), Site{level, column, y - radius});
    if (next == model.sites.end() || *next > Site{level, x + radius, y + radius}) return false;
    if (next->y >= y - radius && next->y <= y + radius) return true;
  }
  return false;
}

auto Detector::find_peaks(const Pyramid& residual, const SkyModel& model, const LevelNoise& noise,
                          bool any_height) const -> std::vector<Peak> {
  std::vector<std::vector<Peak>> found(team_.size());
  for (const int level : levels_) {
    const Image& image = residual.level(level);
    const double norm = std::sqrt(overlaps_.own(level));
    const double high = thresholds_[level] * noise[level];
    const double low = any_height ? noise[level] : std::min(high, wing_threshold * noise[level]);
    team_.for_rows(image.extents().y, image.extents().x, [&](Range rows, int worker) {
      std::vector<std::int32_t> places(image.extents().x);
      for (Index y = rows.begin; y < rows.end; ++y) {
        const Index count = RowKernels<float>::get().find_above(
            image.row(y), image.extents().x, static_cast<float>(low * norm), places.data());
        for (const int x : std::span(places).first(count)) {
          const Site site = {level, x, static_cast<int>(y)};
          if (!is_local_extreme(image, x, y) || !allows(site)) continue;
          const double height = image.row(y)[x] / norm;
          const bool strong = std::abs(height) > high;
          const bool wing = is_near(model, site, level);
          // Negative functions only reshape a source: one between pixels, or with a sharp edge.
          const bool possible =
              !positive_ || height > 0 ||
              std::ranges::any_of(levels_, [&](int other) { return is_near(model, site, other); });
          if (wing || (possible && (strong || any_height))) {
            found[worker].push_back({site, height, wing ? low : high, strong});
          }
        }
      }
    });
  }
  std::vector<Peak> peaks;
  for (const auto& part : found) peaks.insert(peaks.end(), part.begin(), part.end());
  std::ranges::sort(peaks, {},
                    [](const Peak& peak) { return std::pair(-std::abs(peak.height), peak.site); });
  return peaks;
}

void Detector::add_patch(const Peak& peak, const Pyramid& residual, Detections& detections) const {
  const auto [level, x, y] = peak.site;
  const double variance = std::pow(residual[peak.site] / overlaps_.own(level), 2);
  for (int step = 0; step < 9; ++step) {
    const Site site = {level, x + step % 3 - 1, y + step / 3 - 1};
    if (allows(site)) detections.entries.push_back({site, step == 4 ? variance : variance / 8});
  }
  detections.strong += peak.strong;
}

// Matching pursuit among the peaks alone tells which are the sidelobes, or other scales, of higher
// ones.
Detections Detector::detect(const Pyramid& residual, const SkyModel& model, const LevelNoise& noise,
                            double guard) const {
  const std::vector<Peak> peaks = find_peaks(residual, model, noise, false);
  if (peaks.empty()) return {};
  Detections detections = {.entries = {}, .highest = std::abs(peaks[0].height)};
  detections.guard = std::clamp(guard, sidelobes_ * detections.highest, 0.9 * detections.highest);
  const auto most = static_cast<std::size_t>(2000 + image_.size() / 4096);
  for (const Peak& peak : peaks) {
    const double needed = thresholds_[peak.site.level] * noise[peak.site.level];
    detections.clear = detections.clear || std::abs(peak.height) > 1.5 * needed;
  }
  std::vector<Peak> taken;
  for (const Peak& peak : peaks) {
    if (std::abs(peak.height) < detections.guard || taken.size() == most) break;
    double explained = 0;
    for (const Peak& other : taken) explained += overlaps_(peak.site, other.site) * other.height;
    const double norm = std::sqrt(overlaps_.own(peak.site.level));
    const double left = peak.height - explained / norm;
    const double needed = std::max({peak.bar, detections.guard, 0.3 * std::abs(peak.height)});
    if (left * std::copysign(1.0, peak.height) < needed) continue;
    taken.push_back({peak.site, left / norm, 0, false});
    add_patch(peak, residual, detections);
  }
  return detections;
}

Detections Detector::detect_highest(const Pyramid& residual, const SkyModel& model,
                                    const LevelNoise& noise) const {
  const std::vector<Peak> peaks = find_peaks(residual, model, noise, true);
  Detections detections;
  if (peaks.empty()) return detections;
  add_patch(peaks[0], residual, detections);
  detections.highest = std::abs(peaks[0].height);
  return detections;
}

}  // namespace skerry::radio
