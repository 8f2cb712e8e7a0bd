#include "io/sky_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "io/fits.hpp"
#include "io/formats.hpp"
#include "io/table.hpp"
#include "skerry/error.hpp"

namespace skerry::io {

radio::SkyImage plain_sky_image(const Array& values, std::optional<double> cell,
                                const std::string& name) {
  if (!cell) throw InputError(fmt::format("{} has no celestial WCS; give --cell", name));
  Array clean(values.shape(), values.dtype());
  std::vector<double> block(4096);
  for (Index first = 0; first < values.size(); first += std::ssize(block)) {
    const auto part = std::span(block).first(std::min(std::ssize(block), values.size() - first));
    values.read(first, part);
    for (double& value : part) {
      if (std::isinf(value)) throw InputError(fmt::format("{} has an infinite pixel", name));
      if (std::isnan(value)) value = 0;
    }
    clean.write(first, part);
  }
  return {clean, *cell};
}

SkyFile read_sky(const Path& path, std::optional<double> cell) {
  if (format_of(path) == ImageFormat::text) return read_source_list(path);
  const Image image = read_image(path);
  const std::string unit = lower_case(image.header.unit);
  if (!unit.empty() && unit != "jy" && !unit.starts_with("jy/pix") && !unit.starts_with("jy pix")) {
    throw InputError(fmt::format("{} is in {}, but a sky model is in Jy/pixel", path.string(),
                                 image.header.unit));
  }
  if (!image.header.pixel_sides)
    return {{{"", {.images = {plain_sky_image(image.values, cell, path.string())}}}}};
  return fits().read_sky_cube(image, path);
}

std::vector<radio::Antenna> read_layout(const Path& path) {
  Table table = read_table(path, {.has_header = false});
  std::erase_if(table.columns, [&](const TableColumn& column) {
    return std::ranges::count(column.texts, "") == table.rows;
  });
  if (table.columns.size() < 3) {
    throw InputError(
        fmt::format("{} needs columns X, Y and Z: ITRF positions in metres", path.string()));
  }
  std::vector<radio::Antenna> antennas;
  const bool has_header =
      std::ranges::all_of(std::span(table.columns).first(3),
                          [](const TableColumn& column) { return std::isnan(column.numbers[0]); });
  for (Index row = has_header ? 1 : 0; row < table.rows; ++row) {
    radio::Antenna antenna = {fmt::format("A{:02}", antennas.size())};
    for (int i = 0; i < 3; ++i) {
      antenna.position[i] = table.columns[i].numbers[row];
      if (std::isfinite(antenna.position[i])) continue;
      throw InputError(fmt::format("{} is not a number; the first three columns are X, Y and Z",
                                   table.place(row, table.columns[i])));
    }
    const auto [x, y, z] = antenna.position;
    if (std::abs(std::hypot(x, y, z) / 6.37e6 - 1) > 0.01) {
      throw InputError(
          fmt::format("line {} of {} is not on the Earth; positions are ITRF X, Y and Z in metres",
                      table.lines[row], path.string()));
    }
    std::size_t next = 3;
    if (next < table.columns.size() && table.columns[next].numbers[row] > 0)
      antenna.diameter = table.columns[next++].numbers[row];
    if (next < table.columns.size()) {
      const TableColumn& names = table.columns[next];
      antenna.name = names.texts.empty() ? fmt::format("{}", names.numbers[row]) : names.texts[row];
    }
    if (std::ranges::count(antennas, antenna.name, &radio::Antenna::name) > 0) {
      throw InputError(fmt::format("line {} of {} repeats the name '{}'", table.lines[row],
                                   path.string(), antenna.name));
    }
    antennas.push_back(antenna);
  }
  return antennas;
}

}  // namespace skerry::io
