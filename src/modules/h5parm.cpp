#include "modules/h5parm.hpp"

#include <hdf5.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <sstream>

#include "core/memory.hpp"
#include "skerry/error.hpp"

namespace skerry {
namespace {

using radio::Gains;
using Names = std::vector<std::string>;

constexpr const char* format_version = "1";
constexpr std::array<std::string_view, 5> axis_names = {"time", "freq", "ant", "dir", "pol"};
std::mutex library_mutex;

/// The library failed; the entry points say at what.
struct Failure {};

void checked(herr_t status) {
  if (status < 0) throw Failure();
}

class Id {
 public:
  explicit Id(hid_t id) : id_(id) {
    if (id < 0) throw Failure();
  }
  Id(const Id&) = delete;
  ~Id() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor)

 private:
  hid_t id_;
};

hid_t text_type(std::size_t length) {
  const hid_t type = H5Tcopy(H5T_C_S1);
  H5Tset_size(type, std::max<std::size_t>(length, 1));
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  return type;
}

void set_attribute(hid_t object, const char* name, const std::string& text) {
  const Id type(text_type(text.size())), space(H5Screate(H5S_SCALAR));
  checked(H5Awrite(Id(H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT)), type,
                   text.c_str()));
}

void write(hid_t group, const char* name, hid_t type, const Shape& shape, const void* values) {
  const std::vector<hsize_t> lengths(shape.begin(), shape.end());
  if (lengths[0] == 0) return;
  const Id space(H5Screate_simple(static_cast<int>(lengths.size()), lengths.data(), nullptr));
  const Id set(H5Dcreate2(group, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Dwrite(set, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
  if (shape.size() == axis_names.size()) set_attribute(set, "AXES", "time,freq,ant,dir,pol");
}

std::size_t longest(const Names& names, std::size_t least) {
  for (const std::string& name : names) least = std::max(least, name.size() + 1);
  return least;
}

void write_names(hid_t group, const char* name, const Names& names) {
  const std::size_t width = longest(names, 1);
  std::string bytes;
  for (const std::string& text : names) bytes += text + std::string(width - text.size(), '\0');
  write(group, name, Id(text_type(width)), {std::ssize(names)}, bytes.data());
}

/// A table with a name and some floats in each row.
void write_places(hid_t group, const char* table, const char* column, const Names& names,
                  std::size_t least_width, const std::vector<float>& numbers) {
  const std::size_t width = longest(names, least_width);
  const hsize_t count = numbers.size() / names.size();
  const std::size_t size = width + count * sizeof(float);
  const Id type(H5Tcreate(H5T_COMPOUND, size));
  checked(H5Tinsert(type, "name", 0, Id(text_type(width))));
  checked(H5Tinsert(type, column, width, Id(H5Tarray_create2(H5T_NATIVE_FLOAT, 1, &count))));
  std::vector<char> bytes(size * names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::ranges::copy(names[i], &bytes[i * size]);
    std::memcpy(&bytes[i * size + width], &numbers[i * count], count * sizeof(float));
  }
  write(group, table, type, {std::ssize(names)}, bytes.data());
}

void write_gains(hid_t file, const Gains& gains, const std::string& provenance) {
  const Id set(H5Gcreate2(file, "sol000", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  set_attribute(set, "h5parm_version", "1.0");
  set_attribute(set, "SKERRY_FORMAT", format_version);
  set_attribute(set, "SKERRY", provenance.substr(0, 60000));
  Names antennas, directions, polarisations;
  std::vector<float> positions, places;
  for (const radio::Antenna& antenna : gains.antennas) {
    antennas.push_back(antenna.name);
    positions.insert(positions.end(), antenna.position.begin(), antenna.position.end());
  }
  for (const radio::Patch& patch : gains.directions) {
    directions.push_back(patch.name);
    places.push_back(static_cast<float>(patch.position.ra));
    places.push_back(static_cast<float>(patch.position.dec));
  }
  for (const radio::Correlation correlation : gains.polarisations)
    polarisations.emplace_back(radio::correlation_names[static_cast<int>(correlation)]);
  write_places(set, "antenna", "position", antennas, 16, positions);
  write_places(set, "source", "dir", directions, 128, places);

  std::vector<double> values(gains.values.size());
  std::vector<float> weights(values.size());
  for (const std::string kind : {"amplitude", "phase"}) {
    const Id table(H5Gcreate2(set, (kind + "000").c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    set_attribute(table, "TITLE", kind);
    const bool is_phase = kind == "phase";
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = is_phase ? arg(gains.values[i]) : abs(gains.values[i]);
      weights[i] = std::isnan(values[i]) ? 0 : 1;
    }
    write(table, "val", H5T_NATIVE_DOUBLE, gains.shape(), values.data());
    write(table, "weight", H5T_NATIVE_FLOAT, gains.shape(), weights.data());
    if (const auto& errors = is_phase ? gains.phase_errors : gains.amplitude_errors;
        !errors.empty())
      write(table, "error", H5T_NATIVE_FLOAT, gains.shape(), errors.data());
    write(table, "time", H5T_NATIVE_DOUBLE, {std::ssize(gains.times)}, gains.times.data());
    write(table, "freq", H5T_NATIVE_DOUBLE, {std::ssize(gains.frequencies)},
          gains.frequencies.data());
    write_names(table, "ant", antennas);
    write_names(table, "dir", directions);
    write_names(table, "pol", polarisations);
    write(table, "time_span", H5T_NATIVE_DOUBLE, {std::ssize(gains.time_spans), 2},
          gains.time_spans.data());
    write(table, "freq_span", H5T_NATIVE_DOUBLE, {std::ssize(gains.frequency_spans), 2},
          gains.frequency_spans.data());
    write(table, "window", H5T_NATIVE_INT64, {std::ssize(gains.windows)}, gains.windows.data());
  }
}

bool has(hid_t group, const std::string& name) {
  return H5Lexists(group, name.c_str(), H5P_DEFAULT) > 0;
}

Index count_in(hid_t space) {
  const hssize_t count = H5Sget_simple_extent_npoints(space);
  if (count < 0 || count > Index{1} << 32) throw Failure();
  return count;
}

/// Strings of a fixed or a variable length, which read(memory) gets in their own type.
template <class Read>
Names read_texts(hid_t type, Index count, const Read& read) {
  Names names;
  if (H5Tget_class(type) != H5T_STRING) throw Failure();
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> texts(count);
    checked(read(texts.data()));
    for (char* text : texts) {
      names.emplace_back(text ? text : "");
      H5free_memory(text);
    }
    return names;
  }
  const std::size_t width = H5Tget_size(type);
  std::vector<char> bytes(count * width);
  checked(read(bytes.data()));
  for (Index i = 0; i < count; ++i)
    names.emplace_back(&bytes[i * width], strnlen(&bytes[i * width], width));
  return names;
}

std::string attribute(hid_t group, const char* object, const char* name) {
  if (H5Aexists_by_name(group, object, name, H5P_DEFAULT) <= 0) return "";
  const Id found(H5Aopen_by_name(group, object, name, H5P_DEFAULT, H5P_DEFAULT));
  const Id type(H5Aget_type(found));
  if (count_in(Id(H5Aget_space(found))) != 1) throw Failure();
  return read_texts(type, 1, [&](void* memory) { return H5Aread(found, type, memory); })[0];
}

Names read_names(hid_t group, const char* name, const char* otherwise) {
  if (!has(group, name)) return {otherwise};
  const Id set(H5Dopen2(group, name, H5P_DEFAULT)), type(H5Dget_type(set));
  return read_texts(type, count_in(Id(H5Dget_space(set))), [&](void* memory) {
    return H5Dread(set, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, memory);
  });
}

/// Empty if there is no such data set. `T` is made of doubles.
template <class T = double>
std::vector<T> read_numbers(hid_t group, const char* name) {
  if (!has(group, name)) return {};
  const Id set(H5Dopen2(group, name, H5P_DEFAULT));
  const std::size_t bytes = count_in(Id(H5Dget_space(set))) * sizeof(double);
  if (bytes % sizeof(T) != 0) throw Failure();
  std::vector<T> values(bytes / sizeof(T));
  checked(H5Dread(set, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  return values;
}

/// Builds the file at the start of `bytes`, so that no copy is needed, and returns its size.
std::size_t encode(const Gains& gains, const std::string& provenance, std::string& bytes) {
  H5FD_file_image_callbacks_t memory = {};
  memory.image_realloc = [](void*, std::size_t size, H5FD_file_image_op_t, void* owner) -> void* {
    auto& image = *static_cast<std::string*>(owner);
    image.resize(size);
    return image.data();
  };
  memory.image_free = [](void*, H5FD_file_image_op_t, void*) { return 0; };
  memory.udata_copy = [](void* owner) { return owner; };
  memory.udata_free = [](void*) { return 0; };
  memory.udata = &bytes;
  const Id access(H5Pcreate(H5P_FILE_ACCESS));
  const std::size_t room = (1 << 17) + 32 * gains.values.size() + 64 * gains.times.size();
  checked(H5Pset_fapl_core(access, room, false));
  checked(H5Pset_file_image_callbacks(access, &memory));
  // The library would read any file of this name.
  const Id file(H5Fcreate("/dev/null/gains", H5F_ACC_TRUNC, H5P_DEFAULT, access));
  write_gains(file, gains, provenance);
  checked(H5Fflush(file, H5F_SCOPE_GLOBAL));
  const ssize_t size = H5Fget_file_image(file, nullptr, 0);
  if (size < 0) throw Failure();
  return size;
}

Names members_of(hid_t group) {
  Names names;
  for (std::array<char, 256> text = {};
       H5Lget_name_by_idx(group, ".", H5_INDEX_NAME, H5_ITER_INC, names.size(), text.data(),
                          text.size(), H5P_DEFAULT) >= 0;)
    names.emplace_back(text.data());
  return names;
}

class Reader {
 public:
  Reader(const std::string& path, Gains& gains) : path_(path), gains_(gains) {}

  void read(hid_t file, Names& ignored) {
    ignored = members_of(file);
    const std::string chosen = ignored.size() == 1 ? ignored[0] : "sol000";
    if (std::erase(ignored, chosen) == 0) refuse("it has neither sol000 nor just one other set");
    const Id set(H5Gopen2(file, chosen.c_str(), H5P_DEFAULT));
    const std::string version = attribute(set, ".", "SKERRY_FORMAT");
    if (!version.empty() && version != format_version) {
      refuse("it is of version " + version + ", from a newer Skerry; this one reads version " +
             format_version);
    }
    for (const std::string& name : members_of(set)) {
      if (name == "amplitude000" || name == "phase000") {
        read_table(Id(H5Gopen2(set, name.c_str(), H5P_DEFAULT)), name == "phase000");
      } else if (name != "antenna" && name != "source") {
        ignored.push_back((chosen + "/").append(name));
      }
    }
    if (gains_.values.empty()) refuse("its " + chosen + " has neither amplitude000 nor phase000");
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    throw InputError(path_ + " cannot be read as gains: " + reason);
  }

  /// HDF5 lets a small file claim arrays of any size.
  void check_size(hid_t table) const {
    double bytes = 0;
    for (const std::string& name : members_of(table)) {
      const Id member(H5Oopen(table, name.c_str(), H5P_DEFAULT));
      if (H5Iget_type(member) != H5I_DATASET) continue;
      const Id type(H5Dget_type(member));
      const std::size_t each = H5Tget_class(type) == H5T_STRING ? 128 + H5Tget_size(type) : 16;
      bytes += static_cast<double>(each) *
               static_cast<double>(H5Sget_simple_extent_npoints(Id(H5Dget_space(member))));
    }
    require_memory(bytes, "reading " + path_);
  }

  Gains read_axes(hid_t table) const {
    Gains axes = {read_numbers(table, "time"), read_numbers(table, "freq"),
                  read_numbers<Gains::Span>(table, "time_span"),
                  read_numbers<Gains::Span>(table, "freq_span")};
    if (axes.times.empty()) axes.times = {0};
    if (axes.frequencies.empty()) {
      axes.frequencies = {0};
      axes.frequency_spans = {{0, HUGE_VAL}};
    }
    for (const double window : read_numbers(table, "window"))
      axes.windows.push_back(std::lround(window));
    if (!has(table, "ant")) refuse("it has no axis of antennas");
    for (const std::string& name : read_names(table, "ant", "")) axes.antennas.push_back({name});
    for (std::string name : read_names(table, "dir", "sky")) {
      if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
      axes.directions.push_back({name});
    }
    for (const std::string& name : read_names(table, "pol", "I")) {
      const auto* found = std::ranges::find(radio::correlation_names, name);
      if (found == std::end(radio::correlation_names)) refuse("it has the polarisation " + name);
      axes.polarisations.push_back(
          static_cast<radio::Correlation>(found - radio::correlation_names));
    }
    return axes;
  }

  /// The file's step along each of our axes.
  Shape strides_of(hid_t table) const {
    const Shape shape = gains_.shape();
    Shape strides(shape.size());
    std::istringstream names(attribute(table, "val", "AXES"));
    for (std::string name; std::getline(names, name, ',');) {
      const auto axis = std::ranges::find(axis_names, name) - axis_names.begin();
      if (axis == std::ssize(shape) || strides[axis] != 0) refuse("it has the axis '" + name + "'");
      for (Index& stride : strides) stride *= shape[axis];
      strides[axis] = 1;
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (strides[axis] == 0 && shape[axis] > 1) refuse("its AXES attribute leaves out an axis");
    }
    return strides;
  }

  void read_table(hid_t table, bool is_phase) {
    check_size(table);
    const Gains axes = read_axes(table);
    const bool first = gains_.values.empty();
    if (first) gains_ = axes;
    const auto same_names = [](const auto& a, const auto& b) { return a.name == b.name; };
    if (axes.times != gains_.times || axes.frequencies != gains_.frequencies ||
        axes.polarisations != gains_.polarisations ||
        !std::ranges::equal(axes.antennas, gains_.antennas, same_names) ||
        !std::ranges::equal(axes.directions, gains_.directions, same_names))
      refuse("its amplitudes and phases have different axes");
    const Shape shape = gains_.shape(), strides = strides_of(table);
    const std::vector<double> values = read_numbers(table, "val"),
                              weights = read_numbers(table, "weight"),
                              errors = read_numbers(table, "error");
    double expected = 1;
    for (const Index length : shape) expected *= static_cast<double>(length);
    if (static_cast<double>(values.size()) != expected || weights.size() != values.size() ||
        values.empty())
      refuse("its values or weights do not fit its axes");
    gains_.values.resize(values.size(), 1);
    std::vector<float>& deviations = is_phase ? gains_.phase_errors : gains_.amplitude_errors;
    for (Index i = 0; i < std::ssize(values); ++i) {
      Index place = 0;
      for (Index axis = std::ssize(shape) - 1, rest = i; axis >= 0; rest /= shape[axis--])
        place += rest % shape[axis] * strides[axis];
      const double value = weights[place] > 0 && std::isfinite(values[place]) ? values[place] : NAN;
      // Phases alone say nothing of leakage.
      if (first && is_phase && shape[4] == 4 && (i % 4 == 1 || i % 4 == 2)) gains_.values[i] = 0;
      gains_.values[i] *= std::complex<float>(is_phase ? std::polar(1.0, value) : value);
      if (errors.size() == values.size()) deviations.push_back(static_cast<float>(errors[place]));
    }
  }

  const std::string& path_;
  Gains& gains_;
};

}  // namespace
}  // namespace skerry

void skerry_read_h5parm(const std::string& path, skerry::radio::Gains& gains,
                        std::vector<std::string>& ignored) {
  const std::lock_guard lock(skerry::library_mutex);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  try {
    const skerry::Id file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
    skerry::Reader(path, gains).read(file, ignored);
  } catch (const skerry::Failure&) {
    throw skerry::InputError(path +
                             " is not an H5parm, or is cut off, open for writing, or compressed "
                             "with a filter that HDF5 lacks");
  }
}

// It is built in memory, since HDF5 crashes at exit once it has failed to close a file.
void skerry_encode_h5parm(const skerry::radio::Gains& gains, const std::string& provenance,
                          std::string& bytes) {
  const std::lock_guard lock(skerry::library_mutex);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  try {
    bytes.resize(skerry::encode(gains, provenance, bytes));
  } catch (const skerry::Failure&) {
    throw skerry::Error("HDF5 cannot hold these gains");
  }
}
