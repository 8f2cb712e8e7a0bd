#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "skerry/array.hpp"

namespace skerry::io {

using Path = std::filesystem::path;

/// An open file whose errors name it. Failing to open or read is an InputError.
class File {
 public:
  enum class Mode { read, replace, update };

  File(Path path, Mode mode);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const Path& path() const { return path_; }
  Index size() const;
  /// Fills all of `bytes`, or reports the file as cut off.
  void read(Index offset, std::span<std::byte> bytes) const;
  /// Everything that is left. It works on a pipe too.
  std::string read_rest() const;
  void write(Index offset, std::span<const std::byte> bytes) const;
  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  /// Waits until the contents are on the disk.
  void sync() const;
  /// Takes an exclusive lock for as long as the file is open, if no one else holds it.
  bool try_lock() const;

 private:
  std::string failure(std::string_view action) const;

  Path path_;
  int descriptor_;
  Index appended_ = 0;
};

}  // namespace skerry::io
