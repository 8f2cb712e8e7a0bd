#pragma once

#include "skerry/genome.hpp"

namespace skerry::genome {

/// The bytes that the firmware reads from its flash; `portable/image.hpp` has their layout.
std::string firmware_image(const Model& model, const std::string& provenance,
                           const Execution& execution);

}  // namespace skerry::genome
