#include <nanobind/stl/complex.h>

#include <mutex>

#include "jobs/radio_imaging.hpp"
#include "radio.hpp"

namespace skerry::python {
namespace {

using jobs::ImagingRequest;

template <class T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Array to_array(nb::handle value) { return std::get<Array>(to_source(value)); }

/// An operator keeps working memory, so threads that share it take turns.
template <class Operator>
struct Shared {
  template <class... Arguments>
  explicit Shared(const Arguments&... arguments) : guarded(arguments...) {}

  template <class Use>
  auto use(const Use& use) {
    const nb::gil_scoped_release released;
    const std::lock_guard lock(mutex);
    return use(guarded);
  }

  Operator guarded;
  std::mutex mutex;
};

template <class T>
void bind_operators(nb::module_& module, const std::string& bits) {
  using Gridder = Shared<radio::Gridder<T>>;
  using Complex = std::complex<T>;
  nb::class_<Gridder>(module, ("Gridder" + bits).c_str())
      .def("__init__",
           [](Gridder* self, const Vector<const double>& uvw,
              const Vector<const double>& frequencies, Index width, Index height,
              const std::string& cell, double accuracy, bool w_correction, int threads,
              const std::string& device) {
             const nb::gil_scoped_release released;
             new (self)
                 Gridder(std::span(reinterpret_cast<const std::array<double, 3>*>(uvw.data()),
                                   uvw.size() / 3),
                         std::span(frequencies.data(), frequencies.size()),
                         radio::ImageGrid{width, height, jobs::parse_angle("cell", cell)},
                         radio::GriddingOptions{accuracy, w_correction},
                         jobs::on_device(device, {threads}));
           })
      .def(
          "grid",
          [](Gridder& self, const Vector<const Complex>& values, const Vector<const T>& weights) {
            return to_numpy(self.use([&](auto& gridder) {
              return gridder.grid({values.data(), values.size()}, {weights.data(), weights.size()});
            }));
          })
      .def("degrid", [](Gridder& self, nb::handle image, Index count) {
        const Array given = to_array(image);
        const Array values({count, 2}, dtype_of<T>);
        self.use([&](auto& gridder) {
          gridder.degrid(given, std::span(values.data<Complex>(), count));
        });
        return to_numpy(values);
      });

  using Hessian = Shared<radio::Hessian<T>>;
  nb::class_<Hessian>(module, ("Hessian" + bits).c_str())
      .def("__init__",
           [](Hessian* self, nb::handle psf, const Shape& shape, int threads,
              const std::string& device) {
             const Array given = to_array(psf);
             const nb::gil_scoped_release released;
             new (self) Hessian(given, shape, jobs::on_device(device, {threads}));
           })
      .def("apply", [](Hessian& self, nb::handle image) {
        const Array given = to_array(image);
        return to_numpy(self.use([&](auto& hessian) { return hessian.apply(given); }));
      });
}

}  // namespace

void bind_imaging(nb::module_& module) {
  bind_operators<float>(module, "32");
  bind_operators<double>(module, "64");
  nb::class_<ImagingRequest> request(module, "ImagingRequest");
  request.def(nb::init<>());
  bind_visibility_input(request, &ImagingRequest::input);
  for (const auto& [name, member] : {std::pair{"dirty", &ImagingRequest::dirty},
                                     {"psf", &ImagingRequest::psf},
                                     {"regions", &ImagingRequest::regions}}) {
    request.def_prop_rw(
        name, [source = member](const ImagingRequest& self) { return (self.*source).index() != 0; },
        [source = member](ImagingRequest& self, nb::handle value) {
          self.*source = to_source(value);
        });
  }
  request
      .def_prop_rw(
          "images", [](const ImagingRequest& self) { return self.images.size(); },
          [](ImagingRequest& self, const nb::dict& images) {
            for (const auto& [name, image] : images)
              self.images[nb::cast<std::string>(name)] = to_array(image);
          })
      .def_rw("size", &ImagingRequest::size)
      .def_rw("cell", &ImagingRequest::cell)
      .def_rw("weighting", &ImagingRequest::weighting)
      .def_rw("taper", &ImagingRequest::taper)
      .def_rw("stokes", &ImagingRequest::stokes)
      .def_rw("channels_out", &ImagingRequest::channels_out)
      .def_rw("accuracy", &ImagingRequest::accuracy)
      .def_rw("w_correction", &ImagingRequest::w_correction)
      .def_rw("memory_limit", &ImagingRequest::memory_limit)
      .def_rw("reduced", &ImagingRequest::reduced)
      .def_rw("description", &ImagingRequest::description)
      .def_rw("prior", &ImagingRequest::prior)
      .def_rw("threshold", &ImagingRequest::threshold)
      .def_rw("noise", &ImagingRequest::noise)
      .def_rw("allow_negative", &ImagingRequest::allow_negative)
      .def_rw("beam", &ImagingRequest::beam)
      .def_rw("spectral_terms", &ImagingRequest::spectral_terms)
      .def_rw("max_rounds", &ImagingRequest::max_rounds)
      .def_rw("samples", &ImagingRequest::samples)
      .def_rw("seed", &ImagingRequest::seed)
      .def_rw("device", &ImagingRequest::device)
      .def_rw("output", &ImagingRequest::output)
      .def_rw("plot", &ImagingRequest::plot);
  const auto offer = [&](const char* name, auto function) {
    module.def(name, function, nb::arg("request"), nb::arg("threads"), nb::arg("progress").none());
  };
  offer("radio_reduce", run<jobs::radio_reduce, ImagingRequest>);
  offer("radio_deconvolve", run<jobs::radio_deconvolve, ImagingRequest>);
  offer("radio_image", run<jobs::radio_image, ImagingRequest>);
  module.attr("GRIDDING_ACCURACY") = radio::GriddingOptions().accuracy;
  module.attr("FINEST_FLOAT_ACCURACY") = radio::finest_float_accuracy;
}

}  // namespace skerry::python
