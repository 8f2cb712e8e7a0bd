#include "genome/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "genome/portable/calling.hpp"
#include "genome/profile.hpp"
#include "skerry/error.hpp"

namespace skerry::genome {

Format parse_format(const std::string& name) {
  constexpr std::pair<std::string_view, Format> floats[] = {{"float32", {Format::float32, 32}},
                                                            {"float16", {Format::float16, 16}},
                                                            {"bfloat16", {Format::bfloat16, 16}},
                                                            {"e5m2", {Format::e5m2, 8}},
                                                            {"e4m3", {Format::e4m3, 8}}};
  for (const auto& [known, format] : floats) {
    if (name == known) return format;
  }
  for (int bits = 8; bits <= 32; ++bits) {
    if (name == fmt::format("fixed{}", bits)) return {Format::fixed, bits};
  }
  throw InputError(fmt::format(
      "--format must be float32, float16, bfloat16, e5m2, e4m3, or fixed8 to fixed32, not '{}'",
      name));
}

Index dimensions_of(Encoding encoding) {
  return encoding == Encoding::bases ? vector_k : canonical_count;
}

Index neuron_count(Encoding encoding, std::optional<Index> neurons) {
  const auto [least, most] = encoding == Encoding::bases ? std::pair(128, 1024) : std::pair(1, 32);
  const Index count = neurons.value_or(least);
  if (count < least || count > most) {
    throw InputError(fmt::format("--neurons must be from {} to {} with the {} encoding, not {}",
                                 least, most, encoding_names[static_cast<int>(encoding)], count));
  }
  return count;
}

void check_labels(const std::vector<std::string>& labels) {
  constexpr std::size_t most_labels = 10000;
  if (labels.empty() || labels.size() > most_labels) {
    throw InputError(
        fmt::format("a model holds 1 to {} labels, not {}", most_labels, labels.size()));
  }
  std::set<std::string_view> seen;
  for (const std::string& label : labels) {
    const auto refuse = [&](std::string_view reason) {
      return InputError(fmt::format("the label '{}' {}", label, reason));
    };
    if (label.empty() || label.size() > 200) throw refuse("must have 1 to 200 bytes");
    if (label == "unclassified" || label == "unknown") throw refuse("is reserved");
    if (label.find_first_of("=+-@\" ") == 0) {
      throw refuse("starts with a character that a spreadsheet would not keep as text");
    }
    if (std::ranges::any_of(label, [](unsigned char byte) { return byte < ' '; })) {
      throw refuse("holds a tab, a line end or another control character");
    }
    if (!seen.insert(label).second) throw refuse("is given twice");
  }
}

void check_model(const Model& model) {
  check_labels(model.labels);
  const Index genomes = std::ssize(model.labels);
  const Index weights = neuron_count(model.encoding, model.neurons) * dimensions_of(model.encoding);
  if (std::ssize(model.weights) != genomes * weights * parse_format(model.format).bytes() ||
      std::ssize(model.profiles) != genomes * canonical_count ||
      model.margins.size() != margin_count ||
      !std::ranges::all_of(model.margins, [](double lead) { return lead >= 0 && lead < 1e7; })) {
    throw InputError("the model's weights, profiles or margins do not fit its labels and options");
  }
}

std::vector<std::uint8_t> pack(std::span<const float> weights, Format format) {
  std::vector<std::uint8_t> bytes(weights.size() * format.bytes());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    format.store(weights[i], &bytes[i * format.bytes()]);
  }
  return bytes;
}

std::vector<float> unpack(const Model& model, Index genome) {
  const Format format = parse_format(model.format);
  std::vector<float> weights(model.neurons * dimensions_of(model.encoding));
  const std::uint8_t* from = &model.weights[genome * weights.size() * format.bytes()];
  for (float& weight : weights) {
    weight = format.load(from);
    from += format.bytes();
    if (!(weight >= -4 && weight <= 4)) throw InputError("the model has a weight beyond 4 in size");
  }
  return weights;
}

}  // namespace skerry::genome
