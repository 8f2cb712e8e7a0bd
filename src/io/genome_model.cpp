#include "io/genome_model.hpp"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <nlohmann/json.hpp>

#include "skerry/error.hpp"

namespace skerry::io {
namespace {

constexpr std::string_view magic = "SKERRYGM";
constexpr std::uint32_t format_version = 1;
/// The largest model, of 10,000 rings of 32 neurons in float32, has 2.7 GB.
constexpr Index most_bytes = Index{3} << 30;

/// Then come the description as JSON, the weights, the profiles, and XXH3 of all before it.
struct Head {
  char magic[8];
  std::uint32_t version;
  std::uint32_t description_size;
};

template <class T>
void append(std::string& bytes, std::span<const T> values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace

void write_genome_model(const Path& path, const genome::Model& model,
                        const std::string& provenance) {
  const std::string description = nlohmann::ordered_json{
      {"encoding", model.encoding == genome::Encoding::bases ? "bases" : "composition"},
      {"format", model.format},
      {"neurons", model.neurons},
      {"labels", model.labels},
      {"margins", model.margins},
      {"weight_bytes", model.weights.size()},
      {"made_by", nlohmann::ordered_json::parse(
                      provenance)}}.dump();
  Head head = {{}, format_version, static_cast<std::uint32_t>(description.size())};
  magic.copy(head.magic, magic.size());
  std::string bytes;
  append<Head>(bytes, {&head, 1});
  bytes += description;
  append<std::uint8_t>(bytes, model.weights);
  append<std::uint8_t>(bytes, model.profiles);
  const std::uint64_t checksum = XXH3_64bits(bytes.data(), bytes.size());
  append<std::uint64_t>(bytes, {&checksum, 1});
  File file(path, File::Mode::replace);
  file.append(bytes);
  file.sync();
}

genome::Model read_genome_model(const Path& path) {
  const auto refuse = [&](std::string_view reason) {
    return InputError(fmt::format("{} {}", path.string(), reason));
  };
  const File file(path, File::Mode::read);
  Head head{};
  std::uint64_t checksum = 0;
  if (file.size() >= Index{sizeof head + sizeof checksum}) {
    file.read(0, std::as_writable_bytes(std::span(&head, 1)));
  }
  if (std::string_view(head.magic, magic.size()) != magic) {
    throw refuse("is not a genome model; `skerry genome train` makes one");
  }
  // A later version may have another checksum.
  if (head.version != format_version) {
    throw refuse(fmt::format(
        "has format version {}, and this release reads {}; upgrade Skerry, unless it is damaged",
        head.version, format_version));
  }
  if (file.size() > most_bytes) throw refuse("is damaged: it is larger than any model");
  std::string bytes(file.size() - sizeof checksum, '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  file.read(std::ssize(bytes), std::as_writable_bytes(std::span(&checksum, 1)));
  if (checksum != XXH3_64bits(bytes.data(), bytes.size())) {
    throw refuse("is damaged or cut off: its checksum does not match");
  }
  try {
    const std::string_view body = std::string_view(bytes).substr(sizeof head);
    const auto description = nlohmann::json::parse(body.substr(0, head.description_size));
    const std::string_view arrays = body.substr(head.description_size);
    const std::string_view profiles = arrays.substr(description.at("weight_bytes"));
    return {.encoding = description.at("encoding") == "bases" ? genome::Encoding::bases
                                                              : genome::Encoding::composition,
            .format = description.at("format"),
            .neurons = description.at("neurons"),
            .labels = description.at("labels"),
            .weights = {arrays.begin(), profiles.begin()},
            .profiles = {profiles.begin(), profiles.end()},
            .margins = description.at("margins")};
  } catch (const std::exception& error) {
    throw refuse(fmt::format("is damaged: {}", error.what()));
  }
}

}  // namespace skerry::io
