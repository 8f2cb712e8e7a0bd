#pragma once

#include <map>

#include "io/visibility_file.hpp"
#include "modules/tables.hpp"

// What the code for Measurement Sets and for UVFITS shares.
namespace skerry::io {

/// A Measurement Set's names for the values of MNTSTA.
inline constexpr std::array uvfits_mounts = {
    "ALT-AZ", "EQUATORIAL", "ORBITING", "X-Y", "ALT-AZ+NASMYTH-R", "ALT-AZ+NASMYTH-L", "BIZARRE"};

/// Where some of a file's rows lie, in little memory.
class RowSet {
 public:
  /// Rows must come in ascending order, and the set must not move meanwhile.
  void add(Index row, double time);
  Index size() const { return size_; }
  /// The file's rows for `count` of these, from the `first` on.
  casa::Runs runs(Index first, Index count) const;
  void describe(radio::Window& window) const;

 private:
  struct Tally {
    Index count = 0;
    radio::RowRange range;
  };

  casa::Runs runs_;
  /// How many rows come before each run.
  std::vector<Index> starts_;
  std::map<double, Tally> times_;
  std::pair<const double, Tally>* latest_ = nullptr;
  Index size_ = 0;
};

/// Selects, and hands out chunks in the order of the file.
class RowFile : public VisibilityFile {
 public:
  const radio::Observation& observation() const final { return observation_; }
  const std::string& column() const final { return column_; }
  Index field() const final { return field_; }
  const std::vector<std::string>& notes() const final { return notes_; }
  void rewind() final;
  void rewind_to(std::span<const radio::RowRange> rows) final;
  bool read(radio::Chunk& chunk) final;

 protected:
  /// How a window is stored.
  struct Stored {
    const RowSet* rows;
    /// The values that are read for each row, which sets the size of a chunk.
    Index cost;
    Index all_channels = 0;
    std::vector<Index> channels = {};
    /// The next row of the pass, and where it stops.
    Index done = 0;
    Index end = 0;

    bool has_every_channel() const { return std::ssize(channels) == all_channels; }
  };
  using Candidate = std::pair<radio::Window, Stored>;

  explicit RowFile(const Path& path) : name_(path.string()) {}
  /// Chooses among the fields that have rows, given by number with their names.
  void select_field(const std::map<Index, std::string>& fields, const std::string& wanted);
  void select_windows(std::vector<Candidate>&& candidates, const VisibilitySelection& selection);
  /// Fills a chunk whose window, first row and sizes are set.
  virtual void read_rows(const casa::Runs& runs, radio::Chunk& chunk) = 0;

  // NOLINTBEGIN(readability-identifier-naming)
  std::string name_;
  radio::Observation observation_;
  std::vector<Stored> stored_;
  std::string column_;
  Index field_ = 0;
  std::vector<std::string> notes_;
  // NOLINTEND(readability-identifier-naming)
};

/// casacore's code for each radio::Correlation, and that of FITS.
constexpr int casa_codes[] = {5, 6, 7, 8, 9, 10, 11, 12, 1, 2, 3, 4};
constexpr int fits_codes[] = {-1, -3, -4, -2, -5, -7, -8, -6, 1, 2, 3, 4};
radio::Correlation correlation_of(double code, std::span<const int> codes, const std::string& file);

/// The shortest usual step between times, in seconds.
double integration_time(const radio::Observation& observation);

/// The keyword, in a Measurement Set's column, that says how Skerry made it.
constexpr const char* provenance_keyword = "SKERRY";

/// Throws Error unless the folder's disk has those bytes free, and room to describe a table.
/// casacore aborts if the disk fills while it writes a description.
void require_space(const Path& folder, double bytes);

std::unique_ptr<casa::Table> open_table(const Path& path, bool writable, bool create = false);
std::unique_ptr<VisibilityFile> open_measurement_set(const Path& path,
                                                     const VisibilitySelection& selection,
                                                     Purpose purpose, bool writable);

[[noreturn]] void refuse_to_replace(const Path& path);
std::unique_ptr<radio::VisibilitySink> create_measurement_set(const Path& path,
                                                              const radio::Observation& observation,
                                                              const std::string& provenance,
                                                              bool overwrite);

}  // namespace skerry::io
