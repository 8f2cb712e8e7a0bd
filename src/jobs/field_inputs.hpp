#pragma once

#include "jobs/field.hpp"

namespace skerry::jobs {

/// The bytes of --memory-limit, if it is given.
std::optional<double> memory_limit_of(const FieldRequest& request);

/// A request's inputs, read and converted.
struct FieldInputs {
  /// With `uses_wavenumbers`, a WCS gives the pixel size even if the model has no need of it.
  FieldInputs(const FieldRequest& request, const Execution& execution,
              bool uses_wavenumbers = false);

  /// The data, and then the further images.
  std::vector<field::Channel> channels() const;
  /// The request's bands, which are noted among the options too.
  field::BandOptions band_options(const FieldRequest& request, bool shear);

  /// A hash of every value in the data and the model.
  std::uint64_t fingerprint() const;

  Array data;
  std::vector<field::Channel> more;
  Shape shape;
  bool knows_pixel_size = false;
  field::Model model;
  /// Of the data's file, or in a simulation, of the first image file.
  io::ImageHeader header;
  io::ImageFormat format = io::ImageFormat::npy;
  std::vector<Path> files;
  /// The model's options, for the record.
  Json options;
};

}  // namespace skerry::jobs
