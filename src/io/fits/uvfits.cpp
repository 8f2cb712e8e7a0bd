#include <endian.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>
#include <numbers>
#include <optional>

#include "io/fits/file.hpp"
#include "io/fits/uvfits_flags.hpp"
#include "io/formats.hpp"
#include "io/text.hpp"
#include "io/visibility_rows.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

constexpr double degree = std::numbers::pi / 180;

template <class T>
T from_big_endian(const unsigned char* bytes) {
  std::conditional_t<sizeof(T) == 2, std::uint16_t,
                     std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>
      bits;
  std::memcpy(&bits, bytes, sizeof bits);
  if constexpr (sizeof(T) == 2) bits = be16toh(bits);
  if constexpr (sizeof(T) == 4) bits = be32toh(bits);
  if constexpr (sizeof(T) == 8) bits = be64toh(bits);
  return std::bit_cast<T>(bits);
}

/// An axis of each group's array.
struct Axis {
  Index length = 1;
  Index stride = 0;
  double value = 0;
  double step = 1;
  double pixel = 1;

  double offset(Index index) const { return static_cast<double>(index) + 1 - pixel; }
};

/// One term of a group's parameter. A name that is repeated means a sum.
struct Term {
  Index place;
  double scale;
  double zero;
};
using Parameter = std::vector<Term>;

class Uvfits final : public RowFile {
 public:
  Uvfits(const Path& path, const VisibilitySelection& selection)
      : RowFile(path), file_(open_fits(path)) {
    const std::lock_guard lock(fits_mutex);
    if (!selection.column.empty() && selection.column != "DATA") refuse_columns();
    read_layout();
    find_rows();
    observation_.telescope = text_key("TELESCOP");
    const std::string epoch = text_key("EQUINOX") + text_key("EPOCH");
    if (epoch.starts_with("1950") || epoch.starts_with("B1950") || epoch.starts_with("1.950"))
      observation_.frame = "FK4";
    if (lower_case(text_key("RADESYS")) == "icrs") observation_.frame = "ICRS";
    const std::string date = text_key("DATE-OBS");
    const std::vector<double> offsets = read_field(selection.field);
    read_antennas();
    select_windows(windows(offsets), selection);
    read_flags(date);
    int status = 0;
    check_read(fits_movabs_hdu(file_.get(), 1, nullptr, &status), name_);
  }

  void read_column(const std::string&, const radio::Chunk&,
                   std::vector<std::complex<float>>&) const override {
    refuse_columns();
  }
  std::unique_ptr<radio::VisibilitySink> write_column(const NewColumn&) override {
    throw InputError(
        fmt::format("{} is UVFITS, which has no columns; name a new file with --corrected FILE "
                    "(for apply and predict, -o FILE)",
                    name_));
  }

 private:
  [[noreturn]] void refuse_columns() const {
    throw InputError(fmt::format("{} is UVFITS, which has no columns to choose from", name_));
  }
  [[noreturn]] void refuse(std::string_view reason) const {
    throw InputError(fmt::format("{} cannot be read as UVFITS: {}", name_, reason));
  }

  std::string text_key(const std::string& name) const {
    char text[FLEN_VALUE] = "";
    int status = 0;
    fits_read_key_str(file_.get(), name.c_str(), text, nullptr, &status);
    return status == 0 ? text : "";
  }

  double key(const std::string& name, double otherwise) const {
    double value = 0;
    int status = 0;
    fits_read_key_dbl(file_.get(), name.c_str(), &value, nullptr, &status);
    return status == 0 ? value : otherwise;
  }

  /// CTYPE and PTYPE name a projection after dashes, as in UU---SIN.
  std::string type_key(const std::string& name) const {
    const std::string text = text_key(name);
    return text.substr(0, text.find('-'));
  }

  bool move_to(std::string table, int version = 0) const {
    int status = 0;
    fits_movnam_hdu(file_.get(), ANY_HDU, table.data(), version, &status);
    return status == 0;
  }

  Index table_rows() const { return static_cast<Index>(key("NAXIS2", 0)); }

  int column_number(std::string name) const {
    int status = 0;
    int number = 0;
    return fits_get_colnum(file_.get(), CASEINSEN, name.data(), &number, &status) == 0 ? number : 0;
  }

