#include "io/figure.hpp"

#include <fmt/format.h>

#include <cmath>
#include <mutex>

#include "core/memory.hpp"
#include "core/module.hpp"
#include "io/formats.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

auto drawing_function() {
  return reinterpret_cast<decltype(&skerry_draw)>(module_symbol("plot", "skerry_draw"));
}

}  // namespace

plot::Panel image_panel(std::string title, const Array& image) {
  Shape shape = image.shape();
  std::erase(shape, 1);
  if (shape.size() == 3) {
    return image_panel(fmt::format("{}, plane {}", title, shape[0] / 2),
                       image.reshaped(shape).slice(shape[0] / 2));
  }
  const bool is_map = shape.size() == 2;
  const Index rows = is_map ? shape[0] : 1;
  const Index columns = image.size() / rows;
  const Index tall = ceil_div(rows, 512);
  const Index wide = ceil_div(columns, is_map ? 512 : 4096);
  plot::Panel panel = {.title = std::move(title),
                       .x_label = "x (pixels)",
                       .y_label = is_map ? "y (pixels)" : "value",
                       .is_map = is_map,
                       .width = static_cast<double>(columns),
                       .height = static_cast<double>(rows),
                       .rows = ceil_div(rows, tall),
                       .columns = ceil_div(columns, wide)};
  panel.values.resize(panel.rows * panel.columns);
  std::vector<double> counts(panel.values.size());
  for (Index y = 0; y < rows; ++y) {
    for (Index x = 0; x < columns; ++x) {
      const double value = image[y * columns + x];
      if (!std::isfinite(value)) continue;
      const Index cell = y / tall * panel.columns + x / wide;
      panel.values[cell] += value;
      ++counts[cell];
    }
  }
  for (std::size_t cell = 0; cell < counts.size(); ++cell) panel.values[cell] /= counts[cell];
  return panel;
}

void check_plottable(const Path& path) {
  if (extension_of(path) != ".png") {
    throw InputError(fmt::format("the plot {} must end in .png", path.string()));
  }
  drawing_function();
}

void write_figure(const Path& path, const std::vector<plot::Panel>& panels,
                  const std::string& provenance) {
  static std::mutex library_mutex;
  const std::lock_guard lock(library_mutex);
  std::vector<unsigned char> png;
  drawing_function()(panels, provenance, png);
  File(path, File::Mode::replace).append(std::as_bytes(std::span(png)));
}

}  // namespace skerry::io
