#include "io/npy.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "core/scratch.hpp"
#include "core/small_float.hpp"
#include "io/formats.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

/// What follows a key of the header's dictionary, up to one of `ends`.
std::string_view value_of(std::string_view header, std::string_view key, std::string_view ends) {
  const auto colon = header.find(':', std::min(header.find(key), header.size()));
  const auto start = header.find_first_not_of(" '\"(", std::min(colon, header.size()) + 1);
  if (start == std::string_view::npos) return "?";
  return header.substr(start, header.find_first_of(ends, start) - start);
}

/// The values where they lie in the file, or no array if it cannot be mapped.
Array map_values(const File& file, const NpyLayout& layout, DType dtype) {
  const std::size_t length = layout.offset + element_count(layout.shape) * size_of(dtype);
  const int descriptor = open(file.path().c_str(), O_RDONLY | O_CLOEXEC);
  void* start = mmap(nullptr, length, PROT_READ, MAP_SHARED, descriptor, 0);
  close(descriptor);
  if (start == MAP_FAILED) return {};
  madvise(start, length, MADV_HUGEPAGE);
  return {layout.shape, dtype, static_cast<const char*>(start) + layout.offset,
          std::shared_ptr<void>(start, [length](void* pages) { munmap(pages, length); })};
}

template <class Stored>
Array read_values(const File& file, const NpyLayout& layout) {
  using Widened = std::conditional_t<std::is_arithmetic_v<Stored>, double, float>;
  constexpr Index item = sizeof(Stored);
  const Index count = element_count(layout.shape);
  if (file.size() < layout.offset + count * item) {
    throw InputError(fmt::format(
        "{} is cut off (truncated): {} values need {} bytes, but it has {}", file.path().string(),
        to_string(layout.shape), layout.offset + count * item, file.size()));
  }
  const bool is_plain = std::is_floating_point_v<Stored> && !layout.swapped;
  if (is_plain && layout.offset % item == 0 && ScratchScope::takes(count * item)) {
    if (Array mapped = map_values(file, layout, dtype_of<Stored>)) return mapped;
  }
  Array result(layout.shape,
               item <= 2 || std::is_same_v<Stored, float> ? DType::float32 : DType::float64);
  if (is_plain) {
    file.read(layout.offset, result.bytes());
    return result;
  }
  constexpr Index chunk = 1 << 14;
  std::vector<Stored> stored(chunk);
  std::vector<double> values(chunk);
  for (Index first = 0; first < count; first += chunk) {
    const std::size_t length = std::min(chunk, count - first);
    const auto bytes = std::as_writable_bytes(std::span(stored).first(length));
    file.read(layout.offset + first * item, bytes);
    for (auto at = bytes.begin(); layout.swapped && at != bytes.end(); at += item)
      std::reverse(at, at + item);
    for (std::size_t i = 0; i < length; ++i) values[i] = static_cast<Widened>(stored[i]);
    result.write(first, std::span(values).first(length));
  }
  return result;
}

template <class T>
Array from_fortran_order(const Array& stored) {
  const Shape& shape = stored.shape();
  Array result(shape, stored.dtype());
  const Index columns = shape.back();
  const Index rows = stored.size() / columns;
  constexpr Index tile = 16;
  for (Index first = 0; first < rows; first += tile) {
    const Index count = std::min(tile, rows - first);
    Index targets[tile] = {};
    for (Index i = 0; i < count; ++i) {
      for (Index axis = 0, rest = first + i; axis + 1 < std::ssize(shape); rest /= shape[axis++]) {
        targets[i] = targets[i] * shape[axis] + rest % shape[axis];
      }
    }
    for (Index x = 0; x < columns; ++x) {
      for (Index i = 0; i < count; ++i) {
        result.data<T>()[targets[i] * columns + x] = stored.data<T>()[x * rows + first + i];
      }
    }
  }
  return result;
}

class NpyWriter final : public ImageWriter {
 public:
  NpyWriter(const Path& path, const Shape& shape, DType dtype, std::string_view provenance)
      : file_(path, File::Mode::replace) {
    // The header is a Python expression, so it can carry a comment. NumPy limits it to 10,000
    // bytes.
    std::string header = fmt::format(
        "{{'descr': '<f{}', 'fortran_order': False, 'shape': ({}{}), }} # {:.9000}", size_of(dtype),
        fmt::join(shape, ", "), shape.size() == 1 ? "," : "", provenance);
    header.resize(round_up(std::ssize(header) + 11, 64) - 11, ' ');
    header += '\n';
    file_.append(fmt::format("{}\x01{:c}{:c}{:c}{}", magic, '\0', static_cast<char>(header.size()),
                             static_cast<char>(header.size() >> 8), header));
  }

  void append(const Array& values) override { file_.append(values.bytes()); }

 private:
  File file_;
};

}  // namespace

NpyLayout read_npy_layout(const File& file) {
  const auto damaged = [&] {
    return InputError(fmt::format("{} is not a .npy file, or is damaged", file.path().string()));
  };
  char start[12];
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (std::string_view(start, magic.size()) != magic) throw damaged();
  std::uint32_t length = 0;
  const Index length_bytes = start[6] == 1 ? 2 : 4;
  std::memcpy(&length, start + 8, length_bytes);
  if (length > 1 << 20) throw damaged();
  std::string header(length, ' ');
  file.read(8 + length_bytes, std::as_writable_bytes(std::span(header)));

  const std::string_view type = value_of(header, "descr", "'\"");
  if (type.empty()) throw damaged();
  NpyLayout layout = {8 + length_bytes + length,
                      {},
                      std::string(type.substr(1)),
                      type[0] == '>',
                      value_of(header, "fortran_order", ",}").starts_with("True")};
  for (std::string_view rest = value_of(header, "shape", ")"); !rest.empty();) {
    const auto [end, error] =
        std::from_chars(rest.begin(), rest.end(), layout.shape.emplace_back());
    if (error != std::errc()) throw damaged();
    rest.remove_prefix(std::min(rest.find_first_not_of("L, ", end - rest.begin()), rest.size()));
  }
  return layout;
}

Array read_npy(const Path& path) {
  using Reader = Array (*)(const File&, const NpyLayout&);
  constexpr std::pair<std::string_view, Reader> readers[] = {
      {"f2", read_values<Float16>},      {"f4", read_values<float>},
      {"f8", read_values<double>},       {"b1", read_values<std::uint8_t>},
      {"i1", read_values<std::int8_t>},  {"u1", read_values<std::uint8_t>},
      {"i2", read_values<std::int16_t>}, {"u2", read_values<std::uint16_t>},
      {"i4", read_values<std::int32_t>}, {"u4", read_values<std::uint32_t>},
      {"i8", read_values<std::int64_t>}, {"u8", read_values<std::uint64_t>}};
  const File file(path, File::Mode::read);
  const NpyLayout layout = read_npy_layout(file);
  for (const auto& [type, reader] : readers) {
    if (type != layout.type) continue;
    Array values = reader(file, layout);
    if (!layout.fortran_order || layout.shape.size() < 2 || values.size() == 0) return values;
    return values.dtype() == DType::float32 ? from_fortran_order<float>(values)
                                            : from_fortran_order<double>(values);
  }
  throw InputError(
      fmt::format("{} does not hold plain real numbers: complex, structured, object and text "
                  "arrays are not read",
                  path.string()));
}

std::unique_ptr<ImageWriter> npy_writer(const Path& path, const Shape& shape, DType dtype,
                                        const ImageHeader& header) {
  return std::make_unique<NpyWriter>(path, shape, dtype, header.provenance);
}

}  // namespace skerry::io
