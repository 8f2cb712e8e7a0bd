#include "core/module.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>

#include "skerry/error.hpp"

namespace skerry {

void* module_symbol(const std::string& name, const char* symbol) {
  static const char anchor = 0;
  Dl_info library{};
  dladdr(&anchor, &library);
  const auto path =
      std::filesystem::path(library.dli_fname).replace_filename("libskerry_" + name + ".so");
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* address = module ? dlsym(module, symbol) : nullptr;
  if (!address) throw Error(fmt::format("the {} module cannot be loaded: {}", name, dlerror()));
  return address;
}

}  // namespace skerry
