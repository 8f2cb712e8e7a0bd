#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <list>

#include "io/visibility_rows.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

using Complex = std::complex<float>;

constexpr const char* partial_values = "SKERRY_PARTIAL_VALUES";
constexpr const char* partial_weights = "SKERRY_PARTIAL_WEIGHTS";
constexpr const char* fingerprint_keyword = "SKERRY_WEIGHTS_OF";

/// CORRECTED_DATA has its own weights, if any, in CORRECTED_WEIGHT_SPECTRUM.
std::string weights_beside(std::string column) {
  if (column.ends_with("_DATA")) column.resize(column.size() - 5);
  return column + "_WEIGHT_SPECTRUM";
}

/// The rows of one field that have one window and one set of correlations.
struct Group {
  RowSet rows;
  casa::CellShape shape;

  Index first_row() const { return rows.runs(0, 1)[0].first; }
};

class MeasurementSet final : public RowFile {
 public:
  MeasurementSet(const Path& path, const VisibilitySelection& selection, Purpose purpose,
                 bool writable)
      : RowFile(path), table_(open_table(path, writable)) {
    if (!table_->has("UVW") || !table_->has("DATA_DESC_ID"))
      throw InputError(fmt::format("{} is a table, but not a Measurement Set", name_));
    column_ = selection.column;
    if (column_.empty()) {
      const bool corrected = purpose == Purpose::imaging && table_->has("CORRECTED_DATA");
      column_ = corrected ? "CORRECTED_DATA" : "DATA";
    }
    require_column(column_);
    find_rows();
    read_field(selection.field);
    read_antennas();
    read_windows(selection);
    if (const std::string own = weights_beside(column_); table_->has(own)) {
      if (has_own_weights(column_)) {
        spectrum_column_ = own;
      } else {
        notes_.push_back(
            fmt::format("{} does not belong to today's {}, and is not used", own, column_));
      }
    }
  }

  void read_column(const std::string& name, const radio::Chunk& chunk,
                   std::vector<Complex>& values) const override {
    require_column(name);
    values.resize(chunk.values.size());
    read_cells(name, chunk, values.data());
  }

  std::unique_ptr<radio::VisibilitySink> write_column(const NewColumn& column) override;

 private:
  friend class ColumnWriter;

