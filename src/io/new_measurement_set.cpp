#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>

#include "io/staging.hpp"
#include "io/visibility_rows.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

namespace fs = std::filesystem;
using Element = casa::Table::Element;

/// Adds a row to a table, and sets its cells.
class Row {
 public:
  explicit Row(casa::Table& table) : table_(table), row_(table.rows()) { table.add_rows(1); }

  Row& number(const char* column, double value) { return cell(column, {value}, {}); }
  Row& list(const char* column, const std::vector<double>& values) {
    return cell(column, values, {std::ssize(values)});
  }
  Row& cell(const char* column, const std::vector<double>& values, const casa::CellShape& shape) {
    table_.set(column, row_, values, shape);
    return *this;
  }
  Row& text(const char* column, const std::string& value) {
    table_.set_text(column, row_, value);
    return *this;
  }

 private:
  casa::Table& table_;
  Index row_;
};

class NewSet final : public radio::VisibilitySink {
 public:
  NewSet(const Path& path, const radio::Observation& observation, const std::string& provenance)
      : path_(path),
        staging_(path.string() + ".new", Staging::Kind::file, {}),
        staged_(staging_.claim()),
        observation_(observation),
        interval_(integration_time(observation)) {
    double bytes = 0;
    for (const radio::Window& window : observation.windows)
      bytes += static_cast<double>(window.rows()) *
               (40 + 12.125 * static_cast<double>(window.row_size()));
    require_space(path.parent_path(), bytes);
    table_ = open_table(staged_, true, true);
    const casa::CellShape shape = shape_of(observation.windows[0]);
    const bool fixed = std::ranges::all_of(observation.windows, [&](const radio::Window& window) {
      return shape_of(window) == shape;
    });
    table_->add_column("DATA", Element::complex, shape, fixed);
    table_->add_column("WEIGHT_SPECTRUM", Element::real, shape, fixed);
    table_->add_column("FLAG", Element::flag, shape, fixed);
    table_->add_column("WEIGHT", Element::real, {shape[0]}, fixed);
    table_->add_column("SIGMA", Element::real, {shape[0]}, fixed);
    table_->set_keyword("DATA", provenance_keyword, provenance);
    describe_array();
    describe_windows();
    describe_field();
  }

  void write(const radio::Chunk& chunk) override {
    const Index first = table_->rows(), rows = chunk.rows();
    const casa::Runs runs = {{first, rows}};
    table_->add_rows(rows);
    // These columns keep a value until another is set.
    if (first == 0) {
      for (const char* column : {"INTERVAL", "EXPOSURE"}) table_->set(column, 0, {interval_}, {});
      for (const char* column : {"STATE_ID", "PROCESSOR_ID"}) table_->set(column, 0, {-1}, {});
      table_->set("SCAN_NUMBER", 0, {1}, {});
    }
    table_->set("DATA_DESC_ID", first, {static_cast<double>(chunk.window)}, {});
    for (Index row = 0; row < rows; ++row) {
      if (row > 0 && chunk.times[row] == chunk.times[row - 1]) continue;
      for (const char* column : {"TIME", "TIME_CENTROID"})
        table_->set(column, first + row, {chunk.times[row]}, {});
    }
    std::vector<std::int32_t> numbers(chunk.antennas.size());
    for (const int end : {0, 1}) {
      for (Index row = 0; row < rows; ++row) numbers[row] = chunk.antennas[row][end];
      table_->write(end == 0 ? "ANTENNA1" : "ANTENNA2", runs, {}, numbers.data());
    }
    auto& cells = const_cast<radio::Chunk&>(chunk);
    const casa::CellShape shape = shape_of(observation_.windows[chunk.window]);
    table_->write("UVW", runs, {3}, cells.uvw.data()->data());
    table_->write("DATA", runs, shape, cells.values.data());
    table_->write("WEIGHT_SPECTRUM", runs, shape, cells.weights.data());
    write_flags_and_means(chunk, runs, shape);
  }

  void finish() override {
    table_->flush();
    table_.reset();
    if (renameat2(AT_FDCWD, staged_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) == 0) return;
    // There is no earlier set, or the file system cannot swap two folders in one step.
    if (fs::exists(path_)) fs::rename(path_, staged_.string() + ".old");
    fs::rename(staged_, path_);
  }

 private:
  static casa::CellShape shape_of(const radio::Window& window) {
    return {std::ssize(window.correlations), window.channels()};
  }

  void write_flags_and_means(const radio::Chunk& chunk, const casa::Runs& runs,
                             const casa::CellShape& shape) {
    const auto flags = std::make_unique<bool[]>(chunk.weights.size());
    table_->write("FLAG_ROW", runs, {}, flags.get());
    std::ranges::transform(chunk.weights, flags.get(), std::logical_not());
    table_->write("FLAG", runs, shape, flags.get());
    std::vector<float> means(chunk.rows() * shape[0]);
    const float* weight = chunk.weights.data();
    const float share = 1.0F / static_cast<float>(shape[1]);
    for (Index row = 0; row < chunk.rows(); ++row) {
      for (Index channel = 0; channel < shape[1]; ++channel) {
        for (Index hand = 0; hand < shape[0]; ++hand)
          means[row * shape[0] + hand] += share * *weight++;
      }
    }
    table_->write("WEIGHT", runs, {shape[0]}, means.data());
    for (float& mean : means) mean = mean > 0 ? 1 / std::sqrt(mean) : 0;
    table_->write("SIGMA", runs, {shape[0]}, means.data());
  }

