#include "io/checkpoint_file.hpp"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "skerry/error.hpp"

namespace skerry::io {
namespace {

struct Header {
  std::array<char, 8> magic = {'S', 'K', 'E', 'R', 'R', 'Y', 'C', 'P'};
  Index version = 1;
  Index samples = 0;
  std::uint64_t checksum = 0;
};

std::uint64_t checksum_of(const Checkpoint::State& state) {
  std::uint64_t checksum = 0;
  for (const auto& part : state) checksum = hash_of(part, checksum);
  return checksum;
}

}  // namespace

std::uint64_t hash_of(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

CheckpointFile::CheckpointFile(Path path, double interval_seconds,
                               std::function<void()> before_save)
    : path_(std::move(path)), interval_(interval_seconds), before_save_(std::move(before_save)) {}

bool CheckpointFile::due() {
  // However large the state, saving takes at most a tenth of the time.
  const std::chrono::duration<double> elapsed = Clock::now() - last_save_;
  return elapsed.count() >= std::max(interval_, 10 * save_seconds_);
}

void CheckpointFile::save(Index samples, const State& state) {
  const auto start = Clock::now();
  before_save_();
  const Header header = {.samples = samples, .checksum = checksum_of(state)};
  File file(Path(path_).concat(".new"), File::Mode::replace);
  file.append(std::as_bytes(std::span(&header, 1)));
  for (const auto& part : state) file.append(part);
  file.sync();
  std::filesystem::rename(file.path(), path_);
  last_save_ = Clock::now();
  save_seconds_ = std::chrono::duration<double>(last_save_ - start).count();
}

bool CheckpointFile::load(Index samples, const State& state) {
  if (!std::filesystem::exists(path_)) return false;
  const auto refuse = [&](std::string_view problem) {
    return InputError(fmt::format("the checkpoint {} {}. To start afresh, delete its folder",
                                  path_.string(), problem));
  };
  const File file(path_, File::Mode::read);
  Header header;
  Index offset = sizeof header;
  if (file.size() < offset) throw refuse("is damaged");
  file.read(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.magic != Header{}.magic) throw refuse("is damaged");
  if (header.version > Header{}.version) {
    throw refuse(fmt::format("has format version {}, from a newer Skerry", header.version));
  }
  if (header.samples > samples) return false;
  for (const auto& part : state) {
    if (file.size() < offset + std::ssize(part)) throw refuse("is damaged");
    file.read(offset, part);
    offset += std::ssize(part);
  }
  if (checksum_of(state) != header.checksum) throw refuse("is damaged");
  return true;
}

}  // namespace skerry::io