  void require_column(const std::string& name) const {
    const std::vector<std::string> names = table_->complex_columns();
    if (std::ranges::count(names, name) > 0 && !name.starts_with("SKERRY_")) return;
    throw InputError(
        fmt::format("{} has no column of visibilities named '{}'; it has {}", name_, name,
                    names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "))));
  }

  void find_rows() {
    constexpr Index block = 1 << 15;
    const Index total = table_->rows();
    std::vector<std::int32_t> fields(std::min(block, total)), descriptions(fields.size());
    std::vector<double> times(fields.size());
    for (Index first = 0; first < total; first += block) {
      const casa::Runs runs = {{first, std::min(block, total - first)}};
      table_->read("FIELD_ID", runs, {}, fields.data());
      table_->read("DATA_DESC_ID", runs, {}, descriptions.data());
      table_->read("TIME", runs, {}, times.data());
      Group* group = nullptr;
      for (Index i = 0; i < runs[0].count; ++i) {
        if (i == 0 || fields[i] != fields[i - 1] || descriptions[i] != descriptions[i - 1])
          group = &groups_[{fields[i], descriptions[i]}];
        group->rows.add(first + i, times[i]);
      }
    }
  }

  Index checked_row(const casa::Table& table, const char* what, double row) const {
    if (row >= 0 && row < static_cast<double>(table.rows())) return static_cast<Index>(row);
    throw InputError(
        fmt::format("{} refers to {} {}, which it does not describe", name_, what, row));
  }

  /// PHASE_DIR is then an offset from the body. Some programs write an ID of 0 with no ephemeris.
  bool follows_ephemeris(const casa::Table& fields) const {
    if (!fields.has("EPHEMERIS_ID")) return false;
    const std::string start = fmt::format("EPHEM{}_", fields.numbers("EPHEMERIS_ID", field_)[0]);
    std::error_code absent;
    return std::ranges::any_of(
        std::filesystem::directory_iterator(Path(name_) / "FIELD", absent),
        [&](const auto& entry) { return entry.path().filename().string().starts_with(start); });
  }

  void read_field(const std::string& wanted) {
    const auto fields = table_->subtable("FIELD");
    std::map<Index, std::string> names;
    for (const auto& [key, group] : groups_)
      names[key.first] = fields->text("NAME", checked_row(*fields, "field", key.first));
    select_field(names, wanted);
    const std::vector<double> centre = fields->numbers("PHASE_DIR", field_);
    const std::string frame = fields->frame("PHASE_DIR", field_);
    if (frame != "J2000" && frame != "ICRS" && frame != "B1950" && !frame.empty()) {
      throw InputError(fmt::format(
          "the phase centre of {} is in the frame {}; it must be in J2000, ICRS or B1950", name_,
          frame));
    }
    const bool drifts = std::any_of(centre.begin() + std::min<Index>(2, std::ssize(centre)),
                                    centre.end(), [](double rate) { return rate != 0; });
    if (drifts || follows_ephemeris(*fields)) {
      throw InputError(fmt::format(
          "the phase centre of field {} of {} moves, as for a planet; it must be fixed on the sky",
          field_, name_));
    }
    observation_.frame = frame == "ICRS" ? "ICRS" : frame == "B1950" ? "FK4" : "FK5";
    observation_.phase_centre = {centre.at(0), centre.at(1)};
    if (const auto about = table_->subtable("OBSERVATION"); about->rows() > 0)
      observation_.telescope = about->text("TELESCOPE_NAME", 0);
  }

  void read_antennas() {
    const auto antennas = table_->subtable("ANTENNA");
    for (Index row = 0; row < antennas->rows(); ++row) {
      const std::vector<double> place = antennas->numbers("POSITION", row);
      observation_.antennas.push_back({antennas->text("NAME", row),
                                       {place.at(0), place.at(1), place.at(2)},
                                       antennas->numbers("DISH_DIAMETER", row)[0],
                                       antennas->text("MOUNT", row)});
    }
  }

  void read_windows(const VisibilitySelection& selection) {
    const auto descriptions = table_->subtable("DATA_DESCRIPTION");
    const auto windows = table_->subtable("SPECTRAL_WINDOW");
    const auto polarisations = table_->subtable("POLARIZATION");
    std::vector<Candidate> candidates;
    for (auto& [key, group] : groups_) {
      const Index row = checked_row(*descriptions, "data description", key.second);
      const Index id =
          checked_row(*windows, "window", descriptions->numbers("SPECTRAL_WINDOW_ID", row)[0]);
      const std::vector<double> codes = polarisations->numbers(
          "CORR_TYPE", checked_row(*polarisations, "polarisation",
                                   descriptions->numbers("POLARIZATION_ID", row)[0]));
      radio::Window window = {
          id, windows->numbers("CHAN_FREQ", id), windows->numbers("CHAN_WIDTH", id), {}};
      group.shape = {std::ssize(codes), window.channels()};
      if (key.first != field_) continue;
      for (const double code : codes)
        window.correlations.push_back(correlation_of(code, casa_codes, name_));
      candidates.emplace_back(window, Stored{&group.rows, window.row_size()});
    }
    select_windows(std::move(candidates), selection);
  }

  /// A digest of a few rows. It shows if another program has rewritten the column.
  std::string fingerprint(const std::string& column) const {
    double sum = 0;
    for (const auto& [key, group] : groups_) {
      std::vector<Complex> cell(group.shape[0] * group.shape[1]);
      for (Index i = 0; i < 16; ++i) {
        const casa::Runs row = group.rows.runs(group.rows.size() * i / 16, 1);
        if (table_->shape(column, row[0].first) != group.shape) continue;
        table_->read(column, row, group.shape, cell.data());
        for (const Complex value : cell) {
          const double size = std::abs(value.real()) + 2.0 * std::abs(value.imag());
          if (std::isfinite(size)) sum += size;
        }
      }
    }
    return fmt::format("{:.12e}", sum);
  }

  bool has_own_weights(const std::string& column) const {
    const std::string recorded = table_->keyword(weights_beside(column), fingerprint_keyword);
    return !recorded.empty() && recorded == fingerprint(column);
  }

  casa::CellShape shape_of(const radio::Chunk& chunk) const {
    return {std::ssize(observation_.windows[chunk.window].correlations),
            stored_[chunk.window].all_channels};
  }

  /// Calls visit(place in whole cells, place in the chunk, count) for each selected channel.
  template <class Visit>
  void for_selected(const radio::Chunk& chunk, const Visit& visit) const {
    const casa::CellShape shape = shape_of(chunk);
    for (Index row = 0, place = 0; row < chunk.rows(); ++row) {
      for (const Index channel : stored_[chunk.window].channels) {
        visit((row * shape[1] + channel) * shape[0], place, shape[0]);
        place += shape[0];
      }
    }
  }

  template <class T>
  void read_cells(const std::string& column, const radio::Chunk& chunk, T* cells) const {
    const Stored& stored = stored_[chunk.window];
    const casa::Runs runs = stored.rows->runs(chunk.first, chunk.rows());
    if (stored.has_every_channel()) return table_->read(column, runs, shape_of(chunk), cells);
    const auto whole = std::make_unique<T[]>(chunk.rows() * stored.cost);
    table_->read(column, runs, shape_of(chunk), whole.get());
    for_selected(chunk, [&](Index from, Index to, Index count) {
      std::copy_n(&whole[from], count, cells + to);
    });
  }

  template <class T>
  void write_cells(const std::string& column, const radio::Chunk& chunk, const T* cells) {
    const Stored& stored = stored_[chunk.window];
    const casa::Runs runs = stored.rows->runs(chunk.first, chunk.rows());
    if (stored.has_every_channel())
      return table_->write(column, runs, shape_of(chunk), const_cast<T*>(cells));
    std::vector<T> whole(chunk.rows() * stored.cost);
    table_->read(column, runs, shape_of(chunk), whole.data());
    for_selected(chunk, [&](Index to, Index from, Index count) {
      std::copy_n(cells + from, count, &whole[to]);
    });
    table_->write(column, runs, shape_of(chunk), whole.data());
  }

  /// From `column` where that has cells, and else from WEIGHT, which holds for every channel.
  void read_weights(const std::string& column, const casa::Runs& runs, radio::Chunk& chunk) const {
    const casa::CellShape shape = shape_of(chunk);
    if (table_->shape(column, runs[0].first) == shape)
      return read_cells(column, chunk, chunk.weights.data());
    std::vector<float> by_row(chunk.rows() * shape[0]);
    table_->read("WEIGHT", runs, {shape[0]}, by_row.data());
    const Index size = std::ssize(chunk.weights) / chunk.rows();
    for (Index row = 0; row < chunk.rows(); ++row) {
      for (Index hand = 0; hand < shape[0]; ++hand) {
        const float weight = by_row[row * shape[0] + hand];
        for (Index i = hand; i < size; i += shape[0]) chunk.weights[row * size + i] = weight;
      }
    }
  }

  void read_flags(const casa::Runs& runs, radio::Chunk& chunk) {
    const Index count = std::ssize(chunk.weights);
    flags_.resize(count);
    const unsigned char* flags = flags_.data();
    float* weights = chunk.weights.data();
    if (!table_->shape("FLAG", runs[0].first).empty()) {
      read_cells("FLAG", chunk, reinterpret_cast<bool*>(flags_.data()));
      for (Index i = 0; i < count; ++i) {
        const float weight = weights[i];
        weights[i] = flags[i] ? 0 : weight;
      }
    }
    table_->read("FLAG_ROW", runs, {}, reinterpret_cast<bool*>(flags_.data()));
    const Index size = count / chunk.rows();
    for (Index row = 0; row < chunk.rows(); ++row) {
      if (flags[row]) std::fill_n(weights + row * size, size, 0.0F);
    }
  }

  void read_rows(const casa::Runs& runs, radio::Chunk& chunk) override {
    table_->read("TIME", runs, {}, chunk.times.data());
    table_->read("UVW", runs, {3}, chunk.uvw.data()->data());
    std::vector<std::int32_t> numbers(chunk.rows());
    for (const int end : {0, 1}) {
      table_->read(end == 0 ? "ANTENNA1" : "ANTENNA2", runs, {}, numbers.data());
      for (Index row = 0; row < chunk.rows(); ++row) {
        if (numbers[row] < 0 || numbers[row] >= std::ssize(observation_.antennas)) {
          throw InputError(fmt::format("{} refers to antenna {}, which it does not describe", name_,
                                       numbers[row]));
        }
        chunk.antennas[row][end] = numbers[row];
      }
    }
    read_cells(column_, chunk, chunk.values.data());
    read_weights(spectrum_column_, runs, chunk);
    read_flags(runs, chunk);
  }

  std::unique_ptr<casa::Table> table_;
  /// By field and data description.
  std::map<std::pair<int, int>, Group> groups_;
  std::string spectrum_column_ = "WEIGHT_SPECTRUM";
  std::vector<unsigned char> flags_;
};

/// Fills columns under other names, and renames them when they are whole.
class ColumnWriter final : public radio::VisibilitySink {
 public:
  ColumnWriter(MeasurementSet& set, NewColumn column)
      : set_(set), table_(*set.table_), column_(std::move(column)) {
    renamings_ = {{partial_values, column_.name}};
    if (!column_.is_model) renamings_.emplace_back(partial_weights, weights_beside(column_.name));
    check_names();
    clean_up();
    double values = 0;
    for (const auto& [key, group] : set.groups_)
      values += static_cast<double>(group.rows.size() * group.shape[0] * group.shape[1]);
    require_space(set.name_, values * (column_.is_model ? 8 : 12));
  }

  /// Apart from the constructor, so that the destructor cleans up if it fails.
  void add_columns() {
    writing_ = true;
    const casa::CellShape& shape = set_.groups_.begin()->second.shape;
    const bool fixed = std::ranges::all_of(
        set_.groups_, [&](const auto& entry) { return entry.second.shape == shape; });
    table_.add_column(partial_values, casa::Table::Element::complex, shape, fixed);
    if (!column_.is_model)
      table_.add_column(partial_weights, casa::Table::Element::real, shape, fixed);
    table_.flush();
    writing_ = false;
  }

  ~ColumnWriter() override {
    try {
      clean_up();
    } catch (const Error&) {
      // The next writer removes what is left.
    }
  }

  void write(const radio::Chunk& chunk) override {
    writing_ = true;
    if (!std::exchange(started_, true)) fill_unselected();
    set_.write_cells(partial_values, chunk, chunk.values.data());
    if (!column_.is_model) set_.write_cells(partial_weights, chunk, chunk.weights.data());
    writing_ = false;
  }

  void finish() override {
    writing_ = true;
    table_.flush();
    writing_ = false;
    if (!column_.is_model)
      table_.set_keyword(partial_weights, fingerprint_keyword, set_.fingerprint(partial_values));
    for (const auto& [partial, name] : renamings_) {
      table_.set_keyword(partial, provenance_keyword, column_.provenance);
      if (table_.has(name)) table_.rename_column(name, partial + "_OLD");
      table_.rename_column(partial, name);
    }
    table_.flush();
    clean_up();
  }

 private:
  void check_names() const {
    const std::string& name = column_.name;
    const auto refuse = [&](std::string_view reason) {
      return InputError(fmt::format("cannot write column {} of {}: {}", name, set_.name_, reason));
    };
    const auto plain = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
    if (name.empty() || !std::ranges::all_of(name, plain) || name.starts_with("SKERRY_"))
      throw refuse("a name has letters, digits and _, and does not start with SKERRY_");
    if (name == "DATA") throw refuse("it holds the observed data, which are never changed");
    if (name == set_.column_)
      throw refuse("it is this job's input, which is never changed; give --output-column");
    if (table_.has(name) && std::ranges::count(table_.complex_columns(), name) == 0)
      throw refuse("it holds something other than visibilities");
    for (const auto& [partial, target] : renamings_) {
      if (!table_.has(target)) continue;
      const bool rewritten =
          table_.has(weights_beside(name)) && table_.has(name) && !set_.has_own_weights(name);
      if (!column_.overwrite && (rewritten || table_.keyword(target, provenance_keyword).empty()))
        throw refuse("another program wrote it; choose another name, or give --overwrite");
      if (!table_.can_remove(target))
        throw refuse("it shares its storage with another column; choose another name");
    }
  }

  void clean_up() {
    std::vector<std::string> names;
    for (const std::string partial : {partial_values, partial_weights}) {
      for (const std::string& name : {partial, partial + "_OLD"}) {
        if (table_.has(name)) names.push_back(name);
      }
    }
    if (names.empty()) return;
    // The table is not whole between a removal and the flush. Open files are removed at once,
    // but keep their space, which the flush needs after a failed write.
    std::list<File> held;
    for (const auto& entry : std::filesystem::directory_iterator(set_.name_)) {
      if (entry.path().filename().string().find("_TSM") != std::string::npos && held.size() < 256 &&
          !writing_)
        held.emplace_back(entry.path(), File::Mode::read);
    }
    for (const std::string& name : names) table_.remove_column(name);
    table_.flush();
  }

  /// What is not selected keeps the old column's values, if it has any.
  void fill_unselected() {
    const bool own_weights = set_.has_own_weights(column_.name);
    for (const auto& entry : set_.groups_) {
      const Group& group = entry.second;
      const bool replaced = std::ranges::any_of(set_.stored_, [&](const auto& stored) {
        return stored.rows == &group.rows && stored.has_every_channel();
      });
      if (!replaced) fill(group, own_weights ? weights_beside(column_.name) : "WEIGHT_SPECTRUM");
    }
  }

  void fill(const Group& group, const std::string& old_weights) {
    const Index hands = group.shape[0];
    const Index size = hands * group.shape[1];
    const bool keeps = table_.shape(column_.name, group.first_row()) == group.shape;
    for (Index first = 0; first < group.rows.size(); first += radio::chunk_rows(size)) {
      const Index rows = std::min(radio::chunk_rows(size), group.rows.size() - first);
      const casa::Runs runs = group.rows.runs(first, rows);
      std::vector<Complex> values(rows * size, column_.is_model ? 0 : NAN);
      if (keeps) table_.read(column_.name, runs, group.shape, values.data());
      table_.write(partial_values, runs, group.shape, values.data());
      if (column_.is_model) continue;
      std::vector<float> weights(rows * size);
      if (table_.shape(old_weights, runs[0].first) == group.shape) {
        table_.read(old_weights, runs, group.shape, weights.data());
      } else {
        table_.read("WEIGHT", runs, {hands}, weights.data());
        for (Index i = rows * size - 1; i >= 0; --i)
          weights[i] = weights[i / size * hands + i % hands];
      }
      table_.write(partial_weights, runs, group.shape, weights.data());
    }
  }

  MeasurementSet& set_;
  casa::Table& table_;
  NewColumn column_;
  std::vector<std::pair<std::string, std::string>> renamings_;
  bool started_ = false;
  /// It stays true if a write fails.
  bool writing_ = false;
};

std::unique_ptr<radio::VisibilitySink> MeasurementSet::write_column(const NewColumn& column) {
  auto writer = std::make_unique<ColumnWriter>(*this, column);
  writer->add_columns();
  return writer;
}

}  // namespace

std::unique_ptr<VisibilityFile> open_measurement_set(const Path& path,
                                                     const VisibilitySelection& selection,
                                                     Purpose purpose, bool writable) {
  return std::make_unique<MeasurementSet>(path, selection, purpose, writable);
}

}  // namespace skerry::io
