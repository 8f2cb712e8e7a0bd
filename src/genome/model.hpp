#pragma once

#include <array>
#include <span>

#include "genome/portable/format.hpp"
#include "skerry/genome.hpp"

namespace skerry::genome {

constexpr std::array<std::string_view, 2> encoding_names = {"composition", "bases"};
constexpr std::array<std::string_view, 2> split_names = {"maps", "neurons"};

/// Throws InputError for a name that is no format's.
Format parse_format(const std::string& name);

/// The weights of one neuron.
Index dimensions_of(Encoding encoding);

/// The option's value or its default. Throws InputError if the encoding does not allow it.
Index neuron_count(Encoding encoding, std::optional<Index> neurons);

/// Throws InputError unless each label can stand, as text, in a table and a report.
void check_labels(const std::vector<std::string>& labels);

/// Throws InputError if the parts of a model do not agree.
void check_model(const Model& model);

std::vector<std::uint8_t> pack(std::span<const float> weights, Format format);
/// One genome's weights, as [neuron][dimension].
std::vector<float> unpack(const Model& model, Index genome);

}  // namespace skerry::genome
