#include "jobs/radio_sky_figures.hpp"

#include <fmt/format.h>

#include <numbers>

#include "io/figure.hpp"

namespace skerry::jobs {

plot::Panel sky_panel(std::string title, const Array& image, double cell) {
  plot::Panel panel = io::image_panel(std::move(title), image);
  if (cell == 0) return panel;
  constexpr std::pair<const char*, double> units[] = {
      {"deg", 1}, {"arcmin", 60}, {"arcsec", 3600}, {"mas", 3.6e6}, {"uas", 3.6e9}};
  double step = 0;
  for (const auto& [unit, per_degree] : units) {
    step = cell * 180 / std::numbers::pi * per_degree;
    panel.x_label = fmt::format("East ({})", unit);
    panel.y_label = fmt::format("North ({})", unit);
    if (step * std::min(panel.width, panel.height) > 4) break;
  }
  panel.origin = {(std::floor(panel.width / 2) + 0.5) * step,
                  -(std::floor(panel.height / 2) + 0.5) * step};
  panel.step = {-step, step};
  return panel;
}

std::vector<plot::Panel> sky_panels(const Array& dirty, const radio::Deconvolution& result,
                                    double cell) {
  plot::Panel restored = sky_panel("Restored, log_{10} |Jy/beam|", result.mean.restored, cell);
  for (double& value : restored.values)
    value = std::log10(std::max({std::abs(value), 2 * result.noise, 1e-30}));
  return {sky_panel("Dirty (Jy/beam)", dirty, cell), std::move(restored),
          sky_panel("Residual (Jy/beam)", result.mean.residual, cell)};
}

}  // namespace skerry::jobs
