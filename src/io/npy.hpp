#pragma once

#include "io/file.hpp"

namespace skerry::io {

/// What a .npy file's header says, for readers that take the values in pieces.
struct NpyLayout {
  Index offset;
  Shape shape;
  /// Such as "f4".
  std::string type;
  bool swapped;
  bool fortran_order;
};

NpyLayout read_npy_layout(const File& file);

}  // namespace skerry::io
