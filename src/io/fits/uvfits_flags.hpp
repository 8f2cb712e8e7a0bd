#pragma once

#include "io/fits/file.hpp"
#include "skerry/visibilities.hpp"

namespace skerry::io {

/// The rows of an AIPS FG table. As in the file, everything is numbered from 1.
class UvfitsFlags {
 public:
  /// A row's two stations and its subarray.
  using Stations = std::array<Index, 3>;

  UvfitsFlags() = default;
  /// Reads the file's present table, and keeps the rows for that source and frequency set-up, or
  /// for any if it is 0. Its times are days from `midnight`, which is in seconds.
  UvfitsFlags(fitsfile* file, const Path& path, Index source, Index setup, double midnight);

  /// Takes the weights from what is flagged. `channels` are the chunk's, from 0.
  void apply(const radio::Window& window, std::span<const Index> channels,
             std::span<const Stations> stations, radio::Chunk& chunk) const;

 private:
  /// Ranges include both ends. A station or subarray of 0 stands for all.
  struct Flag {
    std::array<double, 2> times;
    std::array<int, 2> stations, bands, channels;
    int subarray;
    std::array<char, 4> hands;

    bool covers(const Stations& row) const;
  };
  std::vector<Flag> flags_;
};

}  // namespace skerry::io
