#include "jobs/field.hpp"

#include "bindings.hpp"

namespace skerry::python {

using jobs::FieldRequest;

void bind_fields(nb::module_& module) {
  nb::class_<FieldRequest> request(module, "FieldRequest");
  request.def(nb::init<>());
  for (const auto& [name, member] :
       std::initializer_list<std::pair<const char*, jobs::Source FieldRequest::*>>{
           {"data", &FieldRequest::data},
           {"noise_var", &FieldRequest::noise_var},
           {"spectrum", &FieldRequest::spectrum},
           {"power_map", &FieldRequest::power_map},
           {"mask", &FieldRequest::mask},
           {"response", &FieldRequest::response},
           {"mean", &FieldRequest::mean},
           {"catalogue", &FieldRequest::catalogue}}) {
    request.def_prop_rw(
        name, [source = member](const FieldRequest& self) { return (self.*source).index() != 0; },
        [source = member](FieldRequest& self, nb::handle value) {
          self.*source = to_source(value);
        });
  }
  for (const auto& [name, member] : {std::pair{"more_data", &FieldRequest::more_data},
                                     {"more_noise", &FieldRequest::more_noise},
                                     {"more_masks", &FieldRequest::more_masks}}) {
    request.def_prop_rw(
        name, [list = member](const FieldRequest& self) { return (self.*list).size(); },
        [list = member](FieldRequest& self, const nb::list& values) {
          for (const nb::handle value : values) (self.*list).push_back(to_source(value));
        });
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
      .def_rw("memory_limit", &FieldRequest::memory_limit)
      .def_rw("save_every", &FieldRequest::save_every)
      .def_rw("seed", &FieldRequest::seed)
      .def_rw("bands", &FieldRequest::bands)
      .def_rw("edges", &FieldRequest::edges)
      .def_rw("shear", &FieldRequest::shear)
      .def_rw("columns", &FieldRequest::columns)
      .def_rw("flip_g1", &FieldRequest::flip_g1)
      .def_rw("flip_g2", &FieldRequest::flip_g2)
      .def_rw("null_tests", &FieldRequest::null_tests)
      .def_rw("messenger_steps", &FieldRequest::messenger_steps)
      .def_rw("lens_samples", &FieldRequest::lens_samples)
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
  offer("field_spectrum", run<jobs::field_spectrum, FieldRequest>);
  offer("lens_map", run<jobs::lens_map, FieldRequest>);
  module.attr("SPECTRUM_SAMPLES") = field::default_spectrum_samples;
}

}  // namespace skerry::python
