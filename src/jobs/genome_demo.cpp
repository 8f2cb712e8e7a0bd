#include <fmt/format.h>

#include "genome/simulate.hpp"
#include "jobs/genome_files.hpp"

namespace skerry::jobs {

Report genome_demo(const Path& folder, std::uint64_t seed, const Execution& execution) {
  constexpr Index genome_length = 300000;
  constexpr Index known_species = 4;
  io::Staging staging(folder, io::Staging::Kind::folder, {});
  GenomeRequest request = {.seed = seed, .output = staging.claim("model.skg")};
  for (Index species = 0; species < known_species; ++species) {
    const std::string label = fmt::format("species_{:c}", static_cast<char>('a' + species));
    request.genomes.push_back({label, staging.claim(label + ".fasta")});
    io::File(request.genomes.back().path, io::File::Mode::replace)
        .append(fmt::format(">{}\n{}\n", label,
                            genome::simulate_genome(seed, species, 0, genome_length)));
  }
  const Json trained = genome_train(request, execution).summary;

  // Other strains of two known species, and a species that the model has not seen.
  constexpr std::pair<Index, Index> sample[] = {{0, 100}, {2, 60}, {known_species, 40}};
  request.reads = {staging.claim("reads.fastq")};
  io::File reads(request.reads[0], io::File::Mode::replace);
  Json truth;
  genome::Random random(seed, genome::Random::testing, 0);
  for (const auto& [species, count] : sample) {
    const std::string label = species < known_species ? request.genomes[species].label : "unknown";
    const std::string strain = genome::simulate_genome(seed, species, 1, genome_length);
    truth[label] = static_cast<double>(count) / 200;
    std::string read;
    for (Index i = 0; i < count; ++i) {
      genome::draw_read(strain, 5000, {.rate = 0.08}, random, read);
      reads.append(fmt::format("@{}_{}\n{}\n+\n{:,<{}}\n", label, i, read, "", read.size()));
    }
  }

  request.model = std::exchange(request.output, staging.claim("calls.tsv"));
  staging.claim("calls.tsv.json");
  request.report = staging.claim("report.txt");
  genome_classify(request, execution);
  request.output = staging.claim("sample.json");
  request.report.clear();
  request.plot = staging.claim("sample.png");
  Json summary = genome_identify(request, execution).summary;
  staging.publish();
  summary["command"] = "demo genome";
  summary["options"] = Json::object();
  summary["true_shares"] = truth;
  summary["bytes_per_genome"] = trained["bytes_per_genome"];
  return {summary};
}

}  // namespace skerry::jobs
