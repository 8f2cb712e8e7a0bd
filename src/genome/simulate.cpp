#include "genome/simulate.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "genome/portable/kmers.hpp"

namespace skerry::genome {

constexpr std::string_view letters = "ACTG";

void draw_read(std::string_view genome, Index length, const Errors& errors, Random& random,
               std::string& read) {
  length = std::min(length, std::ssize(genome));
  std::string_view rest = genome.substr(random.below(genome.size() - length + 1), length);
  read.clear();
  const double spacing = errors.rate > 0 ? 1 / std::log1p(-errors.rate) : 0;
  while (errors.rate > 0) {
    const double gap = spacing * std::log(1 - random.uniform());
    if (gap + 1 >= static_cast<double>(rest.size())) break;
    const auto place = static_cast<std::size_t>(gap);
    read.append(rest.substr(0, place + 1));
    rest.remove_prefix(place + 1);
    const float kind = random.uniform();
    if (kind < errors.insertions) {
      read.push_back(random.uniform() < errors.repeats ? read.back() : letters[random.below(4)]);
    } else if (kind < errors.insertions + errors.deletions) {
      read.pop_back();
    } else if (const int digit = digits.of[static_cast<std::uint8_t>(read.back())]; digit < 4) {
      read.back() = letters[(digit + 1 + random.below(3)) % 4];
    }
  }
  read.append(rest);
}

std::vector<std::uint16_t> draw_slices(std::string_view genome, Index count, Random& random) {
  std::vector<std::uint16_t> codes;
  while (std::ssize(codes) < count) {
    const std::size_t start = random.below(genome.size());
    KmerCursor cursor(genome.data() + start, genome.size() - start, vector_k);
    if (cursor.advance()) codes.push_back(cursor.code());
  }
  return codes;
}

std::string simulate_genome(std::uint64_t seed, Index species, Index strain, Index length) {
  constexpr int k = 5;
  Random habits(seed, Random::simulation, species << 20);
  const double gc = 0.35 + 0.3 * habits.uniform();
  std::array<double, 1 << (2 * k)> liking{};
  for (std::uint32_t code = 0; code < liking.size(); ++code) {
    const std::uint32_t other = reverse_complement(code, k);
    liking[code] = other < code ? liking[other] : std::exp(1.2 * habits.uniform());
  }
  for (std::size_t code = 0; code < liking.size(); ++code) {
    liking[code] = liking[code] * (code % 2 ? gc : 1 - gc) + (code % 4 ? liking[code - 1] : 0);
  }
  Random random(seed, Random::simulation, (species << 20) + strain + 1);
  std::string bases(length, 'N');
  std::size_t context = 0;
  for (char& base : bases) {
    const double* sums = &liking[4 * context];
    const double draw = random.uniform() * sums[3];
    const int digit = (draw >= sums[0]) + (draw >= sums[1]) + (draw >= sums[2]);
    base = letters[digit];
    context = (4 * context + digit) % (liking.size() / 4);
  }
  // Half lies on the other strand, as in a real chromosome.
  std::reverse(bases.begin() + length / 2, bases.end());
  for (Index i = length / 2; i < length; ++i) bases[i] = letters[((bases[i] >> 1) & 3) ^ 2];
  return bases;
}

}  // namespace skerry::genome
