#include "jobs/regress_inputs.hpp"

#include <fmt/format.h>

#include <cmath>
#include <set>
#include <unordered_map>

#include "core/memory.hpp"
#include "core/ranks.hpp"
#include "io/formats.hpp"
#include "io/npy.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

bool holds(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

/// 1 or 0 for a truth value as Python, R and spreadsheets write it.
std::optional<double> truth_of(std::string_view text) {
  if (text == "True" || text == "TRUE") return 1;
  if (text == "False" || text == "FALSE") return 0;
  return std::nullopt;
}

/// The limit decides the method, so all ranks take the least of theirs.
double default_limit(Ranks& ranks) {
  double negated = -0.8 * memory_limit() / ranks.local_size();
  ranks.maximum({&negated, 1});
  return -negated;
}

/// Streams the file if it would take more than half of the limit. With several ranks, it is read
/// only as its rows are needed.
regress::Data read_matrix(const Path& path, const std::optional<std::string>& asked_limit,
                          Ranks& ranks) {
  const double limit = asked_limit ? parse_bytes(*asked_limit) : default_limit(ranks);
  const auto file = std::make_shared<io::File>(path, io::File::Mode::read);
  const io::NpyLayout layout = io::read_npy_layout(*file);
  const bool large = static_cast<double>(file->size()) > limit / 2;
  if (layout.shape.size() != 2 || layout.swapped || (layout.type != "f4" && layout.type != "f8")) {
    if (large)
      throw InputError(
          fmt::format("to be streamed, {} must be a matrix of float32 or float64", path.string()));
    const Array values = io::read_npy(path);
    return regress::Dense{values.shape().size() == 1 ? values.reshaped({values.size(), 1})
                                                     : values};
  }
  const Index rows = layout.shape[0];
  const Index columns = layout.shape[1];
  const DType dtype = layout.type == "f4" ? DType::float32 : DType::float64;
  const Index item = size_of(dtype);
  if (file->size() < layout.offset + element_count(layout.shape) * item) {
    throw InputError(fmt::format("{} is cut off (truncated)", path.string()));
  }
  if (!large && ranks.size() == 1) {
    const Array values(layout.fortran_order ? Shape{columns, rows} : layout.shape, dtype);
    file->read(layout.offset, values.bytes());
    return regress::Dense{values, layout.fortran_order};
  }
  const auto read = [=](Index first, Index count, std::span<std::byte> block) {
    if (!layout.fortran_order) return file->read(layout.offset + first * columns * item, block);
    for (Index j = 0; j < columns; ++j) {
      file->read(layout.offset + (j * rows + first) * item,
                 block.subspan(j * count * item, count * item));
    }
  };
  return regress::Streamed{rows, columns, dtype, layout.fortran_order, read, limit, !large};
}

[[noreturn]] void reject_cell(const io::Table& table, const io::TableColumn& column, Index row,
                              std::string_view advice) {
  const std::string text =
      column.texts.empty() ? fmt::to_string(column.numbers[row]) : column.texts[row];
  if (io::marks_missing(text)) {
    throw InputError(fmt::format("{} is missing ({}); fill it in or remove the row",
                                 table.place(row, column), text.empty() ? "empty" : text));
  }
  throw InputError(fmt::format("{} is '{:.40}', {}", table.place(row, column), text, advice));
}

const std::vector<double>& numbers_in(const io::Table& table, const io::TableColumn& column,
                                      bool finite = true) {
  if (column.numbers.empty())
    reject_cell(table, column, 0, "which is text where a number should be");
  for (Index row = 0; row < table.rows; ++row) {
    const double value = column.numbers[row];
    if (std::isnan(value) || (finite && std::isinf(value))) {
      reject_cell(table, column, row, "where a finite number should be");
    }
  }
  return column.numbers;
}

std::vector<std::string> levels_in(const io::Table& table, const io::TableColumn& column) {
  for (Index row = 0; row < table.rows; ++row) {
    if (io::marks_missing(column.texts[row])) reject_cell(table, column, row, "");
  }
  const std::set<std::string> levels(column.texts.begin(), column.texts.end());
  return {levels.begin(), levels.end()};
}

std::vector<double> labels_in(const io::Table& table, const io::TableColumn& column) {
  if (column.texts.empty()) return numbers_in(table, column);
  const std::vector<std::string> levels = levels_in(table, column);
  std::vector<double> labels;
  labels.reserve(column.texts.size());
  for (const std::string& text : column.texts) {
    labels.push_back(static_cast<double>(std::ranges::lower_bound(levels, text) - levels.begin()));
  }
  return labels;
}

/// A column of text is taken as categories only if it cannot be anything else.
std::vector<std::string> inferred_levels(const io::Table& table, const io::TableColumn& column) {
  if (std::ranges::any_of(column.numbers, [](double value) { return !std::isnan(value); })) {
    const Index row =
        std::ranges::find_if(column.numbers, [](double value) { return std::isnan(value); }) -
        column.numbers.begin();
    reject_cell(
        table, column, row,
        "but other rows hold numbers; correct it, or name the column in --categorical or --drop");
  }
  std::vector<std::string> levels = levels_in(table, column);
  for (const char* mark : {".", "-"}) {
    if (!holds(levels, mark) || (*mark == '-' && holds(levels, "+"))) continue;
    reject_cell(table, column, std::ranges::find(column.texts, mark) - column.texts.begin(),
                "which may mark a missing value; fill it in, or name the column in --categorical");
  }
  const auto is_formatted_number = [](const std::string& text) {
    return text.find_first_of("0123456789") != std::string::npos &&
           text.find_first_not_of("0123456789+-.,%$€£'() ") == std::string::npos;
  };
  if (std::ranges::all_of(levels, is_formatted_number)) {
    reject_cell(table, column, 0,
                "which is not a plain number; save it as one, or name the column in --categorical "
                "or --drop");
  }
  std::map<std::string, std::string> spellings;
  for (const std::string& level : levels) {
    const std::string key = io::lower_case(level.substr(0, level.find_last_not_of('.') + 1));
    const auto [first, is_new] = spellings.emplace(key, level);
    if (is_new) continue;
    reject_cell(
        table, column, std::ranges::find(column.texts, level) - column.texts.begin(),
        fmt::format(
            "but other rows have '{:.40}'; spell them alike, or name the column in --categorical",
            first->second));
  }
  if (std::ssize(levels) > std::max<Index>(2, table.rows / 2)) {
    reject_cell(table, column, 0,
                fmt::format("one of {} different texts in {} rows, so the column looks like "
                            "identifiers; name it in --drop, or in --categorical",
                            levels.size(), table.rows));
  }
  return levels;
}

/// The place of a cell among sorted levels. A data frame and its CSV spell one value differently.
Index level_of(const io::Table& table, const io::TableColumn& column, Index row,
               const std::vector<std::string>& levels) {
  const bool numeric = column.texts.empty();
  const std::string text = numeric ? fmt::to_string(column.numbers[row]) : column.texts[row];
  const auto exact = std::ranges::lower_bound(levels, text);
  if (exact != levels.end() && *exact == text) return exact - levels.begin();
  const auto is_same = [&](const std::string& level) {
    if (numeric)
      return io::parse_number(level) == column.numbers[row] ||
             truth_of(level) == column.numbers[row];
    return text == level + ".0" || level == text + ".0" ||
           (truth_of(text) && truth_of(text) == io::parse_number(level));
  };
  if (std::ranges::count_if(levels, is_same) != 1)
    reject_cell(table, column, row, "a category that the model has not seen");
  return std::ranges::find_if(levels, is_same) - levels.begin();
}

}  // namespace

