#include "genome/firmware_image.hpp"

#include <fmt/format.h>

#include <cstring>

#include "genome/portable/image.hpp"
#include "genome/table.hpp"
#include "skerry/error.hpp"

namespace skerry::genome {

std::string firmware_image(const Model& model, const std::string& provenance,
                           const Execution& execution) {
  const Classifier classifier(model, execution);
  const Table& table = classifier.table();
  const Index rows = Index{1} << (2 * table.shape.k);
  const Index columns = round_up(table.shape.columns(), tile_columns);
  if (rows * columns > largest_image - (Index{1} << 22)) {
    throw InputError(fmt::format("the model's table takes {} MiB; the firmware's flash holds {}",
                                 (rows * columns) >> 20, (largest_image >> 20) - 4));
  }
  std::string image(sizeof(ImageHeader), '\0');
  // Returns the offset. Each part starts on a word and ends with a zero.
  const auto add = [&](const auto& values) {
    const auto offset = static_cast<std::uint32_t>(image.size());
    image.append(reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes());
    image.resize(round_up(std::ssize(image) + 1, 4));
    return offset;
  };
  ImageHeader header{};
  header.magic = ImageHeader::expected_magic;
  header.version = ImageHeader::expected_version;
  header.shape = table.shape;
  table.margins.read(header.margins);
  header.slopes_offset = add(table.signature_slopes.bytes());
  std::vector<std::uint32_t> labels;
  labels.reserve(model.labels.size());
  for (const std::string& label : model.labels) labels.push_back(add(label));
  header.labels_offset = add(labels);
  header.provenance_offset = add(provenance);
  header.tiles_offset = image.size();
  for (Index first = 0; first < columns; first += tile_columns) {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = first; column < first + tile_columns; ++column) {
        image.push_back(static_cast<char>(table.rows[row * table.stride + column] + 128));
      }
    }
  }
  header.size = image.size();
  std::memcpy(image.data(), &header, sizeof header);
  header.checksum = image_checksum(image.data(), header.size);
  std::memcpy(image.data(), &header, sizeof header);
  return image;
}

}  // namespace skerry::genome
