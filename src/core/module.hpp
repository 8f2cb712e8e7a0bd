#pragma once

#include <string>

namespace skerry {

/// Loads libskerry_NAME.so from beside this library, for good, and returns one of its symbols.
/// Heavy dependencies live in such modules so that jobs which do not use them start quickly.
void* module_symbol(const std::string& name, const char* symbol);

}  // namespace skerry
