#include "io/fits/uvfits_flags.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>

#include "io/visibility_rows.hpp"

namespace skerry::io {

UvfitsFlags::UvfitsFlags(fitsfile* file, const Path& path, Index source, Index setup,
                         double midnight) {
  int status = 0;
  const auto column = [&](std::string name) {
    int number = 0;
    fits_get_colnum(file, CASEINSEN, name.data(), &number, &status);
    return number;
  };
  const int sources = column("SOURCE"), setups = column("FREQ ID"), subarrays = column("SUBARRAY"),
            stations = column("ANTS"), times = column("TIME RANGE"), bands = column("IFS"),
            channels = column("CHANS"), hands = column("PFLAGS");
  LONGLONG rows = 0;
  fits_get_num_rowsll(file, &rows, &status);
  for (LONGLONG row = 1; row <= rows && status == 0; ++row) {
    const auto read = [&](int number, int count) {
      std::array<int, 2> values = {};
      fits_read_col_int(file, number, row, 1, count, 0, values.data(), nullptr, &status);
      return values;
    };
    const auto range = [&](int number) {
      const auto [first, last] = read(number, 2);
      return std::array{first, last > 0 ? last : INT_MAX};
    };
    const auto is_other = [&](int number, Index own) {
      const int named = read(number, 1)[0];
      return named > 0 && own > 0 && named != own;
    };
    if (is_other(sources, source) || is_other(setups, setup)) continue;
    Flag flag = {{}, read(stations, 2), range(bands), range(channels), read(subarrays, 1)[0], {}};
    fits_read_col_bit(file, hands, row, 1, 4, flag.hands.data(), &status);
    fits_read_col_dbl(file, times, row, 1, 2, 0, flag.times.data(), nullptr, &status);
    if (flag.times == std::array{0.0, 0.0}) flag.times = {-HUGE_VAL, HUGE_VAL};
    // Both these times and the data's were rounded to single precision.
    const auto rounding = [](double days) { return 2e-7 * std::max(std::abs(days), 0.1); };
    flag.times = {midnight + 86400 * (flag.times[0] - rounding(flag.times[0])),
                  midnight + 86400 * (flag.times[1] + rounding(flag.times[1]))};
    flags_.push_back(flag);
  }
  check_read(status, "the flag table of " + path.string());
}

bool UvfitsFlags::Flag::covers(const Stations& row) const {
  const auto is = [](int wanted, Index number) { return wanted <= 0 || wanted == number; };
  return is(subarray, row[2]) && ((is(stations[0], row[0]) && is(stations[1], row[1])) ||
                                  (is(stations[0], row[1]) && is(stations[1], row[0])));
}

void UvfitsFlags::apply(const radio::Window& window, std::span<const Index> channels,
                        std::span<const Stations> stations, radio::Chunk& chunk) const {
  if (flags_.empty()) return;
  const auto time_of = [&](Index row) { return chunk.times[row]; };
  std::vector<Index> rows(chunk.rows());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::sort(rows, {}, time_of);
  const Index hands = std::ssize(window.correlations);
  for (const Flag& flag : flags_) {
    if (window.id + 1 < flag.bands[0] || window.id + 1 > flag.bands[1] ||
        flag.times[0] > time_of(rows.back()) || flag.times[1] < time_of(rows.front()))
      continue;
    const Index first =
        std::ranges::lower_bound(channels, Index{flag.channels[0]} - 1) - channels.begin();
    const Index end = std::ranges::lower_bound(channels, flag.channels[1]) - channels.begin();
    for (auto row = std::ranges::lower_bound(rows, flag.times[0], {}, time_of);
         row != rows.end() && time_of(*row) <= flag.times[1]; ++row) {
      if (!flag.covers(stations[*row])) continue;
      for (Index hand = 0; hand < hands; ++hand) {
        const int code = fits_codes[static_cast<int>(window.correlations[hand])];
        if (flag.hands[(std::abs(code) - 1) % 4] == 0) continue;
        for (Index channel = first; channel < end; ++channel)
          chunk.weights[*row * window.row_size() + channel * hands + hand] = 0;
      }
    }
  }
}

}  // namespace skerry::io
