#include "radio.hpp"

#include "jobs/radio_data.hpp"

namespace skerry::python {

using jobs::RadioRequest;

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
  nb::class_<RadioRequest> request(module, "RadioRequest");
  request.def(nb::init<>());
  bind_visibility_input(request, &RadioRequest::input);
  const auto offer = [&](const char* name, auto function) {
    module.def(name, function, nb::arg("request"), nb::arg("threads"), nb::arg("progress").none());
  };
  offer("radio_read", run<jobs::radio_read, RadioRequest>);
}

}  // namespace skerry::python
