#include "jobs/job.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "io/formats.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {

Source source_from_text(const std::string& text) {
  if (const auto number = io::parse_number(text)) return Array(*number);
  return Path(text);
}

std::string to_text(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::size_t choice_index(std::string_view option, const std::string& value,
                         std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, value);
  if (found == names.end()) {
    throw InputError(
        fmt::format("{} must be one of {}, not '{}'", option, fmt::join(names, ", "), value));
  }
  return found - names.begin();
}

Execution on_device(const std::string& name, Execution execution) {
  execution.device =
      choose<Device>("--device", name, std::array<std::string_view, 2>{"cpu", "cuda"});
  return execution;
}

Length parse_length(std::string_view option, const std::string& text) {
  constexpr double degree = std::numbers::pi / 180;
  using enum Length::Unit;
  constexpr std::pair<std::string_view, Length> units[] = {{"", {1, none}},
                                                           {"px", {1, pixels}},
                                                           {"rad", {1, angle}},
                                                           {"deg", {degree, angle}},
                                                           {"arcmin", {degree / 60, angle}},
                                                           {"arcsec", {degree / 3600, angle}},
                                                           {"mas", {degree / 3.6e6, angle}},
                                                           {"uas", {degree / 3.6e9, angle}}};
  for (const auto& [suffix, unit] : units) {
    if (!text.ends_with(suffix)) continue;
    std::string_view digits(text.data(), text.size() - suffix.size());
    if (digits.ends_with(' ')) digits.remove_suffix(1);
    if (const auto number = io::parse_number(digits)) return {*number * unit.value, unit.unit};
  }
  throw InputError(fmt::format(
      "{} must be a number, alone or with deg, arcmin, arcsec, mas, uas, rad or px, not '{}'",
      option, text));
}

double parse_bytes(const std::string& text) {
  std::string_view digits = text;
  for (const std::string_view ending : {"iB", "B", "b"}) {
    if (digits.ends_with(ending)) digits.remove_suffix(ending.size());
  }
  const std::size_t unit =
      digits.empty()
          ? 4
          : std::string_view("KMGT").find(static_cast<char>(std::toupper(digits.back())));
  if (unit < 4) digits.remove_suffix(1);
  const double bytes = std::ldexp(io::parse_number(digits).value_or(0),
                                  unit < 4 ? 10 * (static_cast<int>(unit) + 1) : 0);
  if (!(bytes >= 1 << 20 && bytes < 0x1p60)) {
    throw InputError(fmt::format(
        "--memory-limit must be a size of at least 1M, such as 500M or 4G, not '{}'", text));
  }
  return bytes;
}

PendingPlot::PendingPlot(const Path& path, const std::vector<Path>& inputs) {
  if (path.empty()) return;
  io::check_plottable(path);
  staged_ = staging_.emplace(path, io::Staging::Kind::file, inputs).claim();
}

void PendingPlot::publish(const std::vector<plot::Panel>& panels, const std::string& provenance) {
  if (!staging_) return;
  io::write_figure(staged_, panels, provenance);
  staging_->publish();
}

}  // namespace skerry::jobs
