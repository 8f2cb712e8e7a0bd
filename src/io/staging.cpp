#include "io/staging.hpp"

#include <fmt/format.h>

#include "skerry/error.hpp"

namespace skerry::io {

namespace fs = std::filesystem;

Staging::Staging(const Path& output, Kind kind, std::vector<Path> inputs, std::string_view tag)
    : kind_(kind), inputs_(std::move(inputs)) {
  std::error_code error;
  const auto refuse = [&](std::string_view reason) {
    return InputError(fmt::format("cannot write {}: {}", output.string(), reason));
  };
  // These would resolve to the file that the stream goes to, and replace it.
  for (const char* stream : {"/dev/std", "/dev/fd/", "/proc/"}) {
    if (output == "-" || output.native().starts_with(stream))
      throw refuse("results cannot go to standard output; name a file");
  }
  output_ = fs::weakly_canonical(fs::absolute(output), error);
  if (error) throw refuse(error.message());
  if (!output_.has_filename()) output_ = output_.parent_path();
  const bool is_folder = fs::is_directory(output_);
  if (kind == Kind::folder && !is_folder && fs::exists(output_)) {
    throw refuse("it is a file, and this job writes a folder");
  }
  if (kind == Kind::file && fs::exists(output_) && !fs::is_regular_file(output_)) {
    throw refuse("it is not a plain file, and this job writes one");
  }
  // Inside an existing folder is surely its file system, but a checkpoint may be older than it.
  const std::string name = fmt::format(".{:.100}.skerry-{}", output_.filename().string(), tag);
  folder_ = output_.parent_path() / name;
  if (is_folder && !fs::exists(folder_, error)) folder_ = output_ / name;
  for (Path parent = folder_.parent_path();
       parent.has_relative_path() && !fs::exists(parent, error); parent = parent.parent_path()) {
    new_parents_.push_back(parent);
  }
  fs::create_directories(folder_ / "output", error);
  if (error) throw refuse(error.message());
  if (!lock_.emplace(folder_ / "lock", File::Mode::update).try_lock()) {
    throw refuse("another run is writing it");
  }
  fs::remove_all(folder_ / "output");
  fs::create_directory(folder_ / "output");
}

Staging::~Staging() {
  std::error_code ignored;
  if (published_ || !fs::exists(checkpoint(), ignored)) fs::remove_all(folder_, ignored);
  // This takes only those that are empty.
  for (const Path& parent : new_parents_) fs::remove(parent, ignored);
}

Path Staging::claim(const Path& name) {
  const Path target = kind_ == Kind::file ? output_ : output_ / name;
  for (const Path& input : inputs_) {
    if (std::error_code absent; fs::equivalent(input, target, absent)) {
      throw InputError(fmt::format("the output would overwrite the input {}", input.string()));
    }
  }
  if (fs::is_directory(target)) {
    throw InputError(fmt::format("cannot write {}: it is a folder", target.string()));
  }
  claimed_.push_back(target);
  return folder_ / "output" / target.filename();
}

void Staging::publish() {
  if (kind_ == Kind::folder && !fs::exists(output_)) {
    fs::rename(folder_ / "output", output_);
  } else {
    // The record goes first and returns last, so that it never vouches for a mixture of two runs.
    if (claimed_.size() > 1 && claimed_.back().filename() == "run.json")
      fs::remove(claimed_.back());
    for (const Path& target : claimed_) fs::rename(folder_ / "output" / target.filename(), target);
  }
  published_ = true;
}

}  // namespace skerry::io
