#pragma once

#include "jobs/field.hpp"

namespace skerry::jobs {

/// A request's inputs, read and converted.
struct FieldInputs {
  FieldInputs(const FieldRequest& request, const Execution& execution);

  /// A hash of every value in the data and the model.
  std::uint64_t fingerprint() const;

  Array data;
  Shape shape;
  field::Model model;
  /// Of the data's file, or in a simulation, of the first image file.
  io::ImageHeader header;
  io::ImageFormat format = io::ImageFormat::npy;
  std::vector<Path> files;
  /// The model's options, for the record.
  Json options;
};

}  // namespace skerry::jobs
