#pragma once

#include "plot/plot.hpp"
#include "skerry/imaging.hpp"

namespace skerry::jobs {

/// An image with axes of offsets from the phase centre, or of pixels if `cell` is 0.
plot::Panel sky_panel(std::string title, const Array& image, double cell);

/// The dirty image, the restored one on a logarithmic scale, and the residual.
std::vector<plot::Panel> sky_panels(const Array& dirty, const radio::Deconvolution& result,
                                    double cell);

}  // namespace skerry::jobs
