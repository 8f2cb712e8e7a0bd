#include <fmt/format.h>

#include "genome/kernels/genome.hpp"
#include "genome/model.hpp"
#include "genome/table.hpp"
#include "skerry/error.hpp"

namespace skerry::genome {
namespace {

constexpr std::size_t longest_read = 1000000000;

Contest hold_contest(const TableShape& shape, const std::int64_t* sums) {
  Contest contest;
  if (shape.columns_per_genome() == 2) {
    for (int genome = 0; genome < shape.genomes; ++genome, sums += 2) {
      contest.offer(genome, sums[0], sums[1]);
    }
    return contest;
  }
  for (int genome = 0; genome < shape.genomes; ++genome) {
    std::int64_t best = Contest::nobody;
    for (int neuron = 0; neuron < shape.scores; ++neuron) {
      std::int64_t score = 0;
      for (int plane = 0; plane < shape.planes; ++plane) score = 256 * score + *sums++;
      best = std::max(best, score);
    }
    contest.offer(genome, best, *sums++);
  }
  return contest;
}

}  // namespace

Classifier::Classifier(const Model& model, const Execution& execution) {
  check_model(model);
  Team team(execution.threads);
  table_ = std::make_shared<Table>(model, team);
  sums_.resize(table_->stride);
}

Call Classifier::operator()(std::string_view bases) {
  if (bases.size() > longest_read) {
    throw InputError(
        fmt::format("a read has {} bases; the limit is {}", bases.size(), longest_read));
  }
  const GenomeKernels& kernels = GenomeKernels::get();
  const Table& table = *table_;
  if (codes_.size() < bases.size() + code_padding) codes_.resize(bases.size() + code_padding);
  const Index kmers = kernels.encode(bases, table.shape.k, codes_.data());
  if (kmers == 0) return {};
  kernels.sum_rows(table.rows.data(), table.stride, std::span(codes_).first(kmers), sums_.data());
  const Contest contest = hold_contest(table.shape, sums_.data());
  return {
      .genome = contest.genome,
      .confident = is_confident(
          contest, table.thresholds(), kmers,
          [&](std::uint32_t position) { return middle(codes_[position], table.shape.k); }),
      .kmers = kmers,
      .score = table.unit * static_cast<double>(contest.score),
      .margin = table.shape.genomes > 1 ? table.unit * static_cast<double>(contest.margin()) : 0};
}

}  // namespace skerry::genome
