#pragma once

#include "io/file.hpp"
#include "plot/plot.hpp"

namespace skerry::io {

/// A panel that shows an image: a line if it is 1-D, and the middle plane if it is 3-D.
/// A large one is averaged down to the size of the panel.
plot::Panel image_panel(std::string title, const Array& image);

/// Throws if `path` is not a PNG file's name or the plotting module is missing.
void check_plottable(const Path& path);

/// Draws the panels side by side.
void write_figure(const Path& path, const std::vector<plot::Panel>& panels,
                  const std::string& provenance);

}  // namespace skerry::io
