#include "genome/table.hpp"

#include <cmath>
#include <numeric>

#include "genome/kernels/genome.hpp"
#include "genome/model.hpp"
#include "genome/profile.hpp"
#include "genome/rings.hpp"

namespace skerry::genome {
namespace {

/// Reads with 10% errors keep about 0.7 of their genome's signature, and foreign DNA has none.
constexpr double least_signature = 0.3;

TableShape shape_of(const Model& model) {
  const auto genomes = static_cast<int>(model.labels.size());
  if (model.encoding == Encoding::bases) return {vector_k, genomes, 1, 4};
  const Format format = parse_format(model.format);
  const int planes = format.kind == Format::fixed ? format.bytes() : format.bytes() + 1;
  return {composition_k, genomes, static_cast<int>(model.neurons), std::min(planes, 4)};
}

/// One genome's scores, as [score][k-mer]. More is better.
std::vector<double> scores_of(const Model& model, Index genome) {
  const std::vector<float> weights = unpack(model, genome);
  std::vector<double> scores;
  if (model.encoding == Encoding::composition) {
    for (Index neuron = 0; neuron < model.neurons; ++neuron) {
      for (const int place : canonical_index()) {
        scores.push_back(weights[neuron * canonical_count + place]);
      }
    }
    return scores;
  }
  std::vector<std::uint16_t> codes(1 << (2 * vector_k));
  std::iota(codes.begin(), codes.end(), 0);
  const auto distances = OwnedRing(weights, vector_k, parse_format(model.format)).search(codes);
  for (const std::uint16_t code : codes) {
    scores.push_back(-double{distances[code]} - distances[reverse_complement(code, vector_k)]);
  }
  return scores;
}

/// Writes a whole number as signed base-256 digits, highest first.
void write_digits(double value, int planes, std::int8_t* digits) {
  const auto most = static_cast<double>(0x7f7f7f7f >> (32 - 8 * planes));
  value = std::clamp(value, -most - most / 127, most);
  auto rest = static_cast<std::int64_t>(value + std::copysign(0.5, value));
  for (int plane = planes - 1; plane >= 0; --plane) {
    digits[plane] = static_cast<std::int8_t>(rest);
    rest = (rest - digits[plane]) >> 8;
  }
}

}  // namespace

Table::Table(const Model& model, Team& team, Gpu* gpu)
    : shape(shape_of(model)),
      // Weights lie within 4 of 0, and the distances of two strands add up to at most 64.
      unit(model.encoding == Encoding::bases ? 0x1p-24 : std::ldexp(1, 3 - 8 * shape.planes)),
      stride(round_up(shape.columns(), shape.columns() > 128 ? 128 : column_group)),
      margins(margin_count),
      signature_slopes(shape.genomes) {
  const Index count = Index{1} << (2 * shape.k);
  require_memory(static_cast<double>(count * stride), "the table of k-mers");
  rows = Buffer<std::int8_t>(count * stride);
  for (int i = 0; i < margin_count; ++i) margins[i] = std::llround(model.margins[i] / unit);

  // Several genomes are laid out together, so that a wide table is written in long runs.
  const int width = shape.columns_per_genome();
  const Index group =
      std::clamp<Index>(ceil_div(shape.genomes, team.size()), 1, ceil_div(64, width));
  team.for_each(ceil_div(shape.genomes, group), [&](Index index, int /*worker*/) {
    const Index first = index * group;
    const Index members = std::min(group, shape.genomes - first);
    const Index run = members * width;
    std::vector<std::int8_t> part(count * run);
    for (Index member = 0; member < members; ++member) {
      const std::vector<double> scores = scores_of(model, first + member);
      const Signature signature = signature_of(profile_of(model, first + member));
      signature_slopes[first + member] = std::lround(256 * least_signature * signature.mean);
      for (Index code = 0; code < count; ++code) {
        std::int8_t* to = &part[code * run + member * width];
        for (int score = 0; score < shape.scores; ++score, to += shape.planes) {
          write_digits(scores[score * count + code] / unit, shape.planes, to);
        }
        *to = signature.values[middle(code, shape.k)];
      }
    }
    for (Index code = 0; code < count; ++code) {
      std::copy_n(&part[code * run], run, &rows[code * stride + first * width]);
    }
  });
  rows.move_to(gpu);
  margins.move_to(gpu);
  signature_slopes.move_to(gpu);
}

}  // namespace skerry::genome
