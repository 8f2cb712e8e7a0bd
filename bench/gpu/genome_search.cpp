// time_genome_search MODEL READS: the search alone, on one core and on the GPU.

#include <cstdio>

#include "../timing.hpp"
#include "core/gpu.hpp"
#include "genome/table.hpp"
#include "io/genome_model.hpp"
#include "io/sequences.hpp"

namespace skerry {
namespace {

void time_search(const char* model_file, const char* reads_file) {
  const genome::Model model = io::read_genome_model(model_file);
  io::Sequences reads;
  // As many as a job hands to the GPU at once.
  for (io::SequenceReader reader(reads_file);
       reads.bytes() < 1 << 21 && reader.next(reads.names, reads.bases);) {
    reads.end_record();
  }
  const Execution on_gpu = {.device = Device::cuda};
  Gpu* gpu = Gpu::of(on_gpu);
  genome::Classifier host(model);
  genome::Classifier device(model, on_gpu);
  std::vector<genome::Call> calls(reads.size());
  const double core = best_time(3, [&] { host(reads.bases, reads.base_bounds, calls); });
  const double copied = best_time(3, [&] { device(reads.bases, reads.base_bounds, calls); });

  const genome::TableView table = device.table().view();
  const Buffer<char> bases(reads.bases, gpu);
  const Buffer<std::size_t> bounds(reads.base_bounds, gpu);
  const Buffer<std::int64_t> sums(reads.size() * (table.stride + 1), gpu);
  const Buffer<genome::Call> results(reads.size(), gpu);
  const double resident = best_time(3, [&] {
    gpu->clear(sums.data(), sums.bytes().size());
    gpu->kernels<genome::SearchKernels>().classify(table, bases.data(), bases.size(),
                                                   std::span(bounds.data(), bounds.size()),
                                                   sums.data(), results.data());
    gpu->wait();
  });
  std::printf(R"({"gpu": "%s", "bases": %zu, "core": %g, "copied": %g, "resident": %g})",
              gpu->name().c_str(), reads.bases.size(), core, copied, resident);
}

}  // namespace
}  // namespace skerry

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 3) return 2;
  skerry::time_search(argv[1], argv[2]);
}