  /// A cell of the present table, or zeros if it has no such column.
  std::vector<double> numbers(const std::string& column, Index row, Index count) const {
    std::vector<double> values(count);
    int status = 0;
    LONGLONG held = 0;
    if (const int number = column_number(column)) {
      fits_get_coltypell(file_.get(), number, nullptr, &held, nullptr, &status);
      fits_read_col_dbl(file_.get(), number, row + 1, 1, std::min<Index>(count, held), 0,
                        values.data(), nullptr, &status);
    }
    check_read(status, name_);
    return values;
  }

  std::string text(const std::string& column, Index row) const {
    std::string cell(static_cast<std::size_t>(key("NAXIS1", 0)) + FLEN_VALUE, '\0');
    char* start = cell.data();
    int status = 0;
    fits_read_col_str(file_.get(), column_number(column), row + 1, 1, 1, nullptr, &start, nullptr,
                      &status);
    check_read(status, name_);
    return std::string(trimmed(start, " "));
  }

  void read_layout() {
    if (text_key("GROUPS") != "T")
      refuse("it has no random groups, so it is an image, FITS-IDI or a table from FITAB");
    if (text_key("PTYPE1").ends_with("NCP"))
      refuse("its uvw are in the NCP projection; recompute them for SIN");
    bits_ = static_cast<int>(key("BITPIX", 0));
    if (bits_ != -32 && bits_ != -64 && bits_ != 16 && bits_ != 32)
      refuse(fmt::format("its BITPIX is {}", bits_));
    scale_ = key("BSCALE", 1);
    zero_ = key("BZERO", 0);
    if (bits_ > 0) blank_ = key("BLANK", NAN);
    groups_ = static_cast<Index>(key("GCOUNT", 0));
    parameter_count_ = static_cast<Index>(key("PCOUNT", 0));
    if (parameter_count_ < 0 || parameter_count_ > 999) refuse("it has too many parameters");
    for (Index i = 0; i < parameter_count_; ++i) {
      const std::string number = std::to_string(i + 1);
      std::string name = type_key("PTYPE" + number);
      if (name == "_DATE") name = "DATE";
      parameters_[name].push_back({i, key("PSCAL" + number, 1), key("PZERO" + number, 0)});
    }
    Index size = 1;
    for (int i = 2; i <= static_cast<int>(key("NAXIS", 0)); ++i) {
      const std::string number = std::to_string(i);
      const std::string name = type_key("CTYPE" + number);
      const Axis axis = {static_cast<Index>(key("NAXIS" + number, 1)), size,
                         key("CRVAL" + number, 0), key("CDELT" + number, 1),
                         key("CRPIX" + number, 1)};
      if (axis.length != 1 && name != "COMPLEX" && name != "STOKES" && name != "FREQ" &&
          name != "IF")
        refuse(fmt::format("its axis {} ('{}') has the length {}", i, name, axis.length));
      axes_[name] = axis;
      size = element_count({size, axis.length});
    }
    for (const char* name : {"COMPLEX", "STOKES", "FREQ"}) {
      if (!axes_.contains(name)) refuse(fmt::format("it has no {} axis", name));
    }
    for (const char* name : {"UU", "VV", "WW", "DATE"}) {
      if (!parameters_.contains(name)) refuse(fmt::format("it has no {} parameter", name));
    }
    if (parameters_["BASELINE"].empty() && parameters_["ANTENNA2"].empty())
      refuse("it has no BASELINE parameter");
    if (size == 0 || axes_["COMPLEX"].length < 2) refuse("it has no complex values");
    if (axes_["COMPLEX"].length == 2 && parameters_.contains("SCALE"))
      refuse("its values are in AIPS's compressed form");
    parameters_["DATE"][0].zero -= 2400000.5;
    record_bytes_ = (parameter_count_ + size) * (std::abs(bits_) / 8);
    if (groups_ > file_->Fptr->logfilesize / record_bytes_) {
      refuse(fmt::format("it is cut off, as its header claims {:.3g} bytes",
                         1.0 * groups_ * record_bytes_));
    }
  }

  void read_bytes(Index offset, Index count, unsigned char* bytes) const {
    const std::lock_guard lock(fits_mutex);
    int status = 0;
    check_read(fits_read_ext(file_.get(), offset, count, bytes, &status), name_);
  }

