#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace skerry {

using Index = std::int64_t;
using Shape = std::vector<Index>;

enum class DType { float32, float64 };

template <class T>
constexpr DType dtype_of = sizeof(T) == sizeof(float) ? DType::float32 : DType::float64;

constexpr Index size_of(DType dtype) { return dtype == DType::float32 ? 4 : 8; }

/// The number of elements in a shape. Throws InputError if it is negative or beyond 2^56.
Index element_count(const Shape& shape);

/// A shape as text, such as "128x64".
std::string to_string(const Shape& shape);

/// A contiguous row-major array of real numbers. Copies share their elements.
class Array {
 public:
  /// No array at all; how an optional input is left out.
  Array() = default;
  /// Zeros. Throws InputError if they do not fit in memory.
  Array(Shape shape, DType dtype);
  /// One number, with no axes. It stands for a constant image wherever a model takes an image.
  Array(double value);  // NOLINT(google-explicit-constructor)
  /// A view of the caller's elements, which `owner` keeps alive. Skerry never writes to inputs.
  Array(Shape shape, DType dtype, const void* elements, const std::shared_ptr<const void>& owner);

  template <class T>
  static Array view(const T* elements, Shape shape) {
    return {std::move(shape), dtype_of<T>, elements, nullptr};
  }

  explicit operator bool() const { return elements_ != nullptr; }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  Index size() const { return size_; }
  bool is_number() const { return elements_ && shape_.empty(); }

  /// The elements; `T` must match `dtype()`.
  template <class T>
  T* data() const {
    return static_cast<T*>(elements_.get());
  }
  std::span<std::byte> bytes() const {
    return {data<std::byte>(), static_cast<std::size_t>(size_ * size_of(dtype_))};
  }

  /// One element, by flat index.
  double operator[](Index index) const {
    return dtype_ == DType::float32 ? data<float>()[index] : data<double>()[index];
  }
  /// Copies elements from flat index `first` on. A number is repeated.
  void read(Index first, std::span<double> values) const;
  void write(Index first, std::span<const double> values) const;

  /// The array itself if it has that type, and else a copy that has.
  Array as(DType dtype) const;
  /// The same elements under another shape of equal size.
  Array reshaped(Shape shape) const;
  /// A view of one entry along the first axis.
  Array slice(Index index) const;

 private:
  Shape shape_;
  DType dtype_ = DType::float64;
  Index size_ = 0;
  std::shared_ptr<void> elements_;
};

}  // namespace skerry
