#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "skerry/array.hpp"
#include "skerry/execution.hpp"

/// Which species a read comes from, by one small self-organizing map for each genome.
namespace skerry::genome {

/// What a ring is shown: a window's 6-mer frequencies, or 8 bases as in the paper.
enum class Encoding { composition, bases };

/// What threads divide among themselves while rings are trained. It never changes the result.
enum class Split { maps, neurons };

/// All that is known of one label. An `N` separates contigs and strains.
struct Reference {
  std::string label;
  std::string bases;
};

struct TrainOptions {
  Encoding encoding = Encoding::composition;
  /// 1 to 32 for `composition` (default 1); 128 to 1,024 for `bases` (default 128).
  std::optional<Index> neurons = {};
  /// float32, float16, bfloat16, e5m2, e4m3, or fixed8 to fixed32.
  std::string format = "fixed8";
  Split split = Split::maps;
  std::uint64_t seed = 0;
};

struct Model {
  Encoding encoding = Encoding::composition;
  std::string format;
  Index neurons = 0;
  std::vector<std::string> labels;
  /// [genome][neuron][dimension], packed in the format.
  std::vector<std::uint8_t> weights;
  /// [genome][canonical 6-mer]: log frequencies, by which foreign DNA is recognised.
  std::vector<std::uint8_t> profiles;
  /// The lead in score that a confident call needs, at 32, 64, ... 16,384 k-mers.
  std::vector<double> margins;
};

/// One seed gives one model, whatever the number of threads.
Model train(const std::vector<Reference>& references, const TrainOptions& options = {},
            const Execution& execution = {});

struct Call {
  /// The best genome's place in the model's labels, or -1 if the read has no whole k-mer.
  int genome = -1;
  /// False means `unclassified`.
  bool confident = false;
  Index kmers = 0;
  /// The best genome's score, and its lead over the next (0 if the model has one genome).
  double score = 0;
  double margin = 0;
};

struct Table;

/// Classifies reads, on the execution's device. Copies share one table; give each thread its own.
class Classifier {
 public:
  /// Throws InputError if the model's parts do not agree.
  explicit Classifier(const Model& model, const Execution& execution = {});

  /// Letters other than A, C, G, T and U, in either case, are ambiguous.
  /// Give a pair of reads as one, with an `N` between them.
  Call operator()(std::string_view bases);
  /// Many reads at once, as a GPU needs them. Read i is from bounds[i] up to bounds[i + 1].
  void operator()(std::string_view bases, std::span<const std::size_t> bounds,
                  std::span<Call> calls);

  const Table& table() const { return *table_; }

 private:
  Execution place_;
  std::shared_ptr<const Table> table_;
  std::vector<std::uint16_t> codes_;
  std::vector<std::int64_t> sums_;
};

struct Identification {
  struct Species {
    int genome;
    /// Of the sample's bases.
    double share;
    /// The part of its reads' 6-mer signal that the genome does not explain.
    double misfit;
    /// The rest of the share could be a close relative's that the model lacks.
    double least_share;
  };
  /// The largest share first.
  std::vector<Species> species;
  double unknown_share = 1;
  /// Whether the unknown share holds, or may hold, a genome of the model.
  bool rough = false;

  struct Range {
    int genome;
    double least;
    double most;
  };
  /// Genomes that are in the sample, but whose reads cannot be parted from those of an absent
  /// species. They are not among `species`, and so are part of the unknown share.
  std::vector<Range> undetermined;
  /// Sets of genomes that are as alike as strains. Above, the first of each stands for them all.
  std::vector<std::vector<int>> twins;
};

/// Judges a whole sample, of any size, from its totals and a bounded random part of its reads.
class Census {
 public:
  /// The model must outlive the census.
  explicit Census(const Model& model, std::uint64_t seed = 0);

  void add(std::string_view bases, const Call& call);
  /// For a sample that ranks share: the next read has `place` reads before it in the whole sample.
  void skip_to(Index place) { reads_ = place; }
  /// Every rank calls it. The first then has the census that it would have taken alone.
  void gather(const Execution& execution);
  /// Of all the reads.
  Index kmers() const;
  Identification identify() const;

 private:
  struct Kept {
    std::uint64_t ticket;
    Index place;
    std::string bases;
  };

  void keep(std::uint64_t ticket, Index place, std::string_view bases);
  void thin_to(std::uint64_t last_ticket);

  const Model* model_;
  std::uint64_t seed_;
  std::vector<Index> kmers_by_genome_;
  std::vector<Kept> kept_;
  Index reads_ = 0;
  Index kept_bytes_ = 0;
  std::uint64_t last_ticket_ = UINT64_MAX;
};

}  // namespace skerry::genome
