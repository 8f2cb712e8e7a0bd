#pragma once

#include "radio/deconvolution/pyramid.hpp"

namespace skerry::radio {

/// Groups sites that touch into islands, and cuts any island that is too large for a dense matrix
/// where it is thinnest. Each group holds ascending indices. `beam` is a width in pixels.
std::vector<std::vector<Index>> find_islands(std::span<const Site> sites, double beam);

}  // namespace skerry::radio