std::vector<std::string> Schema::feature_names() const {
  std::vector<std::string> names;
  for (const Column& column : columns) {
    if (column.levels.empty()) names.push_back(column.name);
    for (std::size_t k = column.has_baseline ? 1 : 0; k < column.levels.size(); ++k) {
      names.push_back(column.name + "=" + column.levels[k]);
    }
  }
  return names;
}

Json Schema::to_json() const {
  Json json = {{"first_index", first_index}, {"columns", Json::array()}};
  for (const Column& column : columns) {
    Json& entry = json["columns"].emplace_back(Json{{"name", column.name}});
    if (column.levels.empty()) continue;
    entry.update({{"levels", column.levels}, {"baseline", column.has_baseline}});
  }
  return json;
}

Schema Schema::from_json(const Json& json) {
  Schema schema = {{}, json.at("first_index").get<int>() == 0 ? 0 : 1};
  for (const Json& entry : json.at("columns")) {
    schema.columns.push_back({entry.at("name"), entry.value("levels", std::vector<std::string>()),
                              entry.value("baseline", false)});
  }
  return schema;
}

RegressInputs::RegressInputs(const RegressRequest& request, const Execution& execution,
                             const Schema* known)
    : request_(request) {
  if (const auto* path = std::get_if<Path>(&request.data)) {
    read(*path, execution, known);
  } else if (const auto* table = std::get_if<io::Table>(&request.data)) {
    table_ = *table;
  } else {
    data = std::get<regress::Data>(request.data);
  }
  if (request.memory_limit && (files.empty() || table_ || libsvm_)) {
    throw InputError("--memory-limit applies only to data in a .npy file");
  }
}

