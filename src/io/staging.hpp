#pragma once

#include <optional>
#include <vector>

#include "io/file.hpp"

namespace skerry::io {

/// A hidden folder in which an output is built, so that it appears whole or not at all.
/// It is made at once, to find an unwritable place before the work is done.
class Staging {
 public:
  enum class Kind { file, folder };

  /// Jobs with different `tag`s keep separate folders. No file in `inputs` is ever replaced.
  Staging(const Path& output, Kind kind, std::vector<Path> inputs,
          std::string_view tag = "partial");
  /// Removes the folder, unless it holds a checkpoint of work that was not published.
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  /// Where to write the output, or the file of that name in an output folder.
  /// Throws InputError if publishing it would replace an input.
  Path claim(const Path& name = {});
  /// Where to keep a file that is not part of the output.
  Path scratch(const Path& name) const { return folder_ / name; }
  Path checkpoint() const { return scratch("checkpoint"); }
  void publish();

 private:
  Path output_;
  Kind kind_;
  std::vector<Path> inputs_;
  Path folder_;
  /// The parents that had to be made for it, deepest first.
  std::vector<Path> new_parents_;
  std::optional<File> lock_;
  std::vector<Path> claimed_;
  bool published_ = false;
};

}  // namespace skerry::io
