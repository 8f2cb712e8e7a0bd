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
    if (overlaps.own(level) > 2 * overlaps.doubt(level)) levels.push_back(level);
  }
  return levels;
}

Site nearest_on(int level, const Site& site) {
  const int half = (1 << level) / 2;
  return {level, (site.pixel_x() + half) >> level, (site.pixel_y() + half) >> level};
}

/// How much more noise passes a filter than would under natural weights, or 0 if that is not known.
template <class Gain>
double noise_ratio(const NoiseProfile& profile, const Gain& gain) {
  Sums sums = {};
  for (std::size_t ring = 0; ring < profile.weight.size(); ++ring) {
    const double power = std::pow(gain(NoiseProfile::frequency(ring)), 2) + 1e-100;
    add_to(sums, {profile.noise[ring] * power, profile.weight[ring] * power, profile.noise[ring],
                  profile.weight[ring]});
  }
  return sums[2] > 0 ? std::sqrt(sums[0] / sums[1] * sums[3] / sums[2]) : 0;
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
                   bool positive, const NoiseProfile& profile, Team& team)
    : overlaps_(overlaps),
      options_(options),
      team_(team),
      positive_(positive),

      image_(image),
      levels_(useful_levels(overlaps, beam, top)),
      beam_radius_(std::clamp(static_cast<int>(beam.major), 2, 16)),
      fine_step_(std::clamp<Index>(std::lround(beam.minor / 4), 1,
                                   std::min({image.x, image.y, Index{128}}) / 8)) {
  for (const int level : levels_) {
    const double beams = image.size() / (area_of(beam) + (level > 0 ? 2 << 2 * level : 0));
    thresholds_[level] = options.threshold.value_or(std::sqrt(2 * std::log(20 * (beams + 20))));
    const double variance = ((1 << 2 * level) - 1) / 2.0;
    expected_[level] = noise_ratio(profile, [&](double k) {
      return std::exp(-2 * variance * std::pow(std::numbers::pi * k, 2));
    });
  }
  expected_fine_ = noise_ratio(profile, [&](double k) {
    return std::pow(std::sin(std::numbers::pi * std::min(0.5, k * fine_step_)), 2);
  });
  // Every few rows are enough to see how the PSF behaves far out.
  const Index height = psf.shape()[0];
  const Index width = psf.shape()[1];
  const Index stride = 1 + height / 256;
  const Index margin = 2 * fine_step_;
  const float* middle = psf.data<float>() + height / 2 * width + width / 2;
  const auto fine = [&](const float* centre) {
    const auto once = [&](const float* p) {
      return laplacian(p, width, [](const float* q) { return *q; });
    };
    return laplacian(centre, width, once);
  };
  double far = 0;
  double energy = 0;
  double fine_energy = 0;
  Sums rim = {};
  for (Index y = 0; y < (height + 1) / 2 - margin; y += y < 16 * fine_step_ ? 1 : stride) {
    const Index copies = y == 0 ? 1 : y < 16 * fine_step_ ? 2 : 2 * stride;
    for (Index x = margin - width / 2; x < (width + 1) / 2 - margin; ++x) {
      const float* pixel = middle + y * width + x;
      if (std::max(y, std::abs(x)) > Overlaps::reach) far = std::max<double>(far, std::abs(*pixel));
      const double pairs =
          copies * std::max<Index>(0, image.y - y) * std::max<Index>(0, image.x - std::abs(x));
      if (3 * y > height || 3 * std::abs(x) > width) add_to(rim, {*pixel * *pixel, 1});
      energy += pairs * *pixel * *pixel;
      fine_energy += pairs * std::pow(fine(pixel), 2);
    }
  }
  psf_ = {1, height, width};
  rim_ = std::sqrt(rim[0] / std::max(1.0, rim[1]));
  fine_gain_ = std::sqrt(std::abs(fine(middle))) + 1e-30;
  sidelobes_ = std::clamp(1.5 * far, 0.1, 0.9);
  freedom_ = std::pow(image.size(), 2) / energy;
  fine_freedom_ = std::max(freedom_, std::pow(image.size() * fine(middle), 2) / fine_energy);
}

template <class Value>
double Detector::laplacian(const float* pixel, Index pitch, const Value& value) const {
  const Index down = fine_step_ * pitch;
  return 4.0 * value(pixel) - value(pixel - fine_step_) - value(pixel + fine_step_) -
         value(pixel - down) - value(pixel + down);
}

