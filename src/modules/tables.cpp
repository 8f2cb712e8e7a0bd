#include "modules/tables.hpp"

#include <casacore/casa/Containers/Record.h>
#include <casacore/casa/Containers/ValueHolder.h>
#include <casacore/tables/DataMan/DataManager.h>
#include <casacore/tables/DataMan/TiledColumnStMan.h>
#include <casacore/tables/DataMan/TiledShapeStMan.h>
#include <casacore/tables/Tables/ArrColDesc.h>
#include <casacore/tables/Tables/ArrayColumn.h>
#include <casacore/tables/Tables/RefRows.h>
#include <casacore/tables/Tables/ScalarColumn.h>
#include <casacore/tables/Tables/Table.h>
#include <casacore/tables/Tables/TableAttr.h>
#include <casacore/tables/Tables/TableDesc.h>
#include <casacore/tables/Tables/TableProxy.h>
#include <casacore/tables/Tables/TableRecord.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "modules/new_set.hpp"
#include "skerry/error.hpp"

namespace skerry::casa {
namespace {

namespace cc = casacore;
using std::int64_t;
using std::string;

std::recursive_mutex library_mutex;

template <class Failure, class Action>
auto guarded(const string& what, const Action& action) {
  const std::lock_guard lock(library_mutex);
  try {
    return action();
  } catch (const cc::AipsError& error) {
    throw Failure("cannot " + what + ": " + error.what());
  }
}

cc::IPosition position_of(const CellShape& shape) {
  cc::IPosition position(shape.size());
  std::copy(shape.begin(), shape.end(), position.begin());
  return position;
}

/// Calls `action` with a column, its rows, and an array that shares the caller's cells.
template <class Action>
void with_cells(const cc::Table& table, const string& name, const Runs& runs, CellShape shape,
                Cells cells, const Action& action) {
  cc::Vector<cc::rownr_t> slices(3 * runs.size(), 1);
  int64_t rows = 0;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    slices[3 * i] = runs[i].first;
    slices[3 * i + 1] = runs[i].first + runs[i].count - 1;
    rows += runs[i].count;
  }
  const cc::RefRows chosen(slices, true);
  shape.push_back(rows);
  std::visit(
      [&](auto* data) {
        using T = std::remove_pointer_t<decltype(data)>;
        if (shape.size() == 1) {
          cc::Vector<T> array(position_of(shape), data, cc::SHARE);
          action(cc::ScalarColumn<T>(table, name), chosen, array);
        } else {
          cc::Array<T> array(position_of(shape), data, cc::SHARE);
          action(cc::ArrayColumn<T>(table, name), chosen, array);
        }
      },
      cells);
}

class LibraryTable final : public Table {
 public:
  LibraryTable(const cc::Table& table, string name, bool is_new)
      : table_(table), name_(std::move(name)), is_new_(is_new) {}
  ~LibraryTable() override {
    const std::lock_guard lock(library_mutex);
    try {
      if (is_new_ && std::uncaught_exceptions() > 0) {
        table_.markForDelete();
      } else if (table_.isWritable()) {
        table_.flush(false, is_new_);
      }
    } catch (const cc::AipsError&) {
      // Whoever wanted the changes has flushed them, and has been told of any failure.
      abandon(table_);
    }
    table_ = cc::Table();
  }

  template <class Action>
  auto reading(const Action& action) const {
    return guarded<InputError>("read " + name_, action);
  }
  template <class Action>
  void writing(const Action& action) {
    guarded<Error>("write " + name_, action);
  }

  int64_t rows() const override {
    return reading([&] { return table_.nrow(); });
  }

  bool has(const string& column) const override {
    return reading([&] { return table_.tableDesc().isColumn(column); });
  }

  std::vector<string> complex_columns() const override {
    return reading([&] {
      std::vector<string> names;
      for (const cc::String& name : table_.tableDesc().columnNames()) {
        if (table_.tableDesc()[name].trueDataType() == cc::TpArrayComplex) names.push_back(name);
      }
      return names;
    });
  }

  std::unique_ptr<Table> subtable(const string& name) const override {
    return reading([&] {
      // casacore rewrites a subtable that is open for writing, even if nothing has changed.
      const cc::TableRecord& keywords = table_.keywordSet();
      const cc::Table part = is_new_ ? keywords.asTable(name)
                                     : cc::Table(keywords.tableAttributes(name).name(),
                                                 cc::TableLock(cc::TableLock::NoLocking));
      return std::make_unique<LibraryTable>(part, name_ + "/" + name, is_new_);
    });
  }

  CellShape shape(const string& column, int64_t row) const override {
    return reading([&]() -> CellShape {
      if (!has(column) || !cc::TableColumn(table_, column).isDefined(row)) return {};
      const cc::IPosition lengths = cc::TableColumn(table_, column).shape(row);
      return {lengths.begin(), lengths.end()};
    });
  }

  std::vector<double> numbers(const string& column, int64_t row) const override {
    return reading([&] { return cell(column, row).asArrayDouble().tovector(); });
  }

  string text(const string& column, int64_t row) const override {
    return reading([&]() -> string { return cell(column, row).asString(); });
  }

  string frame(const string& column, int64_t row) const override {
    return reading([&]() -> string {
      const cc::TableRecord keywords = cc::TableColumn(table_, column).keywordSet();
      if (!keywords.isDefined("MEASINFO")) return "";
      const cc::TableRecord& measure = keywords.asRecord("MEASINFO");
      if (measure.isDefined("Ref")) return measure.asString("Ref");
      const cc::ValueHolder code = cell(measure.asString("VarRefCol"), row);
      if (code.dataType() == cc::TpString) return code.asString();
      const std::vector<int> codes = measure.toArrayInt("TabRefCodes").tovector();
      const auto found = std::find(codes.begin(), codes.end(), code.asInt());
      if (found == codes.end()) return "unknown";
      return measure.asArrayString("TabRefTypes").tovector().at(found - codes.begin());
    });
  }

