#include <endian.h>
#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numbers>

#include "io/fits/file.hpp"
#include "io/formats.hpp"
#include "io/staging.hpp"
#include "io/visibility_rows.hpp"
#include "skerry/error.hpp"
#include "skerry/execution.hpp"

namespace skerry::io {
namespace {

constexpr double degree = std::numbers::pi / 180;
constexpr const char* parameter_names[] = {"UU", "VV", "WW", "BASELINE", "DATE", "DATE", "INTTIM"};
constexpr Index parameter_count = std::size(parameter_names);

[[noreturn]] void refuse(std::string_view need) {
  throw InputError(fmt::format("UVFITS needs {}; write a Measurement Set (.ms) instead", need));
}

int code_of(radio::Correlation correlation) { return fits_codes[static_cast<int>(correlation)]; }

double step_of(const radio::Window& window) {
  if (window.channels() == 1) return window.widths[0] > 0 ? window.widths[0] : 1;
  return (window.frequencies.back() - window.frequencies[0]) /
         static_cast<double>(window.channels() - 1);
}

/// The codes of the correlations in the order of the file, which must be regular.
std::vector<int> stokes_axis(const radio::Observation& observation) {
  const radio::Window& first = observation.windows[0];
  for (const radio::Window& window : observation.windows) {
    if (window.channels() != first.channels() || window.correlations != first.correlations ||
        window.row_counts != first.row_counts)
      refuse("the same rows, correlations and number of channels in every window");
    for (Index i = 0; i < window.channels(); ++i) {
      const double regular = window.frequencies[0] + static_cast<double>(i) * step_of(window);
      if (std::abs(window.frequencies[i] / regular - 1) > 1e-9) refuse("evenly spaced channels");
    }
  }
  if (observation.antennas.size() > 2047) refuse("at most 2047 antennas");
  std::vector<int> codes(first.correlations.size());
  std::ranges::transform(first.correlations, codes.begin(), code_of);
  std::ranges::sort(codes, {}, [](int code) { return std::abs(code); });
  for (std::size_t i = 2; i < codes.size(); ++i) {
    if (codes[i] - codes[i - 1] != codes[1] - codes[0]) refuse("a regular set of correlations");
  }
  return codes;
}

class NewUvfits final : public radio::VisibilitySink {
 public:
  NewUvfits(const Path& path, const radio::Observation& observation, const std::string& provenance)
      : name_(path.string()),
        observation_(observation),
        codes_(stokes_axis(observation)),
        day_(std::floor(observation.start / 86400)),
        interval_(integration_time(observation)),
        digests_(observation.windows.size()),
        staging_(path, Staging::Kind::file, {}) {
    const std::lock_guard lock(fits_mutex);
    fitsfile* created = nullptr;
    fits_create_diskfile(&created, staging_.claim().c_str(), &status_);
    file_.reset(created);
    check();
    write_header();
    fits_write_history(created, provenance.c_str(), &status_);
    fits_set_hdustruc(created, &status_);
    check();
  }

  void write(const radio::Chunk& chunk) override {
    const Index size = observation_.windows[0].row_size(), hands = std::ssize(codes_);
    const Index bands = std::ssize(observation_.windows);
    const Index record = parameter_count + 3 * size * bands;
    std::vector<Index> places;
    for (const int code : codes_) {
      const auto& ours = observation_.windows[0].correlations;
      places.push_back(std::ranges::find(ours, code, code_of) - ours.begin());
    }
    words_.clear();
    for (Index row = 0; row < chunk.rows(); ++row) {
      add_parameters(chunk, row);
      if (chunk.window > 0) words_.clear();
      for (Index cell = row * size; cell < (row + 1) * size; cell += hands) {
        for (const Index place : places) {
          const std::complex<float> value = chunk.values[cell + place];
          const bool finite = std::isfinite(value.real() + value.imag());
          add({finite ? value.real() : 0, finite ? value.imag() : 0, chunk.weights[cell + place]});
        }
      }
      if (bands == 1) continue;
      const Index start = chunk.window > 0 ? parameter_count + 3 * size * chunk.window : 0;
      gather(chunk.first + row, start, record);
      words_.clear();
    }
    if (bands == 1) store(words_, chunk.first * record);
  }

  void finish() override {
    if (std::ranges::count(digests_, digests_[0]) != std::ssize(digests_))
      refuse("the same rows in every window");
    const std::lock_guard lock(fits_mutex);
    write_frequencies();
    write_antennas();
    status_ = close_written(std::move(file_), status_);
    check();
    staging_.publish();
  }

 private:
  void check() const {
    if (status_ != 0) throw Error(fmt::format("cannot write {}: {}", name_, status_text(status_)));
  }

  void add(std::initializer_list<double> values) {
    for (const double value : values)
      words_.push_back(htobe32(std::bit_cast<std::uint32_t>(static_cast<float>(value))));
  }

