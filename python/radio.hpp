#pragma once

#include "bindings.hpp"
#include "jobs/radio_inputs.hpp"

namespace skerry::python {

/// From a path, a `Visibilities` or a sequence of them. The selection is left empty.
jobs::VisibilityInput to_visibility_input(nb::handle value);

/// A number, a text or a sequence of numbers as the program's text.
std::string selection_text(nb::handle value);

/// Gives a request the attributes vis, field, windows, channels and column.
template <class Request>
void bind_visibility_input(nb::class_<Request>& request, jobs::VisibilityInput Request::*member) {
  request.def_prop_rw(
      "vis", [member](const Request& self) { return (self.*member).path; },
      [member](Request& self, nb::handle value) {
        jobs::VisibilityInput input = to_visibility_input(value);
        input.selection = (self.*member).selection;
        self.*member = std::move(input);
      });
  using Selection = io::VisibilitySelection;
  for (const auto& [name, part] : {std::pair{"field", &Selection::field},
                                   {"windows", &Selection::windows},
                                   {"channels", &Selection::channels},
                                   {"column", &Selection::column}}) {
    request.def_prop_rw(
        name, [member, text = part](const Request& self) { return (self.*member).selection.*text; },
        [member, text = part](Request& self, nb::handle value) {
          (self.*member).selection.*text = selection_text(value);
        });
  }
}

}  // namespace skerry::python
