#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "jobs/job.hpp"
#include "skerry/error.hpp"
#include "skerry/execution.hpp"

namespace skerry::python {

namespace nb = nanobind;

/// The package has made `value` None, a path, or a contiguous array of float32 or float64.
jobs::Source to_source(nb::handle value);
/// Shares the array's elements.
nb::object to_numpy(const Array& array);

/// Runs a job without the GIL, taking it back now and then for signals and progress.
/// Returns the summary as JSON, the arrays by name, and the notes.
template <auto Job, class Request>
nb::tuple run(const Request& request, int threads, const nb::object& progress) {
  using Clock = std::chrono::steady_clock;
  std::optional<nb::python_error> raised;
  std::vector<std::string> notes;
  constexpr auto interval = std::chrono::milliseconds(50);
  auto next_poll = Clock::now() + interval;
  double last_fraction = -1;
  const auto poll = [&](std::string_view stage, double fraction) {
    const bool news = !progress.is_none() && std::abs(fraction - last_fraction) >= 0.1;
    if (!news && Clock::now() < next_poll) return;
    next_poll = Clock::now() + interval;
    last_fraction = fraction;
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

void bind_fields(nb::module_& module);
void bind_imaging(nb::module_& module);
void bind_regression(nb::module_& module);
void bind_genomes(nb::module_& module);
void bind_radio_data(nb::module_& module);

}  // namespace skerry::python