  void add_parameters(const radio::Chunk& chunk, Index row) {
    for (const double length : chunk.uvw[row]) add({length / radio::speed_of_light});
    const int p = chunk.antennas[row][0] + 1, q = chunk.antennas[row][1] + 1;
    const double days = chunk.times[row] / 86400 - day_;
    const double coarse = std::round(days * 1024) / 1024;
    const int baseline = observation_.antennas.size() < 256 ? 256 * p + q : 65536 + 2048 * p + q;
    add({static_cast<double>(baseline), coarse, days - coarse, interval_});
    std::uint64_t& digest = digests_[chunk.window];
    for (const std::uint32_t word : std::span(words_).last(parameter_count))
      digest = digest * 0x100000001b3 + word;
  }

  void store(std::vector<std::uint32_t>& words, Index place) {
    const std::lock_guard lock(fits_mutex);
    fits_write_ext(file_.get(), 4 * place, 4 * std::ssize(words), words.data(), &status_);
    check();
  }

  /// Takes one window's part of a row. Small writes are slow, so rows wait in blocks until they are
  /// whole, unless too many are waiting.
  void gather(Index row, Index start, Index record) {
    constexpr Index block_words = 1 << 18, most_words = 1 << 26;
    const Index rows = 1 + block_words / record, first = row / rows * rows;
    const auto [found, is_new] = blocks_.try_emplace(first);
    Block& block = found->second;
    if (is_new) {
      block.missing = std::min(rows, observation_.windows[0].rows() - first) * record;
      if (waiting_ < most_words) block.words.resize(block.missing);
      waiting_ += std::ssize(block.words);
    }
    if (block.words.empty()) {
      store(words_, row * record + start);
    } else {
      std::ranges::copy(words_, &block.words[(row - first) * record + start]);
    }
    block.missing -= std::ssize(words_);
    if (block.missing > 0) return;
    if (!block.words.empty()) store(block.words, first * record);
    waiting_ -= std::ssize(block.words);
    blocks_.erase(found);
  }

  void key(const std::string& name, double value) {
    fits_update_key_dbl(file_.get(), name.c_str(), value, -17, nullptr, &status_);
  }
  void key(const std::string& name, std::string text) {
    std::ranges::replace_if(
        text, [](char c) { return c < ' ' || c > '~'; }, '?');
    fits_update_key_str(file_.get(), name.c_str(), text.c_str(), nullptr, &status_);
  }
  void count_key(const char* name, Index value) {
    fits_update_key_lng(file_.get(), name, value, nullptr, &status_);
  }

  std::string date() const {
    return fmt::format("{:%Y-%m-%d}", fmt::gmtime(static_cast<std::time_t>(day_ - 40587) * 86400));
  }

  void write_header() {
    const radio::Window& window = observation_.windows[0];
    long lengths[] = {0, 3, std::ssize(codes_), window.channels(), std::ssize(observation_.windows),
                      1, 1};
    fits_write_grphdr(file_.get(), 1, FLOAT_IMG, 7, lengths, parameter_count, window.rows(), 1,
                      &status_);
    const double ra = observation_.phase_centre.ra / degree,
                 dec = observation_.phase_centre.dec / degree;
    const std::tuple<const char*, double, double> axes[] = {
        {"COMPLEX", 1, 1},
        {"STOKES", codes_[0], codes_.size() > 1 ? codes_[1] - codes_[0] : -1},
        {"FREQ", window.frequencies[0], step_of(window)},
        {"IF", 1, 1},
        {"RA", ra < 0 ? ra + 360 : ra, 1},
        {"DEC", dec, 1}};
    for (int number = 2; const auto& [type, value, step] : axes) {
      key(fmt::format("CTYPE{}", number), type);
      key(fmt::format("CRVAL{}", number), value);
      key(fmt::format("CDELT{}", number), step);
      key(fmt::format("CRPIX{}", number++), 1);
    }
    for (int number = 1; number <= parameter_count; ++number) {
      key(fmt::format("PTYPE{}", number), parameter_names[number - 1]);
      key(fmt::format("PSCAL{}", number), 1);
      key(fmt::format("PZERO{}", number), number == 5 ? day_ + 2400000.5 : 0);
    }
    key("OBJECT", observation_.object);
    key("TELESCOP", observation_.telescope);
    key("INSTRUME", observation_.telescope);
    key("DATE-OBS", date());
    key("BUNIT", "Jy");
    key("RADESYS", observation_.frame);
    key("EPOCH", observation_.frame == "FK4" ? 1950 : 2000);
    key("CREATOR", "skerry " + version());
  }

  /// Each column has a name and a form.
  void add_table(const char* name, const std::vector<std::array<std::string, 2>>& columns) {
    fits_create_tbl(file_.get(), BINARY_TBL, 0, 0, nullptr, nullptr, nullptr, name, &status_);
    for (int number = 1; auto [title, form] : columns)
      fits_insert_col(file_.get(), number++, title.data(), form.data(), &status_);
    count_key("EXTVER", 1);
    count_key("NO_IF", std::ssize(observation_.windows));
  }

