#include "io/fits.hpp"

#include "core/module.hpp"

namespace skerry::io {

const Fits& fits() { return *static_cast<const Fits*>(module_symbol("fits", "skerry_fits")); }

}  // namespace skerry::io
