#include "genome/profile.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "genome/portable/calling.hpp"

namespace skerry::genome {
namespace {

// A profile's byte is 24 ln(4096 p) + 160: steps of 4%, from 1/800 to 50 times the mean.
constexpr double steps_per_nat = 24;
constexpr double byte_of_mean = 160;

constexpr auto other_strand = [] {
  std::array<std::uint16_t, kmer_count> others{};
  for (int code = 0; code < kmer_count; ++code) {
    others[code] = reverse_complement(code, composition_k);
  }
  return others;
}();

/// The frequencies of the first `length` bases.
Spectrum prefixes(const Spectrum& frequencies, int length) {
  Spectrum sums(1 << (2 * length));
  const int run = kmer_count >> (2 * length);
  for (std::size_t prefix = 0; prefix < sums.size(); ++prefix) {
    const auto first = frequencies.begin() + prefix * run;
    sums[prefix] = std::reduce(first, first + run);
  }
  return sums;
}

/// Takes out the base that has `place` bases after it.
int without(int code, int place) {
  return (code >> (2 * place + 2) << (2 * place)) | (code & ((1 << (2 * place)) - 1));
}

bool has_four_as(int code) {
  return (code & 0xff) == 0 || (code & 0x3fc) == 0 || (code & 0xff0) == 0;
}

/// The chance of the second base of each pair, given the first.
Spectrum transitions(const Spectrum& frequencies) {
  Spectrum pairs = prefixes(frequencies, 2);
  const Spectrum singles = prefixes(frequencies, 1);
  for (int pair = 0; pair < 16; ++pair) pairs[pair] /= std::max(singles[pair / 4], 1e-300);
  return pairs;
}

/// As in reads with about 4% errors.
Spectrum blurred(const Spectrum& frequencies) {
  Spectrum mixed = with_substitution(frequencies);
  for (int code = 0; code < kmer_count; ++code) {
    mixed[code] = 0.25 * mixed[code] + 0.75 * frequencies[code];
  }
  return mixed;
}

}  // namespace

const std::array<std::uint16_t, kmer_count>& canonical_index() {
  static constexpr auto places = [] {
    std::array<std::uint16_t, kmer_count> table{};
    for (int code = 0, next = 0; code < kmer_count; ++code) {
      table[code] = other_strand[code] < code ? table[other_strand[code]] : next++;
    }
    return table;
  }();
  return places;
}

double dot(const Spectrum& a, const Spectrum& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

void add_scaled(Spectrum& sum, double scale, const Spectrum& values) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += scale * values[i];
}

Spectrum on_both_strands(Spectrum values) {
  for (int code = 0; code < kmer_count; ++code) {
    double& other = values[other_strand[code]];
    values[code] = other = (values[code] + other) / 2;
  }
  return values;
}

Index add_kmers(std::string_view bases, Spectrum& counts) {
  Index count = 0;
  for (KmerCursor cursor(bases.data(), bases.size(), composition_k); cursor.advance(); ++count) {
    counts[cursor.code()] += 0.5;
    counts[other_strand[cursor.code()]] += 0.5;
  }
  return count;
}

std::vector<std::uint8_t> pack_profile(const Spectrum& counts) {
  const double mean = std::reduce(counts.begin(), counts.end()) / kmer_count + 0.5;
  std::vector<std::uint8_t> bytes(canonical_count);
  for (int code = 0; code < kmer_count; ++code) {
    const double level = steps_per_nat * std::log((counts[code] + 0.5) / mean) + byte_of_mean;
    bytes[canonical_index()[code]] = std::lround(std::clamp(level, 0.0, 255.0));
  }
  return bytes;
}

Spectrum profile_of(const Model& model, Index genome) {
  static const auto levels = [] {
    std::array<double, 256> table{};
    for (int byte = 0; byte < 256; ++byte) table[byte] = std::exp(byte / steps_per_nat);
    return table;
  }();
  Spectrum frequencies(kmer_count);
  const auto& places = canonical_index();
  for (int code = 0; code < kmer_count; ++code) {
    frequencies[code] = levels[model.profiles[genome * canonical_count + places[code]]];
  }
  const double scale = 1 / std::reduce(frequencies.begin(), frequencies.end());
  for (double& frequency : frequencies) frequency *= scale;
  return frequencies;
}

std::vector<int> twins_of(const Model& model, int genome) {
  // The part of a genome's 6-mer signal by which another strain may differ.
  constexpr double most_difference = 0.05;
  const Spectrum own = profile_of(model, genome);
  const Spectrum plain = from_pairs(own);
  std::vector<double> weights(canonical_count);
  double signal = 0;
  for (int code = 0; code < kmer_count; ++code) {
    weights[canonical_index()[code]] += own[code];
    signal += own[code] * std::pow(steps_per_nat * std::log(own[code] / plain[code]), 2);
  }
  const auto levels = [&](Index of) { return &model.profiles[of * canonical_count]; };
  std::vector<int> twins;
  for (int other = 0; other < std::ssize(model.labels); ++other) {
    double room = most_difference * signal;
    for (int i = 0; i < canonical_count && room >= 0; ++i) {
      const int steps = levels(other)[i] - levels(genome)[i];
      room -= weights[i] * steps * steps;
    }
    if (other != genome && room >= 0) twins.push_back(other);
  }
  return twins;
}

Spectrum with_substitution(const Spectrum& frequencies) {
  Spectrum result(kmer_count);
  for (int step = 1; step < kmer_count; step *= 4) {
    for (int first = 0; first < kmer_count; first += 4 * step) {
      for (int code = first; code < first + step; ++code) {
        double sum = 0;
        for (int base = 0; base < 4; ++base) sum += frequencies[code + base * step];
        for (int base = 0; base < 4; ++base) result[code + base * step] += sum * (1.0 / 24);
      }
    }
  }
  return result;
}

std::array<Spectrum, error_kinds> error_changes(const Spectrum& frequencies) {
  const Spectrum shorter = prefixes(frequencies, 5);
  Spectrum inserted(kmer_count);
  Spectrum repeated(kmer_count);
  Spectrum deleted(kmer_count);
  for (int code = 0; code < kmer_count; ++code) {
    for (int place = 0; place < 6; ++place) {
      const double frequency = shorter[without(code, place)];
      inserted[code] += frequency / 24;
      if (place < 5 && ((code ^ (code >> 2)) >> (2 * place) & 3) == 0)
        repeated[code] += frequency / 5;
    }
    const double before = frequencies[code] / shorter[code % 1024] / 5;
    for (int longer = 4 * code; longer < 4 * code + 4; ++longer) {
      const double frequency = before * frequencies[longer % kmer_count];
      for (int place = 1; place < 6; ++place) deleted[without(longer, place)] += frequency;
    }
  }
  std::array changes = {with_substitution(frequencies), inserted, repeated, deleted};
  for (Spectrum& change : changes) {
    for (int code = 0; code < kmer_count; ++code) change[code] -= frequencies[code];
  }
  return changes;
}

Spectrum with_errors(Spectrum frequencies, const ErrorLoads& loads) {
  const int steps = 1 + static_cast<int>(5 * std::reduce(loads.begin(), loads.end()));
  for (int step = 0; step < steps; ++step) {
    const auto changes = error_changes(frequencies);
    for (int kind = 0; kind < error_kinds; ++kind) {
      for (int code = 0; code < kmer_count; ++code) {
        frequencies[code] += loads[kind] / steps * changes[kind][code];
      }
    }
  }
  return frequencies;
}

Spectrum last_base_logs(const Spectrum& frequencies) {
  const Spectrum contexts = prefixes(frequencies, 5);
  Spectrum logs(kmer_count);
  for (int code = 0; code < kmer_count; ++code) {
    logs[code] = std::log(static_cast<float>(frequencies[code] / contexts[code / 4]));
  }
  return logs;
}

Spectrum from_pairs(const Spectrum& frequencies) {
  const Spectrum next = transitions(frequencies);
  Spectrum result = prefixes(frequencies, 1);
  while (result.size() < kmer_count) {
    Spectrum longer(4 * result.size());
    for (std::size_t code = 0; code < longer.size(); ++code) {
      longer[code] = result[code / 4] * next[code % 16];
    }
    result = std::move(longer);
  }
  return result;
}

Spectrum log_likelihoods(const Spectrum& frequencies) {
  return on_both_strands(last_base_logs(blurred(frequencies)));
}

Signature signature_of(const Spectrum& frequencies) {
  const Spectrum tolerant = blurred(frequencies);
  Spectrum next = transitions(tolerant);
  for (double& chance : next) chance = std::log(chance);
  Spectrum evidence = last_base_logs(tolerant);
  for (int code = 0; code < kmer_count; ++code) evidence[code] -= next[code % 16];
  evidence = on_both_strands(std::move(evidence));
  // Animals' DNA is full of runs of A or T, so those are never evidence for a bacterium.
  for (int code = 0; code < kmer_count; ++code) {
    if (has_four_as(code) || has_four_as(other_strand[code])) {
      evidence[code] = std::min(evidence[code], 0.0);
    }
  }

  const Spectrum plain = from_pairs(tolerant);
  const double centre = std::transform_reduce(plain.begin(), plain.end(), evidence.begin(), 0.0);
  double variance = 1e-12;
  for (int code = 0; code < kmer_count; ++code) {
    variance += plain[code] * (evidence[code] - centre) * (evidence[code] - centre);
  }
  const double scale = signature_deviation / std::sqrt(variance);
  Signature signature{};
  for (int code = 0; code < kmer_count; ++code) {
    // Nor is any word without C or G: some parasites' DNA has little else.
    const double most = (code & 0x555) == 0 ? 0 : 127;
    const double value = std::clamp(scale * (evidence[code] - centre), -127.0, most);
    signature.values[code] = static_cast<std::int8_t>(value + std::copysign(0.5, value));
    signature.mean += frequencies[code] * signature.values[code];
  }
  return signature;
}

}  // namespace skerry::genome