  void describe_array() {
    const auto antennas = table_->subtable("ANTENNA"), feeds = table_->subtable("FEED");
    const bool circular = observation_.windows[0].correlations[0] < radio::Correlation::xx;
    for (const radio::Antenna& antenna : observation_.antennas) {
      Row(*feeds)
          .number("ANTENNA_ID", static_cast<double>(antennas->rows()))
          .number("SPECTRAL_WINDOW_ID", -1)
          .number("BEAM_ID", -1)
          .number("NUM_RECEPTORS", 2)
          .number("TIME", observation_.start)
          .number("INTERVAL", 1e30)
          .text("POLARIZATION_TYPE", circular ? "RL" : "XY")
          .cell("BEAM_OFFSET", {0, 0, 0, 0}, {2, 2})
          .cell("POL_RESPONSE", {1, 0, 0, 1}, {2, 2})
          .list("POSITION", {0, 0, 0})
          .list("RECEPTOR_ANGLE", {0, circular ? 0 : M_PI / 2});
      Row(*antennas)
          .text("NAME", antenna.name)
          .text("STATION", antenna.name)
          .text("TYPE", "GROUND-BASED")
          .text("MOUNT", antenna.mount)
          .number("DISH_DIAMETER", antenna.diameter)
          .list("POSITION", {antenna.position.begin(), antenna.position.end()})
          .list("OFFSET", {0, 0, 0});
    }
  }

  void describe_windows() {
    const auto windows = table_->subtable("SPECTRAL_WINDOW");
    const auto polarisations = table_->subtable("POLARIZATION");
    const auto descriptions = table_->subtable("DATA_DESCRIPTION");
    for (const radio::Window& window : observation_.windows) {
      const auto number = static_cast<double>(windows->rows());
      Row(*descriptions).number("SPECTRAL_WINDOW_ID", number).number("POLARIZATION_ID", number);
      constexpr double topocentric = 5;
      std::vector<double> steps = window.widths;
      if (window.frequencies.back() < window.frequencies.front())
        std::ranges::transform(steps, steps.begin(), std::negate());
      Row(*windows)
          .number("NUM_CHAN", static_cast<double>(window.channels()))
          .number("MEAS_FREQ_REF", topocentric)
          .number("NET_SIDEBAND", 1)
          .number("REF_FREQUENCY", window.frequencies[0])
          .number("TOTAL_BANDWIDTH", std::reduce(window.widths.begin(), window.widths.end()))
          .list("CHAN_FREQ", window.frequencies)
          .list("CHAN_WIDTH", steps)
          .list("EFFECTIVE_BW", window.widths)
          .list("RESOLUTION", window.widths);
      std::vector<double> codes, feeds;
      for (const radio::Correlation correlation : window.correlations) {
        const int index = static_cast<int>(correlation);
        codes.push_back(casa_codes[index]);
        feeds.insert(feeds.end(), {index & 2 ? 1.0 : 0.0, index & 1 ? 1.0 : 0.0});
      }
      Row(*polarisations)
          .number("NUM_CORR", static_cast<double>(codes.size()))
          .list("CORR_TYPE", codes)
          .cell("CORR_PRODUCT", feeds, {2, std::ssize(codes)});
    }
  }

  void describe_field() {
    const auto fields = table_->subtable("FIELD");
    Row field(*fields);
    field.text("NAME", observation_.object).number("TIME", observation_.start);
    field.number("SOURCE_ID", -1);
    const std::string& frame = observation_.frame;
    for (const char* column : {"PHASE_DIR", "DELAY_DIR", "REFERENCE_DIR"}) {
      field.cell(column, {observation_.phase_centre.ra, observation_.phase_centre.dec}, {2, 1});
      fields->set_frame(column, frame == "FK5" ? "J2000" : frame == "FK4" ? "B1950" : frame);
    }
    double end = observation_.start;
    for (const radio::Window& window : observation_.windows)
      end = std::max(end, window.times.back());
    const auto about = table_->subtable("OBSERVATION");
    Row(*about)
        .text("TELESCOPE_NAME", observation_.telescope)
        .list("TIME_RANGE", {observation_.start - interval_ / 2, end + interval_ / 2});
  }

  Path path_;
  Staging staging_;
  Path staged_;
  radio::Observation observation_;
  double interval_;
  std::unique_ptr<casa::Table> table_;
};

}  // namespace

std::unique_ptr<radio::VisibilitySink> create_measurement_set(const Path& path,
                                                              const radio::Observation& observation,
                                                              const std::string& provenance,
                                                              bool overwrite) {
  if (fs::exists(path)) {
    if (!fs::exists(path / "table.dat"))
      throw InputError(fmt::format("{} exists, and is not a Measurement Set", path.string()));
    if (!overwrite && open_table(path, false)->keyword("DATA", provenance_keyword).empty())
      refuse_to_replace(path);
  }
  return std::make_unique<NewSet>(path, observation, provenance);
}

}  // namespace skerry::io
