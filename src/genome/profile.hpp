#pragma once

#include <array>
#include <span>

#include "skerry/genome.hpp"

// A genome's 6-mer frequencies, and what follows from them.
namespace skerry::genome {

constexpr int kmer_count = 4096;
/// A 6-mer and its reverse complement are one canonical 6-mer.
constexpr int canonical_count = 2080;

/// The place of each 6-mer among the canonical ones.
const std::array<std::uint16_t, kmer_count>& canonical_index();

/// A value for each of the 4,096 6-mers, the same on both strands.
using Spectrum = std::vector<double>;

double dot(const Spectrum& a, const Spectrum& b);
void add_scaled(Spectrum& sum, double scale, const Spectrum& values);
Spectrum on_both_strands(Spectrum values);

/// Counts each 6-mer half on either strand, and returns how many there were.
Index add_kmers(std::string_view bases, Spectrum& counts);

/// One byte for each canonical 6-mer.
std::vector<std::uint8_t> pack_profile(const Spectrum& counts);
/// Frequencies that add up to 1.
Spectrum profile_of(const Model& model, Index genome);
/// The other genomes whose profiles are as near to this one's as a strain's would be.
std::vector<int> twins_of(const Model& model, int genome);

/// The frequencies of 6-mers in which one base is drawn anew.
Spectrum with_substitution(const Spectrum& frequencies);

/// Substitutions, insertions of any base, insertions that repeat a base, and deletions.
constexpr int error_kinds = 4;
/// The mean number of errors of each kind in a 6-mer.
using ErrorLoads = std::array<double, error_kinds>;
/// What one error of each kind in every 6-mer adds to the frequencies.
std::array<Spectrum, error_kinds> error_changes(const Spectrum& frequencies);
Spectrum with_errors(Spectrum frequencies, const ErrorLoads& loads);

/// The frequencies in DNA that shares only the pairs of neighbouring bases.
Spectrum from_pairs(const Spectrum& frequencies);

/// The log probability of each 6-mer's last base, given the five before it. Its sum along a read
/// is the read's log-likelihood.
Spectrum last_base_logs(const Spectrum& frequencies);
/// The same on both strands, and with room for errors.
Spectrum log_likelihoods(const Spectrum& frequencies);

/// The evidence in each 6-mer for a genome, against DNA that shares only its pairs of bases.
/// Over such DNA it has mean 0 and deviation `signature_deviation`.
struct Signature {
  std::array<std::int8_t, kmer_count> values;
  /// Over the genome itself.
  double mean;
};
Signature signature_of(const Spectrum& frequencies);

}  // namespace skerry::genome
