#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "jobs/field.hpp"
#include "skerry/error.hpp"

namespace nb = nanobind;

namespace skerry {
namespace {

using jobs::FieldRequest;

/// The package has made it None, a path, or a contiguous array of float32 or float64.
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
  const nb::capsule owner(new Array(array), [](void* held) noexcept { delete static_cast<Array*>(held); });
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  const auto dtype = array.dtype() == DType::float32 ? nb::dtype<float>() : nb::dtype<double>();
  return nb::cast(nb::ndarray<nb::numpy>(array.data<void>(), shape.size(), shape.data(), owner, nullptr, dtype));
}

/// Runs a job without the GIL, taking it back now and then for signals and progress.
/// Returns the summary as JSON, the arrays by name, and the notes.
template <auto Job, class Request>
nb::tuple run(const Request& request, int threads, const nb::object& progress) {
  using Clock = std::chrono::steady_clock;
  std::optional<nb::python_error> raised;
  std::vector<std::string> notes;
  auto next_poll = Clock::now() + std::chrono::milliseconds(progress.is_none() ? 50 : 0);
  const auto poll = [&](std::string_view stage, double fraction) {
    if (Clock::now() < next_poll) return;
    next_poll = Clock::now() + std::chrono::milliseconds(50);
    const nb::gil_scoped_acquire held;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!progress.is_none()) progress(std::string(stage), fraction);
    } catch (nb::python_error& error) {
      raised.emplace(std::move(error));
      throw Interrupted();
    }
  };
  jobs::Report report;
  try {
    const nb::gil_scoped_release released;
    report = Job(request, {threads, poll, [&](const std::string& note) { notes.push_back(note); }});
  } catch (const Interrupted&) {
    throw std::move(raised).value();
  }
  const nb::dict arrays;
  for (const auto& [name, array] : report.arrays) arrays[name.c_str()] = to_numpy(array);
  return nb::make_tuple(jobs::to_text(report.summary), arrays, notes);
}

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

void bind_fields(nb::module_& module) {
  nb::class_<FieldRequest> request(module, "FieldRequest");
  request.def(nb::init<>());
  for (const auto& [name, member] : std::initializer_list<std::pair<const char*, jobs::Source FieldRequest::*>>{
           {"data", &FieldRequest::data}, {"noise_var", &FieldRequest::noise_var},
           {"spectrum", &FieldRequest::spectrum}, {"power_map", &FieldRequest::power_map},
           {"mask", &FieldRequest::mask}, {"response", &FieldRequest::response}, {"mean", &FieldRequest::mean}}) {
    request.def_prop_rw(
        name, [source = member](const FieldRequest& self) { return (self.*source).index() != 0; },
        [source = member](FieldRequest& self, nb::handle value) { self.*source = to_source(value); });
  }
  request.def_rw("shape", &FieldRequest::shape)
      .def_rw("d_ell", &FieldRequest::d_ell)
      .def_rw("spectrum_column", &FieldRequest::spectrum_column)
      .def_rw("beam", &FieldRequest::beam)
      .def_rw("pixel_size", &FieldRequest::pixel_size)
      .def_rw("boundary", &FieldRequest::boundary)
      .def_rw("filter_method", &FieldRequest::filter_method)
      .def_rw("sample_method", &FieldRequest::sample_method)
      .def_rw("precision", &FieldRequest::precision)
      .def_rw("device", &FieldRequest::device)
      .def_rw("tolerance", &FieldRequest::tolerance)
      .def_rw("max_iterations", &FieldRequest::max_iterations)
      .def_rw("samples", &FieldRequest::samples)
      .def_rw("chains", &FieldRequest::chains)
      .def_rw("burn_in", &FieldRequest::burn_in)
      .def_rw("save_every", &FieldRequest::save_every)
      .def_rw("seed", &FieldRequest::seed)
      .def_rw("output", &FieldRequest::output)
      .def_rw("plot", &FieldRequest::plot)
      .def_rw("format", &FieldRequest::format)
      .def_rw("checkpoint_every", &FieldRequest::checkpoint_every);
  const auto offer = [&](const char* name, auto function) {
    module.def(name, function, nb::arg("request"), nb::arg("threads"), nb::arg("progress").none());
  };
  offer("field_simulate", run<jobs::field_simulate, FieldRequest>);
  offer("field_filter", run<jobs::field_filter, FieldRequest>);
  offer("field_sample", run<jobs::field_sample, FieldRequest>);
}

}  // namespace
}  // namespace skerry

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  nb::register_exception_translator(skerry::translate);
  module.def("version", skerry::version);
  module.def("instruction_sets", skerry::instruction_sets);
  module.def("use_instruction_set", skerry::use_instruction_set);
  skerry::bind_fields(module);
}
