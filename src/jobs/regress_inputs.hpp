#pragma once

#include <map>

#include "io/table.hpp"
#include "jobs/regress.hpp"

namespace skerry::jobs {

/// How the user's columns become the matrix's. A model keeps it, to read new data the same way.
struct Schema {
  struct Column {
    std::string name;
    /// Empty for a column of numbers. Each level is a feature, but for a baseline.
    std::vector<std::string> levels = {};
    bool has_baseline = false;
  };
  /// Empty if the columns have no names, and so are matched by position.
  std::vector<Column> columns;
  /// The libsvm index of the first feature.
  int first_index = 1;

  std::vector<std::string> feature_names() const;
  Json to_json() const;
  static Schema from_json(const Json& json);
};

/// The data of one command, with what the options take from it.
class RegressInputs {
 public:
  /// `known` is the schema of a model whose features are to be rebuilt.
  RegressInputs(const RegressRequest& request, const Execution& execution,
                const Schema* known = nullptr);

  /// One number for each row, from a column (which then is no feature), a file or an array.
  /// With `labels`, text is allowed, and each distinct text becomes a number.
  std::vector<double> take_rows(const Source& source, std::string_view option, bool labels = false);
  std::vector<double> take_target(const Source& source);
  /// Numbers from a file or an array.
  std::vector<double> numbers(const Source& source, std::string_view option, bool labels = false);
  /// Makes features of the remaining columns. With `baselines`, each first level is left out.
  void encode(bool baselines);
  /// Builds a model's features, matching columns by name where both sides have names.
  void encode_as(const Schema& known, Index features);

  regress::Data data;
  Schema schema;
  std::vector<Path> files;

 private:
  void read(const Path& path, const Execution& execution, const Schema* known);
  void fill_features();
  io::TableColumn* find(const std::string& name);

  const RegressRequest& request_;
  std::optional<io::Table> table_;
  std::shared_ptr<io::LibsvmData> libsvm_;
  std::vector<std::string> taken_;
};

}  // namespace skerry::jobs