  void put(int column, Index row, Index place, std::vector<double> values) {
    fits_write_col_dbl(file_.get(), column, row + 1, place + 1, std::ssize(values), values.data(),
                       &status_);
  }
  void put(int column, Index row, std::string text) {
    char* start = text.data();
    fits_write_col_str(file_.get(), column, row + 1, 1, 1, &start, &status_);
  }

  void write_frequencies() {
    const std::string count = std::to_string(observation_.windows.size());
    add_table("AIPS FQ", {{"FRQSEL", "1J"},
                          {"IF FREQ", count + "D"},
                          {"CH WIDTH", count + "E"},
                          {"TOTAL BANDWIDTH", count + "E"},
                          {"SIDEBAND", count + "J"}});
    put(1, 0, 0, {1});
    for (Index band = 0; const radio::Window& window : observation_.windows) {
      const double step = step_of(window);
      put(2, 0, band, {window.frequencies[0] - observation_.windows[0].frequencies[0]});
      put(3, 0, band, {step});
      put(4, 0, band, {std::abs(step) * static_cast<double>(window.channels())});
      put(5, 0, band++, {step < 0 ? -1.0 : 1.0});
    }
  }

  void write_antennas() {
    std::size_t longest = 8;
    for (const radio::Antenna& antenna : observation_.antennas)
      longest = std::max(longest, antenna.name.size());
    add_table("AIPS AN", {{"ANNAME", fmt::format("{}A", longest)},
                          {"STABXYZ", "3D"},
                          {"NOSTA", "1J"},
                          {"MNTSTA", "1J"},
                          {"DIAMETER", "1E"},
                          {"POLTYA", "1A"},
                          {"POLTYB", "1A"},
                          {"STAXOF", "1E"},
                          {"POLAA", "1E"},
                          {"POLAB", "1E"},
                          {"ORBPARM", "0D"},
                          {"POLCALA", "0E"},
                          {"POLCALB", "0E"}});
    for (const char* name : {"ARRAYX", "ARRAYY", "ARRAYZ", "POLARX", "POLARY", "UT1UTC", "DATUTC"})
      key(name, 0.0);
    for (const char* name : {"NUMORB", "NOPCAL"}) count_key(name, 0);
    count_key("FREQID", 1);
    constexpr double degrees_per_day = 360.98564736629;
    key("GSTIA0", std::fmod(280.46061837 + degrees_per_day * (day_ - 51544.5) + 360e5, 360));
    key("DEGPDY", degrees_per_day);
    key("FREQ", observation_.windows[0].frequencies[0]);
    key("RDATE", date());
    // AIPS Memo 117 spells it both ways.
    for (const char* name : {"TIMSYS", "TIMESYS"}) key(name, "UTC");
    key("XYZHAND", "RIGHT");
    key("POLTYPE", codes_[0] < -4 ? "X-Y LIN" : "APPROX");
    key("FRAME", "ITRF");
    key("ARRNAM", observation_.telescope);
    const bool linear = codes_[0] < -4;
    for (Index row = 0; const radio::Antenna& antenna : observation_.antennas) {
      put(1, row, antenna.name);
      put(2, row, 0, {antenna.position.begin(), antenna.position.end()});
      put(3, row, 0, {static_cast<double>(row + 1)});
      const auto* mount = std::ranges::find(uvfits_mounts, lower_case(antenna.mount), lower_case);
      put(4, row, 0, {static_cast<double>((mount - uvfits_mounts.begin()) % uvfits_mounts.size())});
      put(5, row, 0, {antenna.diameter});
      put(10, row, 0, {linear ? 90.0 : 0.0});
      put(6, row, linear ? "X" : "R");
      put(7, row++, linear ? "Y" : "L");
    }
  }

  std::string name_;
  radio::Observation observation_;
  std::vector<int> codes_;
  double day_;
  double interval_;
  /// Of each window's rows, which must agree.
  std::vector<std::uint64_t> digests_;
  Staging staging_;
  FitsFile file_;
  int status_ = 0;
  std::vector<std::uint32_t> words_;
  struct Block {
    std::vector<std::uint32_t> words;
    Index missing = 0;
  };
  /// By their first rows, and the words in all of them.
  std::map<Index, Block> blocks_;
  Index waiting_ = 0;
};

bool made_by_skerry(const Path& path) {
  const std::lock_guard lock(fits_mutex);
  char creator[FLEN_VALUE] = "";
  int status = 0;
  fits_read_key_str(open_fits(path).get(), "CREATOR", creator, nullptr, &status);
  return std::string_view(creator).starts_with("skerry");
}

}  // namespace

std::unique_ptr<radio::VisibilitySink> create_uvfits(const Path& path,
                                                     const radio::Observation& observation,
                                                     const std::string& provenance,
                                                     bool overwrite) {
  if (!overwrite && std::filesystem::is_regular_file(path) &&
      std::filesystem::file_size(path) > 0 && !made_by_skerry(path))
    refuse_to_replace(path);
  return std::make_unique<NewUvfits>(path, observation, provenance);
}

}  // namespace skerry::io