  double number(const unsigned char* record, Index place) const {
    if (bits_ == -32) return from_big_endian<float>(record + 4 * place);
    if (bits_ == -64) return from_big_endian<double>(record + 8 * place);
    if (bits_ == 32) return from_big_endian<std::int32_t>(record + 4 * place);
    return from_big_endian<std::int16_t>(record + 2 * place);
  }

  double value(const unsigned char* record, const Parameter& parameter) const {
    double sum = 0;
    for (const Term& term : parameter) sum += number(record, term.place) * term.scale + term.zero;
    return sum;
  }

  /// Calls visit(row, record) on the rows of `runs`. The IFs of the same rows share one reading.
  template <class Visit>
  void for_records(const casa::Runs& runs, const Visit& visit) {
    Index rows = 0;
    for (const casa::Run& run : runs) rows += run.count;
    if (held_ != std::pair(runs[0].first, rows)) {
      records_.resize(rows * record_bytes_);
      Index done = 0;
      for (const casa::Run& run : runs) {
        read_bytes(run.first * record_bytes_, run.count * record_bytes_, &records_[done]);
        done += run.count * record_bytes_;
      }
      held_ = {runs[0].first, rows};
    }
    for (Index row = 0; row < rows; ++row) visit(row, &records_[row * record_bytes_]);
  }

  void find_rows() {
    const Parameter &source = parameters_["SOURCE"], &date = parameters_["DATE"],
                    &setup = parameters_["FREQSEL"];
    const Index block = 1 + (1 << 19) / record_bytes_;
    for (Index first = 0; first < groups_; first += block) {
      for_records({{first, std::min(block, groups_ - first)}}, [&](Index row, auto* record) {
        const Index field = std::max(0L, std::lround(value(record, source)) - 1);
        const Index used = std::max(1L, std::lround(value(record, setup)));
        if (setup_.value_or(used) != used) refuse("it has several frequency set-ups; split it");
        setup_ = used;
        fields_[field].add(first + row, 86400 * value(record, date));
      });
    }
    held_ = {};
  }

  /// Returns the field's offset in frequency for each IF.
  std::vector<double> read_field(const std::string& wanted) {
    observation_.phase_centre = {
        degree * (axes_.contains("RA") ? axes_["RA"].value : key("OBSRA", 0)),
        degree * (axes_.contains("DEC") ? axes_["DEC"].value : key("OBSDEC", 0))};
    std::map<Index, std::string> names;
    std::map<Index, Index> table_row;
    for (const auto& entry : fields_) names[entry.first] = text_key("OBJECT");
    const bool listed = !parameters_["SOURCE"].empty() && move_to("AIPS SU");
    for (Index row = 0; listed && row < table_rows(); ++row) {
      const Index field = std::lround(numbers("ID. NO.", row, 1)[0]) - 1;
      table_row[field] = row;
      if (names.contains(field)) names[field] = text("SOURCE", row);
    }
    select_field(names, wanted);
    if (!table_row.contains(field_)) return std::vector<double>(axes_["IF"].length);
    const Index row = table_row[field_];
    observation_.phase_centre = {degree * numbers("RAEPO", row, 1)[0],
                                 degree * numbers("DECEPO", row, 1)[0]};
    if (numbers("EPOCH", row, 1)[0] == 1950) observation_.frame = "FK4";
    return numbers("FREQOFF", row, axes_["IF"].length);
  }

  /// Each subarray has a table. A station that is in several is one antenna.
  void read_antennas() {
    std::vector<radio::Antenna>& antennas = observation_.antennas;
    for (int subarray = 1; move_to("AIPS AN", subarray); ++subarray) {
      const double x = key("ARRAYX", 0), y = key("ARRAYY", 0), z = key("ARRAYZ", 0);
      // Places relative to an array's centre are turned to its meridian.
      const std::complex<double> turn = std::polar(1.0, std::atan2(y, x));
      const auto earlier = std::ssize(antennas);
      std::vector<std::int32_t>& indices = antenna_indices_.emplace_back();
      for (Index row = 0; row < table_rows(); ++row) {
        const std::vector<double> place = numbers("STABXYZ", row, 3);
        const std::complex<double> level = std::complex(place[0], place[1]) * turn;
        const double mount =
            std::fmin(std::abs(numbers("MNTSTA", row, 1)[0]), uvfits_mounts.size() - 1);
        const radio::Antenna antenna = {text("ANNAME", row),
                                        {x + level.real(), y + level.imag(), z + place[2]},
                                        numbers("DIAMETER", row, 1)[0],
                                        uvfits_mounts[static_cast<std::size_t>(mount)]};
        auto index =
            std::ranges::find(antennas, antenna.name, &radio::Antenna::name) - antennas.begin();
        if (index >= earlier) {
          index = std::ssize(antennas);
          antennas.push_back(antenna);
        }
        const Index station = std::lround(numbers("NOSTA", row, 1)[0]);
        if (station < 0 || station > 1 << 20) refuse("a station's number is out of range");
        indices.resize(std::max(std::ssize(indices), station + 1), -1);
        indices[station] = static_cast<std::int32_t>(index);
      }
    }
    if (antennas.empty()) refuse("it has no antenna table (AIPS AN), or is cut off");
  }

