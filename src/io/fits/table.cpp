#include <fmt/format.h>

#include <cmath>

#include "io/catalogue.hpp"
#include "io/fits/file.hpp"
#include "skerry/error.hpp"

namespace skerry::io {
namespace {

class FitsCatalogue final : public CatalogueFile {
 public:
  explicit FitsCatalogue(const Path& path) : path_(path), file_(open_fits(path)) {
    const std::lock_guard lock(fits_mutex);
    int status = 0;
    for (int type = IMAGE_HDU; type == IMAGE_HDU && status == 0;)
      fits_movrel_hdu(file_.get(), 1, &type, &status);
    if (status == END_OF_FILE) throw InputError(fmt::format("{} holds no table", path.string()));
    int count = 0;
    fits_get_num_cols(file_.get(), &count, &status);
    fits_get_num_rowsll(file_.get(), &rows_, &status);
    fits_get_rowsize(file_.get(), &buffered_rows_, &status);
    check_read(status, path);
    for (int column = 1; column <= count; ++column) names_.push_back(text_of("TTYPE", column));
  }

  void read(std::span<const std::size_t> columns,
            const std::function<void(const Columns&)>& visit) override {
    std::vector<double> factors;
    for (const std::size_t column : columns)
      factors.push_back(factor_of(static_cast<int>(column) + 1));
    Columns part(columns.size());
    for (LONGLONG first = 0; first < rows_; first += buffered_rows_) {
      for (std::size_t i = 0; i < columns.size(); ++i) {
        part[i].resize(std::min<LONGLONG>(buffered_rows_, rows_ - first));
        const std::lock_guard lock(fits_mutex);
        int status = 0;
        int any_blank = 0;
        fits_read_col_dbl(file_.get(), static_cast<int>(columns[i]) + 1, first + 1, 1,
                          std::ssize(part[i]), NAN, part[i].data(), &any_blank, &status);
        check_read(status, path_);
        for (double& value : part[i]) value *= factors[i];
      }
      visit(part);
    }
  }

 private:
  std::string text_of(const char* key, int column) const {
    int absent = 0;
    char value[FLEN_VALUE] = "";
    fits_read_key_str(file_.get(), fmt::format("{}{}", key, column).c_str(), value, nullptr,
                      &absent);
    return value;
  }

  /// Angles come out in degrees.
  double factor_of(int column) const {
    const std::lock_guard lock(fits_mutex);
    int status = 0;
    int type = 0;
    long repeat = 0;
    fits_get_coltype(file_.get(), column, &type, &repeat, nullptr, &status);
    if (repeat != 1 || type < 0 || type == TSTRING || type == TCOMPLEX || type == TDBLCOMPLEX) {
      throw InputError(fmt::format("the column {} of {} does not hold one number in each row",
                                   names_[column - 1], path_.string()));
    }
    const double degrees = degrees_in(text_of("TUNIT", column));
    return degrees > 0 ? degrees : 1;
  }

  Path path_;
  FitsFile file_;
  LONGLONG rows_ = 0;
  long buffered_rows_ = 1;
};

}  // namespace

std::unique_ptr<CatalogueFile> open_fits_catalogue(const Path& path) {
  return std::make_unique<FitsCatalogue>(path);
}

}  // namespace skerry::io
