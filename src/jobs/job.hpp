#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <variant>

#include "io/figure.hpp"
#include "io/image.hpp"
#include "io/staging.hpp"
#include "skerry/execution.hpp"

// A job goes from the user's inputs, as files or arrays, to their outputs.
// The program and the Python package both run these and nothing else.
namespace skerry::jobs {

using io::Path;
using Json = nlohmann::ordered_json;

/// An input that may be absent, a file, or an array (which may be one number).
using Source = std::variant<std::monostate, Path, Array>;

/// A command-line word: a number if it reads as one, and else a file.
Source source_from_text(const std::string& text);

struct Report {  // NOLINT(bugprone-exception-escape)
  Json summary;
  std::map<std::string, Array> arrays = {};
};

/// As ASCII on one line, whatever bytes its strings hold.
std::string to_text(const Json& json);

/// The position of `value` among `names`. Throws InputError if it is not there.
std::size_t choice_index(std::string_view option, const std::string& value,
                         std::span<const std::string_view> names);

template <class Enum>
Enum choose(std::string_view option, const std::string& value,
            std::span<const std::string_view> names) {
  return static_cast<Enum>(choice_index(option, value, names));
}

/// The same execution, on the device that --device names.
Execution on_device(const std::string& name, Execution execution);

/// A number with or without a unit. An angle is in radians.
struct Length {
  enum class Unit { none, angle, pixels };
  double value;
  Unit unit;
};
Length parse_length(std::string_view option, const std::string& text);

/// The value of --memory-limit, such as 4G.
double parse_bytes(const std::string& text);

/// A figure that appears only once the job has succeeded. With an empty path it does nothing.
class PendingPlot {
 public:
  PendingPlot(const Path& path, const std::vector<Path>& inputs);

  explicit operator bool() const { return staging_.has_value(); }
  void publish(const std::vector<plot::Panel>& panels, const std::string& provenance);

 private:
  std::optional<io::Staging> staging_;
  Path staged_;
};

}  // namespace skerry::jobs
