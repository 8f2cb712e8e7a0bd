#include "io/byte_stream.hpp"

#include <fmt/format.h>
#include <isa-l/igzip_lib.h>

#include <cstring>

#include "skerry/error.hpp"

namespace skerry::io {
namespace {

/// ISA-L must find a member's header in one piece.
constexpr std::size_t header_room = 4096;

int leave_open(std::FILE* /*file*/) { return 0; }

InputError unreadable() {
  return InputError{"it cannot be read: " + std::generic_category().message(errno)};
}

}  // namespace

ByteStream::ByteStream(const Path& path)
    : file_(path == "-" ? stdin : std::fopen(path.c_str(), "rbe"),
            path == "-" ? leave_open : std::fclose),
      input_(1 << 17) {
  if (!file_ || std::filesystem::is_directory(path)) {
    throw InputError(fmt::format("cannot open {}: {}", path.string(),
                                 std::generic_category().message(file_ ? EISDIR : errno)));
  }
  top_up();
  if (unread_.size() < 2 || unread_[0] != 0x1f || unread_[1] != 0x8b) {
    std::error_code not_a_file;
    const auto size = static_cast<Index>(std::filesystem::file_size(path, not_a_file));
    if (path != "-" && !not_a_file) seekable_size_ = size;
    return;
  }
  is_bgzf_ = unread_.size() > 13 && (unread_[3] & 4) && unread_[12] == 'B' && unread_[13] == 'C';
  inflater_ = std::make_unique<inflate_state>();
  isal_inflate_init(inflater_.get());
  inflater_->crc_flag = ISAL_GZIP;
}

ByteStream::~ByteStream() = default;

void ByteStream::seek(Index offset) {
  unread_ = {};
  if (fseeko(file_.get(), offset, SEEK_SET) != 0) throw unreadable();
}

std::size_t ByteStream::read_raw(void* bytes, std::size_t size) {
  const std::size_t count = std::fread(bytes, 1, size, file_.get());
  if (std::ferror(file_.get())) throw unreadable();
  return count;
}

void ByteStream::top_up() {
  const std::size_t left = unread_.size();
  if (left > 0) std::memmove(input_.data(), unread_.data(), left);
  unread_ = std::span(input_).first(left + read_raw(&input_[left], input_.size() - left));
}

std::size_t ByteStream::read(std::span<char> bytes) {
  if (inflater_) return inflate(bytes);
  if (unread_.empty()) return read_raw(bytes.data(), bytes.size());
  const std::size_t count = std::min(bytes.size(), unread_.size());
  std::memcpy(bytes.data(), unread_.data(), count);
  unread_ = unread_.subspan(count);
  return count;
}

std::size_t ByteStream::inflate(std::span<char> bytes) {
  inflate_state& state = *inflater_;
  const std::size_t room = std::min<std::size_t>(bytes.size(), 1 << 30);
  state.next_out = reinterpret_cast<unsigned char*>(bytes.data());
  state.avail_out = room;
  while (state.avail_out == room) {
    if (damage_) throw InputError(damage_);
    if (unread_.size() < header_room) top_up();
    if (state.block_state == ISAL_BLOCK_FINISH) {
      if (unread_.empty()) {
        if (!is_bgzf_ || state.total_out == 0) return 0;
        throw InputError("the file is cut off (truncated): BGZF ends with an empty block");
      }
      is_bgzf_ = unread_.size() > 13 && (unread_[3] & 4) && unread_[12] == 'B';
      isal_inflate_reset(&state);
      state.crc_flag = ISAL_GZIP;
    }
    const bool starved = unread_.empty();
    state.next_in = unread_.data();
    state.avail_in = unread_.size();
    if (isal_inflate(&state) != ISAL_DECOMP_OK) {
      damage_ = "the gzip data are damaged";
    } else if (starved && state.avail_out == room && state.block_state != ISAL_BLOCK_FINISH) {
      damage_ = "the gzip data are cut off (truncated)";
    }
    // After an error, ISA-L may claim more input than it was given.
    if (!damage_) unread_ = unread_.last(state.avail_in);
  }
  return room - state.avail_out;
}

}  // namespace skerry::io
