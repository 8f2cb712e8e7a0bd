#pragma once

#include "jobs/radio_imaging.hpp"

// The folders that imaging writes and reads.
namespace skerry::jobs {

inline std::string name_of(radio::Correlation correlation) {
  return std::string(radio::correlation_names[static_cast<int>(correlation)]);
}

/// An image with two axes. A file's name goes into `options` and `files`.
io::Image read_plane(const std::string& option, const Source& source, Json& options,
                     std::vector<Path>& files);

/// What a reduction holds besides its images: the contents of reduction.json.
class Description {
 public:
  Description(const radio::Observation& observation, const radio::ImageGrid& grid,
              Index stokes_count);
  /// Throws InputError unless it is one, of a version that this release reads.
  Description(const std::string& text, const std::string& origin);

  const Json& json() const { return json_; }
  double cell() const { return json_["cell"]; }
  Index stokes_count() const { return json_["stokes_count"]; }
  void add(const radio::Reduction& reduction);
  /// One Stokes parameter's reduction, with images from load(name).
  radio::Reduction load(Index index, const std::function<Array(const std::string&)>& image) const;
  /// The coordinates of an image of that shape.
  std::vector<std::string> cards(const Shape& shape, radio::Correlation stokes,
                                 const radio::SubBand& band) const;
  /// Such as dirty, dirty-Q, dirty-2 or dirty-Q-2.
  std::string name(const std::string& kind, radio::Correlation stokes,
                   const radio::SubBand* band) const;

 private:
  Json json_;
};

/// The images of a job, in its report and, if it has an output, in a folder that appears at the
/// end.
class ImageFolder {
 public:
  /// `extension` is that of the images' files.
  ImageFolder(const ImagingRequest& request, const std::vector<Path>& inputs, Report& report,
              std::string extension = ".fits");

  /// `cards` that name four axes give the file four.
  void add(const std::string& name, const Array& image, std::vector<std::string> cards,
           const std::string& unit);
  void add_text(const std::string& name, const std::string& text);
  void publish(const Execution& execution);
  const std::string& provenance() const { return provenance_; }

 private:
  bool keep_images_;
  Path output_;
  Report& report_;
  std::string extension_;
  std::string provenance_;
  std::optional<io::Staging> staging_;
};

}  // namespace skerry::jobs
