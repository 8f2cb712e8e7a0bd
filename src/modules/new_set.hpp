#pragma once

#include <string>

namespace skerry::casa {

/// A Measurement Set with no rows, and without the columns whose shape depends on the data.
void create_empty_set(const std::string& path);

}  // namespace skerry::casa
