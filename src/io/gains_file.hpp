#pragma once

#include "io/file.hpp"
#include "skerry/gains.hpp"

namespace skerry::io {

/// An H5parm's amplitudes and phases, without the places of its antennas and directions.
radio::Gains read_gains(const Path& path, const Execution& execution);
void write_gains(const Path& path, const radio::Gains& gains, const std::string& provenance);

}  // namespace skerry::io