  std::vector<Candidate> windows(const std::vector<double>& offsets) {
    const Axis &bands = axes_["IF"], &channels = axes_["FREQ"], &hands = axes_["STOKES"];
    std::vector<double> starts(bands.length), widths(bands.length), sides(bands.length);
    if (move_to("AIPS FQ")) {
      Index row = 0;
      while (row + 1 < table_rows() && std::lround(numbers("FRQSEL", row, 1)[0]) != setup_) ++row;
      starts = numbers("IF FREQ", row, bands.length);
      widths = numbers("CH WIDTH", row, bands.length);
      sides = numbers("SIDEBAND", row, bands.length);
    } else if (bands.length > 1) {
      refuse("it has several IFs but no frequency table (AIPS FQ), or is cut off");
    }
    std::vector<Candidate> candidates;
    for (Index band = 0; band < bands.length; ++band) {
      double step = sides[band] < 0 && channels.step < 0 ? -std::abs(widths[band]) : widths[band];
      // The header has more digits than the table.
      if (step == 0 || bands.length == 1 || std::abs(step / channels.step - 1) < 1e-6)
        step = channels.step;
      radio::Window window = {band, {}, std::vector<double>(channels.length, step), {}};
      for (Index i = 0; i < channels.length; ++i)
        window.frequencies.push_back(channels.value + starts[band] + offsets[band] +
                                     channels.offset(i) * step);
      for (Index i = 0; i < hands.length; ++i)
        window.correlations.push_back(
            correlation_of(hands.value + hands.offset(i) * hands.step, fits_codes, name_));
      candidates.emplace_back(window, Stored{&fields_[field_], window.row_size() * bands.length});
    }
    return candidates;
  }

  /// As AIPS does, it takes the flag table of the highest version.
  void read_flags(std::string date) {
    int latest = 0, version = -1, status = 0;
    for (int place = 2; fits_movabs_hdu(file_.get(), place, nullptr, &status) == 0; ++place) {
      const int number = static_cast<int>(key("EXTVER", 1));
      if (text_key("EXTNAME") == "AIPS FG" && number >= version)
        std::tie(latest, version) = std::pair(place, number);
    }
    if (latest == 0) return;
    if (date.empty() && move_to("AIPS AN")) date = text_key("RDATE");
    int year = 0, month = 0, day = 0;
    status = 0;
    if (fits_str2date(date.data(), &year, &month, &day, &status) != 0)
      refuse("its flag table counts time from DATE-OBS, which is not a date");
    const std::chrono::sys_days since_1970 = std::chrono::year(year) / month / day;
    const double midnight = 86400.0 * (since_1970.time_since_epoch().count() + 40587);
    check_read(fits_movabs_hdu(file_.get(), latest, nullptr, &status), name_);
    // A file of one source ignores the table's source numbers.
    flags_ = UvfitsFlags(file_.get(), name_, parameters_["SOURCE"].empty() ? 0 : field_ + 1,
                         parameters_["FREQSEL"].empty() ? 0 : setup_.value_or(1), midnight);
    notes_.push_back(fmt::format("version {} of the AIPS flag table is applied", version));
  }

  std::int32_t antenna_index(Index subarray, Index station) const {
    const auto& indices =
        antenna_indices_[std::clamp<Index>(subarray, 0, std::ssize(antenna_indices_) - 1)];
    if (station < 0 || station >= std::ssize(indices) || indices[station] < 0)
      refuse(fmt::format("station {} is not in its antenna table", station));
    return indices[station];
  }

