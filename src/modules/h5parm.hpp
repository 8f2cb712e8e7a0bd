#pragma once

#include "skerry/gains.hpp"

/// The h5parm module's entry points. `ignored` gets the names of tables that are not gains.
extern "C" void skerry_read_h5parm(const std::string& path, skerry::radio::Gains& gains,
                                   std::vector<std::string>& ignored);
extern "C" void skerry_write_h5parm(const std::string& path, const skerry::radio::Gains& gains,
                                    const std::string& provenance);
