#pragma once

#include "io/sky_file.hpp"
#include "jobs/radio_data.hpp"

// Imagers write a model as one file for each sub-band and Stokes parameter.
namespace skerry::jobs {

/// Replaces each folder from `radio image` or `deconvolve` by its models.
std::vector<SkyInput> with_folders_opened(const std::vector<SkyInput>& inputs);

/// Tells which images are planes of one sky: those on one grid, at different frequencies or in
/// different Stokes parameters.
class SkyPlanes {
 public:
  /// The direction that a file joins. If there is none, the file starts direction `next`.
  std::optional<std::size_t> direction_of(const io::SkyFile& file, std::size_t next);
  /// Gives each channel to the nearest of a direction's planes.
  void set_bands(std::size_t direction, radio::Sky& sky) const;

 private:
  struct Plane {
    radio::SkyImage image;
    double frequency;
  };
  std::map<std::size_t, std::vector<Plane>> directions_;
};

}  // namespace skerry::jobs