  void read_coordinates(const casa::Runs& runs, radio::Chunk& chunk) {
    const Parameter &date = parameters_["DATE"], &baseline = parameters_["BASELINE"],
                    &first = parameters_["ANTENNA1"], &second = parameters_["ANTENNA2"],
                    &subarray = parameters_["SUBARRAY"];
    const Parameter* uvw[] = {&parameters_["UU"], &parameters_["VV"], &parameters_["WW"]};
    stations_.resize(chunk.rows());
    for_records(runs, [&](Index row, const unsigned char* record) {
      chunk.times[row] = 86400 * value(record, date);
      for (int i = 0; i < 3; ++i)
        chunk.uvw[row][i] = radio::speed_of_light * value(record, *uvw[i]);
      Index p = 0, q = 0, part = 0;
      if (second.empty()) {
        // 256 p + q, or 65536 + 2048 p + q for a large array, and a hundredth for each subarray.
        const Index code = std::lround(100 * value(record, baseline));
        const Index pair = code / 100;
        part = code % 100;
        p = pair > 65536 ? (pair - 65536) / 2048 : pair / 256;
        q = pair % (pair > 65536 ? 2048 : 256);
      } else {
        p = std::lround(value(record, first));
        q = std::lround(value(record, second));
        part = std::lround(value(record, subarray)) - 1;
      }
      chunk.antennas[row] = {antenna_index(part, p), antenna_index(part, q)};
      stations_[row] = {p, q, std::max<Index>(part, 0) + 1};
    });
  }

  template <class Read>
  void read_values(const casa::Runs& runs, radio::Chunk& chunk, const Read& read) {
    const Axis &parts = axes_["COMPLEX"], &hands = axes_["STOKES"], &channels = axes_["FREQ"];
    std::vector<Index> places;
    for (const Index channel : stored_[chunk.window].channels) {
      for (Index hand = 0; hand < hands.length; ++hand) {
        places.push_back(parameter_count_ + channel * channels.stride + hand * hands.stride +
                         observation_.windows[chunk.window].id * axes_["IF"].stride);
      }
    }
    const Index next = parts.stride;
    const bool weighted = parts.length > 2;
    std::complex<float>* values = chunk.values.data();
    float* weights = chunk.weights.data();
    for_records(runs, [&](Index, const unsigned char* record) {
      for (const Index place : places) {
        *values++ = {read(record, place), read(record, place + next)};
        *weights++ = weighted ? read(record, place + 2 * next) : 1;
      }
    });
  }

  void read_rows(const casa::Runs& runs, radio::Chunk& chunk) override {
    read_coordinates(runs, chunk);
    if (bits_ == -32 && scale_ == 1 && zero_ == 0) {
      read_values(runs, chunk, [](const unsigned char* record, Index place) {
        return from_big_endian<float>(record + 4 * place);
      });
    } else {
      read_values(runs, chunk, [&](const unsigned char* record, Index place) {
        const double stored = number(record, place);
        return stored == blank_ ? NAN : static_cast<float>(stored * scale_ + zero_);
      });
    }
    flags_.apply(observation_.windows[chunk.window], stored_[chunk.window].channels, stations_,
                 chunk);
  }

  FitsFile file_;
  int bits_ = 0;
  double scale_ = 1;
  double zero_ = 0;
  double blank_ = NAN;
  Index groups_ = 0;
  Index parameter_count_ = 0;
  Index record_bytes_ = 0;
  std::map<std::string, Parameter> parameters_;
  std::map<std::string, Axis> axes_;
  std::map<Index, RowSet> fields_;
  std::optional<Index> setup_;
  /// By subarray and station number.
  std::vector<std::vector<std::int32_t>> antenna_indices_;
  UvfitsFlags flags_;
  std::vector<UvfitsFlags::Stations> stations_;
  std::vector<unsigned char> records_;
  /// The first row in `records_`, and their count.
  std::pair<Index, Index> held_;
};

}  // namespace

std::unique_ptr<VisibilityFile> open_uvfits(const Path& path,
                                            const VisibilitySelection& selection) {
  return std::make_unique<Uvfits>(path, selection);
}

}  // namespace skerry::io
