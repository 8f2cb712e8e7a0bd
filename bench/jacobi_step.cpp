// Times one Jacobi product on a stored symmetric matrix, and a plain read of the same bytes.
// Usage: jacobi_step SIZE f8|bf16|f16|f32|f64 THREADS

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "regress/packed_matrix.hpp"
#include "timing.hpp"

namespace skerry::regress {
namespace {

/// Reads four streams at once, which one core needs to reach its bandwidth.
std::uint64_t checksum(std::span<const std::byte> bytes) {
  const auto* words = reinterpret_cast<const std::uint64_t*>(bytes.data());
  const std::size_t quarter = bytes.size() / 32;
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < quarter; ++i) {
    sum ^= words[i] ^ words[i + quarter] ^ words[i + 2 * quarter] ^ words[i + 3 * quarter];
  }
  return sum;
}

void run(Index size, Storage storage, int threads) {
  Team team(threads);
  Vector band(size + 1);
  Vector x(size);
  for (Index i = 0; i < size; ++i) {
    band[i] = std::cos(0.7 * i) / static_cast<double>(size);
    x[i] = std::sin(1.3 * i);
  }
  // A Toeplitz matrix, so that any row can be checked without a second copy.
  PackedMatrix matrix(size, storage, true, Ranks::of({}));
  Team all(0);
  all.for_each(size,
               [&](Index i, int) { matrix.set_row(i, std::span(band).subspan(size - i, i)); });
  const std::span<const std::byte> bytes = matrix.bytes();
  constexpr Index parts = 32;
  std::atomic<std::uint64_t> sum = 0;
  Vector y(size);
  double step = HUGE_VAL;
  double read = HUGE_VAL;
  for (int round = 0; round < 5; ++round) {
    step = std::min(step, seconds_of([&] { matrix.multiply(x.data(), y.data(), team); }));
    read = std::min(read, seconds_of([&] {
                      const std::size_t share = bytes.size() / parts / 64 * 64;
                      team.for_each(parts, [&](Index part, int) {
                        sum ^= checksum(bytes.subspan(part * share, share));
                      });
                    }));
  }
  double error = 0;
  for (const Index i : {Index{0}, size / 3, size - 1}) {
    double exact = x[i];
    for (Index j = 0; j < size; ++j) exact += band[size - std::abs(i - j)] * x[j];
    error = std::max(error, std::abs(y[i] - exact));
  }
  fmt::print(R"({{"step": {}, "read": {}, "bytes": {}, "error": {}}})", step, read, bytes.size(),
             error);
}

}  // namespace
}  // namespace skerry::regress

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using enum skerry::regress::Storage;
  const std::map<std::string, skerry::regress::Storage> storages = {
      {"f8", f8}, {"bf16", bf16}, {"f16", f16}, {"f32", f32}, {"f64", f64}};
  if (argc != 4) return 2;
  skerry::regress::run(std::stoll(argv[1]), storages.at(argv[2]), std::stoi(argv[3]));
}
