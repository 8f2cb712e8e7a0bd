#include "jobs/radio_inputs.hpp"

#include <fmt/format.h>

#include <numbers>

#include "skerry/error.hpp"

namespace skerry::jobs {

constexpr double degree = std::numbers::pi / 180;

OpenVisibilities open_input(const VisibilityInput& input, io::Purpose purpose,
                            const Execution& execution, bool writable) {
  if (input.opened) return {input.opened, nullptr, input.origin};
  const io::VisibilitySelection& selection = input.selection;
  OpenVisibilities opened;
  if (input.arrays) {
    if (!(selection.field + selection.windows + selection.channels + selection.column).empty())
      throw InputError(
          "field, windows, channels and column select from a file; slice arrays instead");
    opened.source = radio::array_source(*input.arrays);
    return opened;
  }
  auto file = io::open_visibilities(input.path, selection, purpose, writable);
  const radio::Observation& observation = file->observation();
  opened.files = {input.path};
  opened.options = {{"vis", input.path.string()}, {"field", file->field()}};
  if (!file->column().empty()) opened.options["column"] = file->column();
  if (!selection.windows.empty()) opened.options["windows"] = selection.windows;
  if (!selection.channels.empty()) opened.options["channels"] = selection.channels;
  execution.note(fmt::format("reading {}field {} ({}): {} visibilities",
                             file->column().empty() ? "" : "column " + file->column() + " of ",
                             file->field(), observation.object, observation.visibilities));
  for (const std::string& note : file->notes()) execution.note(note);
  opened.file = file.get();
  opened.source = std::move(file);
  return opened;
}

Json to_json(const radio::Observation& observation) {
  Json json = {{"phase_centre",
                {observation.phase_centre.ra / degree, observation.phase_centre.dec / degree}},
               {"frame", observation.frame},
               {"telescope", observation.telescope},
               {"object", observation.object}};
  for (const radio::Antenna& antenna : observation.antennas) {
    json["antenna_names"].push_back(antenna.name);
    json["antenna_positions"].push_back(antenna.position);
  }
  for (const radio::Window& window : observation.windows) {
    Json names;
    for (const radio::Correlation correlation : window.correlations)
      names.push_back(radio::correlation_names[static_cast<int>(correlation)]);
    json["windows"].push_back({{"id", window.id},
                               {"frequencies", window.frequencies},
                               {"widths", window.widths},
                               {"correlations", names}});
  }
  return json;
}

radio::Observation observation_from(const Json& json) {
  radio::Observation observation;
  observation.phase_centre = {json["phase_centre"][0].get<double>() * degree,
                              json["phase_centre"][1].get<double>() * degree};
  constexpr std::string_view frames[] = {"FK5", "FK4", "ICRS"};
  observation.frame = frames[choice_index("frame", json["frame"], frames)];
  observation.telescope = json["telescope"];
  observation.object = json["object"];
  for (std::size_t i = 0; i < json["antenna_names"].size(); ++i)
    observation.antennas.push_back({json["antenna_names"][i], json["antenna_positions"][i]});
  for (const Json& entry : json["windows"]) {
    radio::Window window = {entry["id"], entry["frequencies"], entry["widths"], {}};
    for (const Json& name : entry["correlations"]) {
      window.correlations.push_back(
          choose<radio::Correlation>("a correlation", name, radio::correlation_names));
    }
    observation.windows.push_back(window);
  }
  return observation;
}

void add_visibilities(const radio::VisibilityArrays& arrays, Report& report) {
  report.summary["observation"] = to_json(arrays.observation);
  for (std::size_t i = 0; i < arrays.windows.size(); ++i) {
    const radio::VisibilityArrays::Rows& rows = arrays.windows[i];
    const std::string number = std::to_string(i);
    report.arrays["times_" + number] = rows.times;
    report.arrays["antennas_" + number] = rows.antennas;
    report.arrays["uvw_" + number] = rows.uvw;
    report.arrays["values_" + number] = rows.values;
    report.arrays["weights_" + number] = rows.weights;
  }
}

}  // namespace skerry::jobs
