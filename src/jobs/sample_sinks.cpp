#include "jobs/sample_sinks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

Shape stacked(Index count, Shape shape) {
  shape.insert(shape.begin(), count);
  return shape;
}

}  // namespace

void SamplesInMemory::open(Index count, const Shape& shape, DType dtype) {
  samples_ = Array(stacked(count, shape), dtype);
}

void SamplesInMemory::write(Index index, const Array& sample) {
  std::ranges::copy(sample.bytes(), samples_.slice(index).bytes().begin());
}

void SamplesOnDisk::open(Index count, const Shape& shape, DType dtype) {
  shape_ = stacked(count, shape);
  dtype_ = dtype;
  constexpr double gib = 1 << 30;
  const auto needed =
      static_cast<double>(2 * element_count(shape_) * size_of(dtype) - file_.size());
  const auto available = static_cast<double>(std::filesystem::space(file_.path()).available);
  if (needed > available) {
    throw InputError(fmt::format(
        "saving {} samples needs {:.1f} GiB of disk while they are written, but {:.1f} GiB is "
        "free; raise --save-every",
        count, needed / gib, available / gib));
  }
}

void SamplesOnDisk::write(Index index, const Array& sample) {
  file_.write(index * std::ssize(sample.bytes()), sample.bytes());
}

void SamplesOnDisk::export_to(const io::Path& path, const io::ImageHeader& header) const {
  const auto writer = io::ImageWriter::create(path, shape_, dtype_, header);
  const Array sample(Shape(shape_.begin() + 1, shape_.end()), dtype_);
  for (Index index = 0; index < shape_[0]; ++index) {
    file_.read(index * std::ssize(sample.bytes()), sample.bytes());
    writer->append(sample);
  }
  writer->finish();
}

}  // namespace skerry::jobs
