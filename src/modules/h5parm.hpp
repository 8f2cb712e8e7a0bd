#pragma once

#include "skerry/gains.hpp"

/// The h5parm module's entry points. `ignored` gets the paths of the tables and sets of solutions
/// that are not read.
extern "C" void skerry_read_h5parm(const std::string& path, skerry::radio::Gains& gains,
                                   std::vector<std::string>& ignored);
extern "C" void skerry_encode_h5parm(const skerry::radio::Gains& gains,
                                     const std::string& provenance, std::string& bytes);
