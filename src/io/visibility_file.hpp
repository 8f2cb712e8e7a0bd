#pragma once

#include <memory>

#include "io/file.hpp"
#include "skerry/visibilities.hpp"

namespace skerry::io {

/// As users write it. Empty text takes the default.
struct VisibilitySelection {
  /// A number or a name. The default is the only field that has rows.
  std::string field = {};
  /// Numbers from 0 and ranges, such as "0,2-3".
  std::string windows = {};
  /// Likewise, within each window.
  std::string channels = {};
  std::string column = {};
};

/// Imaging reads CORRECTED_DATA where there is one, and calibration reads DATA.
enum class Purpose { imaging, calibration };

/// A column of a Measurement Set that a job writes.
struct NewColumn {
  std::string name;
  /// Data get a column of weights beside them, and are NaN where they are not selected.
  /// A model gets none, and is 0 there.
  bool is_model = false;
  /// Whether to replace a column that another program wrote.
  bool overwrite = false;
  std::string provenance = {};
};

class VisibilityFile : public radio::VisibilitySource {
 public:
  /// Empty for UVFITS.
  virtual const std::string& column() const = 0;
  /// Its number in the file. Its name is the observation's `object`.
  virtual Index field() const = 0;
  /// What the user should know about how the file is read.
  virtual const std::vector<std::string>& notes() const = 0;

  /// Another column's values for a chunk of this file. Any thread may call it at any time.
  virtual void read_column(const std::string& name, const radio::Chunk& chunk,
                           std::vector<std::complex<float>>& values) const = 0;
  /// The column appears, or replaces the old one, only when the sink is finished.
  /// The file must be writable, and outlive the sink.
  virtual std::unique_ptr<radio::VisibilitySink> write_column(const NewColumn& column) = 0;
};

/// A folder is a Measurement Set, and a file is UVFITS. Neither is changed unless `writable`.
std::unique_ptr<VisibilityFile> open_visibilities(const Path& path,
                                                  const VisibilitySelection& selection,
                                                  Purpose purpose, bool writable = false);

/// A new Measurement Set (.ms) or UVFITS file (.uvfits, .uvf or .fits), which appears only when the
/// sink is finished. It replaces none of `inputs`, nor, unless `overwrite`, another program's data.
std::unique_ptr<radio::VisibilitySink> create_visibilities(const Path& path,
                                                           const radio::Observation& observation,
                                                           const std::string& provenance,
                                                           const std::vector<Path>& inputs,
                                                           bool overwrite);

}  // namespace skerry::io
