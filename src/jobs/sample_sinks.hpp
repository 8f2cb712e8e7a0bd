#pragma once

#include "io/image.hpp"
#include "skerry/streams.hpp"

namespace skerry::jobs {

/// Collects the samples in one array, with the sample as its first axis.
class SamplesInMemory final : public SampleSink {
 public:
  void open(Index count, const Shape& shape, DType dtype) override;
  void write(Index index, const Array& sample) override;
  const Array& samples() const { return samples_; }

 private:
  Array samples_;
};

/// Collects them in a raw file, which a resumed run goes on filling.
class SamplesOnDisk final : public SampleSink {
 public:
  explicit SamplesOnDisk(const io::Path& path) : file_(path, io::File::Mode::update) {}

  void open(Index count, const Shape& shape, DType dtype) override;
  void write(Index index, const Array& sample) override;
  void sync() const { file_.sync(); }
  /// Copies them to an image file, one at a time.
  void export_to(const io::Path& path, const io::ImageHeader& header) const;

 private:
  io::File file_;
  Shape shape_;
  DType dtype_ = DType::float32;
};

}  // namespace skerry::jobs
