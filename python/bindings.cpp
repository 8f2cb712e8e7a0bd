#include "bindings.hpp"

namespace skerry::python {
namespace {

/// Raises the package's own classes. Messages quote users' bytes, which need not be UTF-8.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* name, const Error& error) {
    const nb::object type = nb::module_::import_("skerry.errors").attr(name);
    PyErr_SetObject(type.ptr(), nb::bytes(error.what()).attr("decode")("utf-8", "replace").ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const ConvergenceError& error) {
    raise("ConvergenceError", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

}  // namespace

jobs::Source to_source(nb::handle value) {
  if (value.is_none()) return {};
  if (!nb::ndarray_check(value)) return nb::cast<jobs::Path>(value);
  using View = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
  const auto view = std::make_shared<View>(nb::cast<View>(value));
  const bool narrow = view->dtype() == nb::dtype<float>();
  if (!narrow && view->dtype() != nb::dtype<double>()) throw nb::type_error("expected floats");
  return Array(Shape(view->shape_ptr(), view->shape_ptr() + view->ndim()),
               narrow ? DType::float32 : DType::float64, view->data(), view);
}

nb::object to_numpy(const Array& array) {
  const nb::capsule owner(new Array(array),
                          [](void* held) noexcept { delete static_cast<Array*>(held); });
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  const auto dtype = array.dtype() == DType::float32 ? nb::dtype<float>() : nb::dtype<double>();
  return nb::cast(nb::ndarray<nb::numpy>(array.data<void>(), shape.size(), shape.data(), owner,
                                         nullptr, dtype));
}

}  // namespace skerry::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  nanobind::register_exception_translator(skerry::python::translate);
  module.def("version", skerry::version);
  module.def("instruction_sets", skerry::instruction_sets);
  module.def("use_instruction_set", skerry::use_instruction_set);
  skerry::python::bind_fields(module);
  skerry::python::bind_imaging(module);
  skerry::python::bind_regression(module);
  skerry::python::bind_genomes(module);
  skerry::python::bind_radio_data(module);
}