void RegressInputs::read(const Path& path, const Execution& execution, const Schema* known) {
  const auto progress = [&](double share) { execution.progress("reading", share); };
  files.push_back(path);
  const std::string extension = io::extension_of(path);
  if (extension == ".npy") {
    data = read_matrix(path, request_.memory_limit, Ranks::of(execution));
  } else if (extension == ".libsvm" || extension == ".svm" || extension == ".svmlight") {
    libsvm_ = std::make_shared<io::LibsvmData>(io::read_libsvm(path, progress));
    const auto [least, most] = std::ranges::minmax(libsvm_->indices);
    schema.first_index = known ? known->first_index : std::min(least, 1);
    if (least < schema.first_index) {
      throw InputError(
          fmt::format("{} has the index 0, but the model's features start at 1", path.string()));
    }
    for (std::int32_t& index : libsvm_->indices) index -= schema.first_index;
    data = regress::Sparse{std::ssize(libsvm_->labels),
                           most + 1 - schema.first_index,
                           true,
                           libsvm_->starts,
                           libsvm_->indices,
                           Array::view(libsvm_->values.data(), {std::ssize(libsvm_->values)})};
  } else {
    io::TableHints hints = {request_.categorical, request_.header, {}, progress};
    if (const auto* target = std::get_if<Path>(&request_.target)) hints.name = target->string();
    if (known && !known->columns.empty()) hints.name = known->columns[0].name;
    for (std::size_t j = 0; known && j < known->columns.size(); ++j) {
      if (!known->columns[j].levels.empty()) hints.text_columns.push_back(known->columns[j].name);
    }
    table_ = io::read_table(path, hints);
    if (known && table_->empty_line > 0) {
      throw InputError(
          fmt::format("line {} of {} has only empty cells, so it can have no prediction; fill it "
                      "in or remove it",
                      table_->empty_line, table_->source));
    }
  }
}

io::TableColumn* RegressInputs::find(const std::string& name) {
  if (!table_) return nullptr;
  const auto found = std::ranges::find(table_->columns, name, &io::TableColumn::name);
  return found == table_->columns.end() ? nullptr : &*found;
}

std::vector<double> RegressInputs::take_rows(const Source& source, std::string_view option,
                                             bool labels) {
  const auto* path = std::get_if<Path>(&source);
  if (const io::TableColumn* column = path ? find(path->string()) : nullptr) {
    taken_.push_back(column->name);
    std::vector<double> values =
        labels ? labels_in(*table_, *column) : numbers_in(*table_, *column);
    const auto least = std::ranges::min_element(values);
    if (option == "--weights" && *least < 0) {
      reject_cell(*table_, *column, least - values.begin(), "but a weight cannot be negative");
    }
    return values;
  }
  if (std::error_code error; path && table_ && !std::filesystem::exists(*path, error)) {
    std::vector<std::string> names;
    for (const io::TableColumn& column : table_->columns) names.push_back(column.name);
    throw InputError(
        fmt::format("{} '{}' is neither a file nor a column of {}, which has: {:.200}{}", option,
                    path->string(), table_->source, fmt::to_string(fmt::join(names, ", ")),
                    table_->has_header ? "" : ". If its first row holds names, give --header"));
  }
  return numbers(source, option, labels);
}

std::vector<double> RegressInputs::take_target(const Source& source) {
  if (source.index() != 0) return take_rows(source, "--target");
  if (!libsvm_) throw InputError("--target is needed: a column's name, or a file of numbers");
  return libsvm_->labels;
}