  string keyword(const string& column, const string& name) const override {
    return reading([&]() -> string {
      if (!has(column)) return "";
      const cc::TableColumn found(table_, column);
      return found.keywordSet().isDefined(name) ? found.keywordSet().asString(name) : "";
    });
  }

  void read(const string& column, const Runs& runs, const CellShape& shape,
            Cells cells) const override {
    guarded<InputError>("read column " + column + " of " + name_, [&] {
      with_cells(
          table_, column, runs, shape, cells,
          [](const auto& stored, auto& rows, auto& array) { stored.getColumnCells(rows, array); });
    });
  }

  void add_rows(int64_t count) override {
    writing([&] { table_.addRow(count); });
  }

  void set(const string& column, int64_t row, const std::vector<double>& numbers,
           const CellShape& shape) override {
    const cc::Vector<double> array(numbers);
    put(column, row,
        shape.empty() ? cc::ValueHolder(numbers[0])
                      : cc::ValueHolder(array.reform(position_of(shape))));
  }

  void set_text(const string& column, int64_t row, const string& text) override {
    writing([&] {
      if (table_.tableDesc()[column].isScalar()) return put(column, row, cc::ValueHolder(text));
      // Each character names one receptor.
      cc::Vector<cc::String> letters(text.size());
      std::copy(text.begin(), text.end(), letters.begin());
      put(column, row, cc::ValueHolder(letters));
    });
  }

  void set_frame(const string& column, const string& frame) override {
    writing([&] {
      cc::TableColumn(table_, column).rwKeywordSet().rwSubRecord("MEASINFO").define("Ref", frame);
    });
  }

  void set_keyword(const string& column, const string& name, const string& text) override {
    writing([&] { cc::TableColumn(table_, column).rwKeywordSet().define(name, text); });
  }

  void write(const string& column, const Runs& runs, const CellShape& shape, Cells cells) override {
    writing([&] {
      with_cells(table_, column, runs, shape, cells,
                 [](auto stored, auto& rows, auto& array) { stored.putColumnCells(rows, array); });
    });
  }

  void add_column(const string& name, Element element, const CellShape& shape,
                  bool fixed) override {
    writing([&] {
      const auto axes = static_cast<int>(shape.size());
      cc::ColumnDesc column = cc::ArrayColumnDesc<float>(name, axes);
      if (element == Element::complex) column = cc::ArrayColumnDesc<cc::Complex>(name, axes);
      if (element == Element::flag) column = cc::ArrayColumnDesc<bool>(name, axes);
      if (fixed) column.setShape(position_of(shape));
      CellShape tile = shape;
      tile.push_back(1 + (1 << 14) / position_of(shape).product());
      if (fixed) {
        table_.addColumn(column, cc::TiledColumnStMan(new_manager_name(), position_of(tile)));
      } else {
        table_.addColumn(column, cc::TiledShapeStMan(new_manager_name(), position_of(tile)));
      }
    });
  }

  bool can_remove(const string& column) const override {
    return reading([&] {
      // Tiled storage cannot give up a column, but goes as a whole with its last one.
      return table_.canRemoveColumn(column) || table_.findDataManager(column, true)->ncolumn() == 1;
    });
  }

  void remove_column(const string& name) override {
    writing([&] { table_.removeColumn(name); });
  }

  void rename_column(const string& from, const string& to) override {
    writing([&] { table_.renameColumn(to, from); });
  }

  void flush() override {
    writing([&] { table_.flush(false, is_new_); });
  }

 private:
  cc::ValueHolder cell(const string& column, int64_t row) const {
    return cc::TableProxy(table_).getCell(column, row);
  }

  void put(const string& column, int64_t row, const cc::ValueHolder& value) {
    writing([&] { cc::TableProxy(table_).putCell(column, cc::Vector<cc::Int64>(1, row), value); });
  }

  string new_manager_name() const {
    const cc::Record managers = table_.dataManagerInfo();
    for (int number = 0;; ++number) {
      string name = "SkerryTiles" + std::to_string(number);
      bool taken = false;
      for (cc::uInt i = 0; i < managers.nfields(); ++i) {
        taken = taken || managers.subRecord(i).asString("NAME") == cc::String(name);
      }
      if (!taken) return name;
    }
  }

  cc::Table table_;
  string name_;
  bool is_new_;
};

/// casacore would expand $ and ~ in a name.
void check_literal(const string& path) {
  if (path.find('$') != string::npos) {
    throw InputError("the path of the Measurement Set " + path + " has a $; rename it");
  }
}

}  // namespace
}  // namespace skerry::casa

void skerry_open_table(const std::string& path, bool writable, bool create,
                       std::unique_ptr<skerry::casa::Table>& table) {
  namespace casa = skerry::casa;
  using casacore::Table;
  using casacore::TableLock;
  casa::check_literal(path);
  // casacore fails without a HOME, which a batch job may lack.
  if (!std::getenv("HOME")) {
    const passwd* user = getpwuid(getuid());
    setenv("HOME", user ? user->pw_dir : "/", 0);
  }
  if (create) casa::guarded<skerry::Error>("write " + path, [&] { casa::create_empty_set(path); });
  casa::guarded<skerry::InputError>("open " + path + (writable ? " for writing" : ""), [&] {
    const TableLock lock(writable ? TableLock::PermanentLocking : TableLock::NoLocking);
    table = std::make_unique<casa::LibraryTable>(
        Table(path, lock, writable ? Table::Update : Table::Old), path, create);
  });
}
