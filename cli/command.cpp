#include "command.hpp"

#include <charconv>
#include <cmath>

#include "io/formats.hpp"

namespace skerry::cli {

CLI::Option* add_count(CLI::App& command, const std::string& name,
                       const std::function<void(Index)>& set, const std::string& help) {
  const auto parse = [name, set](const std::string& text) {
    const double value = io::parse_number(text).value_or(NAN);
    if (!(std::abs(value) < 0x1p53) || value != std::floor(value)) {
      throw CLI::ValidationError(name + " must be a whole number, not '" + text + "'");
    }
    set(static_cast<Index>(value));
  };
  return command.add_option_function<std::string>(name, parse, help)->type_name("N");
}

void add_common_options(CLI::App& command, Invocation& invocation, std::uint64_t& seed) {
  const auto parse_seed = [&seed](const std::string& text) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
    if (error != std::errc() || *end != '\0') {
      throw CLI::ValidationError("--seed must be a whole number from 0 to 2^64 - 1, not '" + text +
                                 "'");
    }
  };
  command.add_option_function<std::string>("--seed", parse_seed, "Seed of the random numbers")
      ->type_name("N")
      ->default_str(std::to_string(seed));
  command.add_option("--threads", invocation.threads, "Threads (default: the cores allowed)")
      ->type_name("N");
  command.add_flag("--quiet", invocation.quiet, "Print nothing but errors");
  command.add_flag("--json", invocation.json, "Print a summary as JSON on standard output");
}

}  // namespace skerry::cli