std::vector<double> RegressInputs::numbers(const Source& source, std::string_view option,
                                           bool labels) {
  if (source.index() == 0) return {};
  const auto* path = std::get_if<Path>(&source);
  if (path) files.push_back(*path);
  Array array;
  if (path && io::extension_of(*path) != ".npy") {
    const io::Table table = io::read_table(*path);
    if (table.columns.size() > 1 && table.rows > 1) {
      throw InputError(fmt::format("{}: {} must have one column, but it has {}", option,
                                   table.source, table.columns.size()));
    }
    std::vector<double> values;
    for (const io::TableColumn& column : table.columns) {
      const std::vector<double> part =
          labels ? labels_in(table, column) : numbers_in(table, column, false);
      values.insert(values.end(), part.begin(), part.end());
    }
    return values;
  }
  array = path ? io::read_npy(*path) : std::get<Array>(source);
  if (array.size() == 0 ||
      std::ranges::count_if(array.shape(), [](Index length) { return length != 1; }) > 1) {
    throw InputError(fmt::format("{} must be one list of numbers, but its shape is {}", option,
                                 to_string(array.shape())));
  }
  std::vector<double> values(array.size());
  array.read(0, values);
  return values;
}

void RegressInputs::encode(bool baselines) {
  for (const auto* names : {&request_.drop, &request_.categorical}) {
    for (const std::string& name : *names) {
      if (!find(name)) throw InputError(fmt::format("the data has no column named '{}'", name));
    }
  }
  if (!table_) return;
  for (io::TableColumn& column : table_->columns) {
    if (column.texts.empty() && holds(request_.categorical, column.name)) {
      for (const double value : column.numbers) column.texts.push_back(fmt::to_string(value));
    }
    if (holds(taken_, column.name) || holds(request_.drop, column.name)) continue;
    if (column.name.empty()) {
      throw InputError(fmt::format(
          "a column of {} has no name. If it numbers the rows, give --drop ''", table_->source));
    }
    Schema::Column& entry = schema.columns.emplace_back(Schema::Column{column.name});
    const bool numeric =
        std::ranges::none_of(column.numbers, [](double value) { return std::isnan(value); });
    if (column.texts.empty() || (numeric && !holds(request_.categorical, column.name))) continue;
    entry.levels = holds(request_.categorical, column.name) ? levels_in(*table_, column)
                                                            : inferred_levels(*table_, column);
    entry.has_baseline = baselines;
  }
  try {
    schema.to_json().dump();
  } catch (const Json::type_error&) {
    throw InputError(fmt::format("{} has names or categories that are not UTF-8; save it as UTF-8",
                                 table_->source));
  }
  fill_features();
}

void RegressInputs::encode_as(const Schema& known, Index features) {
  schema = known;
  // A sparse file does not mention trailing columns that are all zero.
  if (libsvm_) {
    Index& columns = std::get<regress::Sparse>(data).columns;
    columns = std::max(columns, features);
  }
  if (!table_) return;
  const bool by_position = known.columns.empty() ||
                           (!table_->has_header && table_->columns.size() == known.columns.size());
  for (std::size_t j = 0; by_position && j < table_->columns.size(); ++j) {
    if (known.columns.empty()) schema.columns.push_back({table_->columns[j].name});
    table_->columns[j].name = schema.columns[j].name;
  }
  fill_features();
}

void RegressInputs::fill_features() {
  std::unordered_map<std::string_view, const io::TableColumn*> by_name;
  for (const io::TableColumn& column : table_->columns) {
    if (by_name.emplace(column.name, &column).second || holds(request_.drop, column.name)) continue;
    throw InputError(fmt::format("{} has two columns named '{}'", table_->source, column.name));
  }
  const Index rows = table_->rows;
  const Array values({std::ssize(schema.feature_names()), rows}, DType::float64);
  Index feature = 0;
  for (const auto& [name, levels, has_baseline] : schema.columns) {
    const io::TableColumn* column = by_name[name];
    if (!column)
      throw InputError(
          fmt::format("{} has no column named '{}', which the model needs", table_->source, name));
    if (levels.empty() && !column->texts.empty() &&
        std::ranges::all_of(column->texts,
                            [](const std::string& text) { return truth_of(text).has_value(); })) {
      for (Index row = 0; row < rows; ++row)
        values.data<double>()[feature * rows + row] = truth_of(column->texts[row]).value_or(0);
      ++feature;
      continue;
    }
    if (levels.empty()) {
      values.write(rows * feature++, numbers_in(*table_, *column));
      continue;
    }
    const Index skipped = has_baseline ? 1 : 0;
    for (Index row = 0; row < rows; ++row) {
      const Index k = level_of(*table_, *column, row, levels) - skipped;
      if (k >= 0) values.data<double>()[(feature + k) * rows + row] = 1;
    }
    feature += std::ssize(levels) - skipped;
  }
  data = regress::Dense{values, true};
  table_.reset();
}

}  // namespace skerry::jobs
