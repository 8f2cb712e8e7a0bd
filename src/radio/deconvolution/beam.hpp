#pragma once

#include "skerry/imaging.hpp"

namespace skerry::radio {

/// The Gaussian that fits a PSF's main lobe, down to 0.35 of its peak.
Beam fit_beam(const Array& psf);

/// In pixels.
double area_of(const Beam& beam);

/// The beam as a kernel, with a peak of 1 at its middle, and no larger than an image needs.
Array draw_beam(const Beam& beam, const Shape& image);

}  // namespace skerry::radio
