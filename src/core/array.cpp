#include "skerry/array.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/memory.hpp"
#include "skerry/error.hpp"

namespace skerry {

Index element_count(const Shape& shape) {
  constexpr Index largest = Index{1} << 56;
  Index count = 1;
  for (const Index length : shape) {
    if (length < 0) throw InputError(fmt::format("the shape {} is negative", to_string(shape)));
    if (__builtin_mul_overflow(count, length, &count) || count > largest) {
      throw InputError(fmt::format("the shape {} is too large for any memory", to_string(shape)));
    }
  }
  return count;
}

std::string to_string(const Shape& shape) { return fmt::format("{}", fmt::join(shape, "x")); }

Array::Array(Shape shape, DType dtype)
    : shape_(std::move(shape)), dtype_(dtype), size_(element_count(shape_)) {
  const Index bytes = size_ * size_of(dtype);
  require_memory(static_cast<double>(bytes), fmt::format("an array of {}", to_string(shape_)));
  elements_ = allocate(bytes);
}

Array::Array(double value) : size_(1), elements_(std::make_shared<double>(value)) {}

Array::Array(Shape shape, DType dtype, const void* elements,
             const std::shared_ptr<const void>& owner)
    : shape_(std::move(shape)),
      dtype_(dtype),
      size_(element_count(shape_)),
      elements_(owner, const_cast<void*>(elements)) {}

void Array::read(Index first, std::span<double> values) const {
  if (is_number()) {
    std::fill(values.begin(), values.end(), (*this)[0]);
  } else if (dtype_ == DType::float32) {
    std::copy_n(data<float>() + first, values.size(), values.begin());
  } else {
    std::copy_n(data<double>() + first, values.size(), values.begin());
  }
}

void Array::write(Index first, std::span<const double> values) const {
  if (dtype_ == DType::float32) {
    std::copy(values.begin(), values.end(), data<float>() + first);
  } else {
    std::copy(values.begin(), values.end(), data<double>() + first);
  }
}

Array Array::as(DType dtype) const {
  if (dtype == dtype_) return *this;
  Array copy(shape_, dtype);
  if (dtype == DType::float64) {
    read(0, {copy.data<double>(), static_cast<std::size_t>(size_)});
  } else {
    copy.write(0, {data<double>(), static_cast<std::size_t>(size_)});
  }
  return copy;
}

Array Array::reshaped(Shape shape) const {
  if (element_count(shape) != size_) {
    throw InputError(fmt::format("{} values do not fill the shape {}", size_, to_string(shape)));
  }
  return {std::move(shape), dtype_, elements_.get(), elements_};
}

Array Array::slice(Index index) const {
  const Index offset = index * (size_ / shape_.at(0)) * size_of(dtype_);
  return {Shape(shape_.begin() + 1, shape_.end()), dtype_, data<std::byte>() + offset, elements_};
}

}  // namespace skerry
