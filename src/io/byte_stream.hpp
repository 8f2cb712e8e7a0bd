#pragma once

#include <cstdio>
#include <memory>
#include <vector>

#include "io/file.hpp"

struct inflate_state;  // NOLINT(readability-identifier-naming)

namespace skerry::io {

/// The bytes of a file, a pipe or standard input ("-"), with gzip taken off.
class ByteStream {
 public:
  explicit ByteStream(const Path& path);
  ~ByteStream();
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;

  /// Returns 0 only at the end. Damage is an InputError, once the bytes before it have been read;
  /// its message leaves the file for the caller to name.
  std::size_t read(std::span<char> bytes);

  /// The size of a file that is not gzipped, and else 0. Only such a file allows `seek`.
  Index seekable_size() const { return seekable_size_; }
  void seek(Index offset);

 private:
  std::size_t read_raw(void* bytes, std::size_t size);
  void top_up();
  std::size_t inflate(std::span<char> bytes);

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::vector<unsigned char> input_;
  std::span<unsigned char> unread_;
  std::unique_ptr<inflate_state> inflater_;
  Index seekable_size_ = 0;
  bool is_bgzf_ = false;
  const char* damage_ = nullptr;
};

}  // namespace skerry::io
