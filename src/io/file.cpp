#include "io/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include "skerry/error.hpp"

namespace skerry::io {
namespace {

int flags_of(File::Mode mode) {
  if (mode == File::Mode::read) return O_RDONLY;
  return O_RDWR | O_CREAT | (mode == File::Mode::replace ? O_TRUNC : 0);
}

}  // namespace

File::File(Path path, Mode mode)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags_of(mode) | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw InputError(failure("open"));
}

File::~File() { close(descriptor_); }

std::string File::failure(std::string_view action) const {
  return fmt::format("cannot {} {}: {}", action, path_.string(),
                     std::generic_category().message(errno));
}

Index File::size() const { return lseek(descriptor_, 0, SEEK_END); }

void File::read(Index offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0) throw InputError(failure("read"));
    if (count == 0) throw InputError(fmt::format("{} is cut off (truncated)", path_.string()));
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::string File::read_rest() const {
  std::string text;
  char block[1 << 16];
  while (const ssize_t count = ::read(descriptor_, block, sizeof block)) {
    if (count < 0) throw InputError(failure("read"));
    text.append(block, count);
  }
  return text;
}

void File::write(Index offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0) throw Error(failure("write"));
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::append(std::span<const std::byte> bytes) {
  write(appended_, bytes);
  appended_ += std::ssize(bytes);
}

void File::sync() const {
  if (fsync(descriptor_) != 0) throw Error(failure("write"));
}

// Some network file systems have no locks; there the job goes on unguarded.
bool File::try_lock() const {
  return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

}  // namespace skerry::io
