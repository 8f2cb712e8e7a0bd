#pragma once

#include <functional>
#include <vector>

#include "io/file.hpp"

namespace skerry::io {

/// A table with named columns, read in parts so that it need not fit in memory.
class CatalogueFile {
 public:
  using Columns = std::vector<std::vector<double>>;

  /// The first table of a FITS file, or else delimited text with a line of names.
  static std::unique_ptr<CatalogueFile> open(const Path& path);
  virtual ~CatalogueFile() = default;

  const std::vector<std::string>& names() const { return names_; }
  /// Calls `visit` with successive parts of those columns. A blank cell is NaN, and a column
  /// with a stated unit of angle comes in degrees.
  virtual void read(std::span<const std::size_t> columns,
                    const std::function<void(const Columns&)>& visit) = 0;

 protected:
  std::vector<std::string> names_;  // NOLINT(readability-identifier-naming)
};

/// The degrees in a unit of RA or Dec, such as "rad" or "[deg]". 0 if it is none.
double degrees_in(std::string_view unit);

}  // namespace skerry::io
