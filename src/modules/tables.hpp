#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

// casacore's tables behind a header that is both C++17 and C++20.
namespace skerry::casa {

/// Consecutive rows.
struct Run {
  std::int64_t first;
  std::int64_t count;
};
using Runs = std::vector<Run>;
/// A cell's axes, the fastest first. A scalar has none.
using CellShape = std::vector<std::int64_t>;
using Cells = std::variant<std::int32_t*, double*, float*, std::complex<float>*, bool*>;

/// Any thread may call it; the calls take turns. What the library throws becomes an InputError,
/// or an Error if it was writing.
class Table {
 public:
  virtual ~Table() = default;
  virtual std::int64_t rows() const = 0;
  virtual bool has(const std::string& column) const = 0;
  virtual std::vector<std::string> complex_columns() const = 0;
  virtual std::unique_ptr<Table> subtable(const std::string& name) const = 0;

  /// Empty if the column is absent or the cell has no array.
  virtual CellShape shape(const std::string& column, std::int64_t row) const = 0;
  virtual std::vector<double> numbers(const std::string& column, std::int64_t row) const = 0;
  virtual std::string text(const std::string& column, std::int64_t row) const = 0;
  /// The reference frame of a measure, such as J2000.
  virtual std::string frame(const std::string& column, std::int64_t row) const = 0;
  /// A column's keyword, or nothing.
  virtual std::string keyword(const std::string& column, const std::string& name) const = 0;
  virtual void read(const std::string& column, const Runs& runs, const CellShape& shape,
                    Cells cells) const = 0;

  virtual void add_rows(std::int64_t count) = 0;
  /// Converts the numbers to the column's type.
  virtual void set(const std::string& column, std::int64_t row, const std::vector<double>& numbers,
                   const CellShape& shape) = 0;
  virtual void set_text(const std::string& column, std::int64_t row, const std::string& text) = 0;
  virtual void set_frame(const std::string& column, const std::string& frame) = 0;
  virtual void set_keyword(const std::string& column, const std::string& name,
                           const std::string& text) = 0;
  virtual void write(const std::string& column, const Runs& runs, const CellShape& shape,
                     Cells cells) = 0;

  enum class Element { complex, real, flag };
  /// A tiled column of matrices. Unless `fixed`, the shape is only a typical one.
  virtual void add_column(const std::string& name, Element element, const CellShape& shape,
                          bool fixed) = 0;
  virtual bool can_remove(const std::string& column) const = 0;
  virtual void remove_column(const std::string& name) = 0;
  /// It takes effect on the disk at the next `flush`, together with any other renaming.
  virtual void rename_column(const std::string& from, const std::string& to) = 0;
  virtual void flush() = 0;
};

}  // namespace skerry::casa

/// The tables module's entry point. A table that is not `writable` is not even locked. With
/// `create` it is a new Measurement Set, with no rows and no DATA, FLAG, WEIGHT or SIGMA.
extern "C" void skerry_open_table(const std::string& path, bool writable, bool create,
                                  std::unique_ptr<skerry::casa::Table>& table);