template <class Value>
double Detector::median_of(const Image& image, int level, Index margin, const Value& value) const {
  const Extents& size = image.extents();
  // Pixels within a beam of each other would add little.
  const Index stride = 1 + std::max<Index>(std::sqrt(size.size() / 2e4),
                                           std::min(2 * fine_step_ >> level, size.x / 64));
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
// A model absorbs the noise on its own scales, so the weights set a floor for each.
LevelNoise Detector::measure_noise(const Pyramid& residual, double fitted) const {
  const Image& image = residual.level(0);
  const auto itself = [](const float* pixel) { return *pixel; };
  const double fine = median_of(image, 0, fine_step_, [&](const float* pixel) {
    return laplacian(pixel, image.pitch(), itself);
  });
  LevelNoise noise;
  noise.fill(std::min(robust_rms(image),
                      (expected_fine_ > 0 ? 1.1 / expected_fine_ : 2) * fine / fine_gain_));
  for (const int level : levels_) {
    if (level == 0) continue;
    const double measured = median_of(residual.level(level), level, 0, itself);
    const double expected = expected_[level] > 0 ? expected_[level] : 0.2;
    noise[level] = std::clamp(measured / std::sqrt(overlaps_.own(level)), expected * noise[0],
                              1.3 * std::max(1.0, expected) * noise[0]);
  }
  for (double& value : noise) value /= std::sqrt(std::max(0.1, 1 - fitted / fine_freedom_));
  return noise;
}

double Detector::missing_sidelobes(const SkyModel& model) const {
  const auto reached = [](double place, double image, double psf) {
    return (std::min(image, place + psf / 2) - std::max(0.0, place - psf / 2)) / image;
  };
  double power = 0;
  for (Index i = 0; i < model.size(); ++i) {
    const Site& site = model.sites[i];
    const double missed =
        1 - reached(site.pixel_x(), image_.x, psf_.x) * reached(site.pixel_y(), image_.y, psf_.y);
    power += missed * overlaps_.own(site.level) * std::pow(model.coefficients[i], 2);
  }
  // Those sidelobes are far from Gaussian, hence the margin.
  return 2.5 * rim_ * std::sqrt(power);
}

std::vector<SkyModel::Entry> Detector::undetected(const SkyModel& model,
                                                  const LevelNoise& noise) const {
  std::vector<SkyModel::Entry> entries;
  const auto add = [&](const Site& site) {
    if (allows(site))
      entries.push_back(
          {site, std::pow(wing_threshold * noise[site.level], 2) / overlaps_.own(site.level)});
  };
  for (Index i = 0; i < model.size(); ++i) {
    const Site& site = model.sites[i];
    if (site.level == 0 || model.variances[i] == 0) continue;
    add(site);
    const int finer = *std::prev(std::ranges::find(levels_, site.level));
    if (finer == 0 || finer + 1 < site.level) continue;
    for (int corner = 0; corner < 4; ++corner)
      add({finer, 2 * site.x + corner % 2, 2 * site.y + corner / 2});
  }
  return entries;
}

bool Detector::allows(const Site& site) const {
  if (std::min(site.x, site.y) < 0 || site.pixel_x() >= image_.x || site.pixel_y() >= image_.y)
    return false;
  // The overlaps know nothing of the image's edge, so near it only the finest levels serve.
  const Index margin = std::min<Index>(
      {site.pixel_x(), site.pixel_y(), image_.x - site.pixel_x(), image_.y - site.pixel_y()});
  if (levels_.size() > 1 && site.level > levels_[1] && margin < 1 << site.level) return false;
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
  const auto [_, x, y] = nearest_on(level, site);
  auto next = model.sites.begin();
  for (int column = x - radius; column <= x + radius; ++column) {
    next = std::lower_bound(next, model.sites.end(), Site{level, column, y - radius});
    if (next == model.sites.end() || *next > Site{level, x + radius, y + radius}) return false;
    if (next->y >= y - radius && next->y <= y + radius) return true;
  }
  return false;
}

bool Detector::is_covered(const SkyModel& model, const Site& site, int finest) const {
  return std::ranges::any_of(
      levels_, [&](int level) { return level >= finest && is_near(model, site, level); });
}

auto Detector::find_peaks(const Pyramid& residual, const SkyModel& model, const LevelNoise& noise,
                          bool any_height) const -> std::vector<Peak> {
  std::vector<std::vector<Peak>> found(team_.size());
  for (const int level : levels_) {
    const Image& image = residual.level(level);
    const double norm = std::sqrt(overlaps_.own(level));
    const double high = thresholds_[level] * noise[level];
    const double low =
        any_height ? 1.5 * noise[level] : std::min(high, wing_threshold * noise[level]);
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
          const bool possible = !positive_ || height > 0 || is_covered(model, site, 0);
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

void Detector::add_patch(const Site& centre, const Pyramid& residual,
                         Detections& detections) const {
  const double variance = std::pow(residual[centre] / overlaps_.own(centre.level), 2);
  for (int step = 0; step < 9; ++step) {
    const Site site = {centre.level, centre.x + step % 3 - 1, centre.y + step / 3 - 1};
    if (allows(site)) detections.entries.push_back({site, step == 4 ? variance : variance / 8});
  }
}

// Within diffuse emission the next level is offered too, and the priors choose between the two.
// Otherwise pixels would stand in for smooth emission, and leave a residual that passes for noise.
void Detector::accept(const Peak& peak, const Pyramid& residual, const SkyModel& model,
                      Detections& detections) const {
  add_patch(peak.site, residual, detections);
  detections.strong += peak.strong;
  const auto coarser = std::ranges::upper_bound(levels_, peak.site.level);
  if (coarser == levels_.end() || !is_covered(model, peak.site, 1)) return;
  const Site site = nearest_on(*coarser, peak.site);
  if (allows(site) && residual[site] / std::sqrt(overlaps_.own(site.level)) / peak.height > 0.4) {
    add_patch(site, residual, detections);
  }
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
    accept(peak, residual, model, detections);
  }
  return detections;
}

Detections Detector::detect_highest(const Pyramid& residual, const SkyModel& model,
                                    const LevelNoise& noise) const {
  const std::vector<Peak> peaks = find_peaks(residual, model, noise, true);
  Detections detections;
  if (peaks.empty()) return detections;
  accept(peaks[0], residual, model, detections);
  detections.highest = std::abs(peaks[0].height);
  return detections;
}

}  // namespace skerry::radio
