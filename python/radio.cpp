#include "radio.hpp"

#include "jobs/radio_selfcal.hpp"

namespace skerry::python {
namespace {

using jobs::RadioRequest;

/// Each row is laid out by `_row` in skerry/radio/_sky.py.
void add_sky(RadioRequest& request, const std::string& name, nb::handle source,
             const std::vector<std::vector<double>>& rows) {
  jobs::SkyInput& sky = request.sky.emplace_back(jobs::SkyInput{name, to_source(source)});
  for (const std::vector<double>& row : rows) {
    sky.components.push_back({.position = {row[0], row[1]},
                              .flux = {row[5], row[6], row[7], row[8]},
                              .spectrum = {row.begin() + 11, row.end()},
                              .logarithmic = row[10] != 0,
                              .reference_frequency = row[9],
                              .major = row[2],
                              .minor = row[3],
                              .orientation = row[4]});
  }
}

void set_gains(RadioRequest& request, nb::handle value) {
  if (!nb::isinstance<nb::tuple>(value)) {
    request.gains = nb::cast<jobs::Path>(value);
    return;
  }
  const auto part = [&](int index) { return std::get<Array>(to_source(value[index])); };
  request.gains = jobs::gains_from(jobs::Json::parse(nb::cast<std::string>(value[0])), part(1),
                                   part(2), part(3));
}

template <class T>
void bind_options(nb::class_<RadioRequest>& request,
                  std::initializer_list<std::pair<const char*, T RadioRequest::*>> options) {
  for (const auto& [name, member] : options) request.def_rw(name, member);
}

}  // namespace

jobs::VisibilityInput to_visibility_input(nb::handle value) {
  const nb::object packed = nb::module_::import_("skerry.radio._data").attr("pack")(value);
  if (!nb::isinstance<nb::tuple>(packed)) return {nb::cast<jobs::Path>(packed)};
  radio::VisibilityArrays arrays = {
      jobs::observation_from(jobs::Json::parse(nb::cast<std::string>(packed[0]))), {}};
  for (const nb::handle window : packed[1]) {
    const auto part = [&](int index) { return std::get<Array>(to_source(window[index])); };
    arrays.windows.push_back({part(0), part(1), part(2), part(3), part(4)});
  }
  return {.path = {}, .arrays = std::move(arrays)};
}

std::string selection_text(nb::handle value) {
  return nb::cast<std::string>(
      nb::module_::import_("skerry.radio._data").attr("selection_text")(value));
}

void bind_radio_data(nb::module_& module) {
  using R = RadioRequest;
  const auto unreadable = [](const R&) { return nb::none(); };
  nb::class_<R> request(module, "RadioRequest");
  request.def(nb::init<>())
      .def("add_sky", add_sky, nb::arg("name"), nb::arg("source").none(), nb::arg("rows"))
      .def("add_model",
           [](R& self, nb::handle value) {
             self.model_arrays.push_back(to_visibility_input(value));
           })
      .def_prop_rw("layout", unreadable,
                   [](R& self, nb::handle value) { self.layout = to_source(value); })
      .def_prop_rw("gains", unreadable, set_gains)
      .def_rw("model_column", &R::model_columns)
      .def_rw("seed", &R::seed);
  bind_visibility_input(request, &R::input);
  bind_options<std::string>(request, {{"cell", &R::cell},
                                      {"extent", &R::extent},
                                      {"ra", &R::ra},
                                      {"dec", &R::dec},
                                      {"hour_angle", &R::hour_angle},
                                      {"integration", &R::integration},
                                      {"frequency", &R::frequency},
                                      {"channel_width", &R::channel_width},
                                      {"correlations", &R::correlations},
                                      {"corrupt", &R::corrupt},
                                      {"phase_scale", &R::phase_scale},
                                      {"time_scale", &R::time_scale},
                                      {"frequency_scale", &R::frequency_scale},
                                      {"solve", &R::solve},
                                      {"interval", &R::interval},
                                      {"method", &R::method},
                                      {"reference", &R::reference},
                                      {"direction", &R::direction},
                                      {"interpolation", &R::interpolation},
                                      {"output_column", &R::output_column},
                                      {"device", &R::device}});
  bind_options<bool>(request, {{"patches", &R::patches},
                               {"autocorrelations", &R::autocorrelations},
                               {"robust", &R::robust},
                               {"save_samples", &R::save_samples},
                               {"apply", &R::apply},
                               {"residual", &R::residual},
                               {"overwrite", &R::overwrite}});
  bind_options<double>(
      request, {{"accuracy", &R::accuracy}, {"noise", &R::noise}, {"min_snr", &R::min_snr}});
  bind_options<std::optional<double>>(
      request, {{"point_source", &R::point_source}, {"amplitude_scale", &R::amplitude_scale}});
  bind_options<Index>(
      request,
      {{"times", &R::times}, {"channel_count", &R::channel_count}, {"rounds", &R::rounds}});
  bind_options<std::optional<Index>>(request, {{"antennas", &R::antennas},
                                               {"samples", &R::samples},
                                               {"max_iterations", &R::max_iterations}});
  bind_options<jobs::Path>(request, {{"save_gains", &R::save_gains},
                                     {"output", &R::output},
                                     {"corrected", &R::corrected},
                                     {"plot", &R::plot}});
  for (const auto& [name, job] : {std::pair("radio_copy", &run<jobs::radio_copy, R>),
                                  {"radio_copy_gains", &run<jobs::radio_copy_gains, R>},
                                  {"radio_simulate", &run<jobs::radio_simulate, R>},
                                  {"radio_predict", &run<jobs::radio_predict, R>},
                                  {"radio_calibrate", &run<jobs::radio_calibrate, R>},
                                  {"radio_apply", &run<jobs::radio_apply, R>}}) {
    module.def(name, job, nb::arg("request"), nb::arg("threads"), nb::arg("progress").none());
  }
  module.def(
      "radio_selfcal",
      [](const R& solving, const jobs::ImagingRequest& imaging, int threads,
         const nb::object& progress) {
        return run<jobs::radio_selfcal>(jobs::SelfcalRequest{solving, imaging}, threads, progress);
      },
      nb::arg("solving"), nb::arg("imaging"), nb::arg("threads"), nb::arg("progress").none());
}

}  // namespace skerry::python
