#pragma once

#include <string>

namespace casacore {
class Table;
}

namespace skerry::casa {

/// Keeps a table open for good. casacore aborts the process if it closes one that it cannot write.
void abandon(const casacore::Table& table);

/// A Measurement Set with no rows, and without the columns whose shape depends on the data.
void create_empty_set(const std::string& path);

}  // namespace skerry::casa
