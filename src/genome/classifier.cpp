#include <fmt/format.h>

#include <mutex>

#include "core/gpu.hpp"
#include "genome/kernels/genome.hpp"
#include "genome/model.hpp"
#include "genome/table.hpp"
#include "skerry/error.hpp"

namespace skerry::genome {
namespace {

void check_length(std::size_t length) {
  constexpr std::size_t longest_read = 1000000000;
  if (length > longest_read) {
    throw InputError(fmt::format("a read has {} bases; the limit is {}", length, longest_read));
  }
}

void classify_on(Gpu* gpu, const TableView& table, std::string_view bases,
                 std::span<const std::size_t> bounds, std::span<Call> calls) {
  // Threads take turns, so that the GPU holds the sums of only one of them.
  static std::mutex turn;
  const std::lock_guard lock(turn);
  const Buffer<char> letters(bases, gpu);
  const Buffer<std::size_t> places(bounds, gpu);
  const Buffer<Call> results(std::ssize(calls), gpu);
  constexpr Index most_sums = Index{1} << 25;
  const Index step = ceil_div(most_sums, table.stride);
  for (Index first = 0; first < std::ssize(calls); first += step) {
    const Index count = std::min(step, std::ssize(calls) - first);
    const Buffer<std::int64_t> sums(count * (table.stride + 1), gpu);
    gpu->kernels<SearchKernels>().classify(
        table, letters.data(), static_cast<Index>(bounds[first + count] - bounds[first]),
        std::span(&places[first], count + 1), sums.data(), &results[first]);
  }
  results.read(calls);
}

}  // namespace

Classifier::Classifier(const Model& model, const Execution& execution)
    : place_{.device = execution.device, .ranks = execution.ranks} {
  check_model(model);
  Team team(execution.threads);
  table_ = std::make_shared<Table>(model, team, Gpu::of(place_));
  sums_.resize(table_->stride);
}

Call Classifier::operator()(std::string_view bases) {
  Call call;
  const std::array<std::size_t, 2> bounds = {0, bases.size()};
  (*this)(bases, bounds, {&call, 1});
  return call;
}

void Classifier::operator()(std::string_view bases, std::span<const std::size_t> bounds,
                            std::span<Call> calls) {
  if (bounds.size() != calls.size() + 1 || !std::ranges::is_sorted(bounds) ||
      bounds.back() > bases.size()) {
    throw InputError("the bounds of reads must ascend within the bases, and be one more than they");
  }
  std::size_t longest = 0;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    longest = std::max(longest, bounds[i + 1] - bounds[i]);
  }
  check_length(longest);
  const TableView table = table_->view();
  // Each thread opens the GPU for itself.
  if (Gpu* gpu = Gpu::of(place_)) return classify_on(gpu, table, bases, bounds, calls);

  if (codes_.size() < longest + code_padding) codes_.resize(longest + code_padding);
  GenomeKernels::get().classify(table, bases, bounds, codes_.data(), sums_.data(), calls.data());
}

}  // namespace skerry::genome
