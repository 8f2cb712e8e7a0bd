#include "jobs/radio_sky_planes.hpp"

#include <fmt/format.h>

#include "jobs/run_record.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

bool share_a_grid(const radio::SkyImage& a, const radio::SkyImage& b) {
  return a.values.shape() == b.values.shape() && a.cell == b.cell && a.centre && b.centre &&
         a.centre->ra == b.centre->ra && a.centre->dec == b.centre->dec;
}

}  // namespace

std::vector<SkyInput> with_folders_opened(const std::vector<SkyInput>& inputs) {
  std::vector<SkyInput> opened;
  for (const SkyInput& input : inputs) {
    const auto* folder = std::get_if<Path>(&input.source);
    if (!folder || !std::filesystem::is_directory(*folder)) {
      opened.push_back(input);
      continue;
    }
    std::vector<std::string> models = files_of_last_run(*folder);
    std::erase_if(models, [](const std::string& name) { return !name.starts_with("model"); });
    if (models.empty()) {
      throw InputError(fmt::format("{} is a folder, but not one from `radio image` or `deconvolve`",
                                   folder->string()));
    }
    const auto is_mean = [](const std::string& name) {
      return name.find_first_of("0123456789") == std::string::npos;
    };
    if (!std::ranges::all_of(models, is_mean)) std::erase_if(models, is_mean);
    for (const std::string& name : models) opened.push_back({input.name, *folder / name});
  }
  return opened;
}

std::optional<std::size_t> SkyPlanes::direction_of(const io::SkyFile& file, std::size_t next) {
  if (file.frequency == 0 || file.patches[0].second.images.size() != 1) return std::nullopt;
  const Plane plane = {file.patches[0].second.images[0], file.frequency};
  const auto differs = [&](const Plane& other) {
    return other.frequency != plane.frequency || other.image.stokes != plane.image.stokes;
  };
  for (auto& [direction, planes] : directions_) {
    if (!share_a_grid(planes[0].image, plane.image) || !std::ranges::all_of(planes, differs))
      continue;
    planes.push_back(plane);
    return direction;
  }
  directions_[next] = {plane};
  return std::nullopt;
}

void SkyPlanes::set_bands(std::size_t direction, radio::Sky& sky) const {
  if (!directions_.contains(direction)) return;
  const std::vector<Plane>& planes = directions_.at(direction);
  for (std::size_t i = 0; i < planes.size(); ++i) {
    auto& [lowest, highest] = sky.images[i].band;
    for (const Plane& other : planes) {
      if (other.image.stokes != planes[i].image.stokes) continue;
      const double edge = (other.frequency + planes[i].frequency) / 2;
      if (other.frequency < planes[i].frequency) lowest = std::max(lowest, edge);
      if (other.frequency > planes[i].frequency) highest = std::min(highest, edge);
    }
  }
}

}  // namespace skerry::jobs
