#include "io/gains_file.hpp"

#include "core/module.hpp"
#include "modules/h5parm.hpp"

namespace skerry::io {

radio::Gains read_gains(const Path& path, const Execution& execution) {
  // HDF5 gives no reason when it cannot open a file.
  const File readable(path, File::Mode::read);
  radio::Gains gains;
  std::vector<std::string> ignored;
  reinterpret_cast<decltype(&skerry_read_h5parm)>(module_symbol("h5parm", "skerry_read_h5parm"))(
      path, gains, ignored);
  gains.check();
  for (const std::string& name : ignored)
    execution.note(name + " of " + path.string() + " is not applied");
  return gains;
}

void write_gains(const Path& path, const radio::Gains& gains, const std::string& provenance) {
  gains.check();
  std::string bytes;
  reinterpret_cast<decltype(&skerry_encode_h5parm)>(
      module_symbol("h5parm", "skerry_encode_h5parm"))(gains, provenance, bytes);
  File(path, File::Mode::replace).append(bytes);
}

}  // namespace skerry::io
