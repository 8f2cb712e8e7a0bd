// One libFuzzer harness for all of our parsers. FUZZ_PARSER names the one to run.
// Any input may be refused with an InputError; anything else is a fault.

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "genome/model.hpp"
#include "io/catalogue.hpp"
#include "io/checkpoint_file.hpp"
#include "io/formats.hpp"
#include "io/genome_model.hpp"
#include "io/sequences.hpp"
#include "io/sky_file.hpp"
#include "jobs/radio_job.hpp"
#include "jobs/regress_outputs.hpp"

namespace skerry {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value ? value : "";
}

io::Path saved(const std::string& bytes) {
  static const io::Path path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  io::File(path, io::File::Mode::replace).append(bytes);
  return path;
}

template <class Parse>
void attempt(const Parse& parse) {
  try {
    parse();
  } catch (const InputError&) {
  }
}

void text(const std::string& bytes) {
  const io::Path path = saved(bytes);
  attempt([&] { io::read_text(path, io::TextKind::table); });
  io::read_text(path, io::TextKind::image);
}

void table(const std::string& bytes) {
  jobs::RegressRequest request;
  request.data = saved(bytes);
  request.target = io::Path("y");
  if (bytes.size() % 3 != 0) request.header = bytes.size() % 3 == 1;
  jobs::RegressInputs inputs(request, {});
  attempt([&] { inputs.take_rows(request.target, "--fold-ids", true); });
  inputs.encode(true);
}

void catalogue(const std::string& bytes) {
  const auto file = io::CatalogueFile::open(saved(bytes));
  const std::array<std::size_t, 3> columns = {0, 1, file->names().size() - 1};
  file->read(columns, [](const auto&) {});
}

void sequences(const std::string& bytes) {
  io::SequenceReader reader(saved(bytes));
  std::string names;
  std::string bases;
  attempt([&] {
    while (reader.next(names, bases)) {
    }
  });
  if (const Index size = reader.seekable_size(); size > 1) reader.guess_record(size / 2);
}

/// Mutations would never get past the checksum, so it is made anew.
void genome_model(std::string bytes) {
  bytes.resize(std::max<std::size_t>(bytes.size(), 8) - 8);
  const std::uint64_t checksum = io::hash_of(std::as_bytes(std::span(bytes)));
  bytes.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  const genome::Model model = io::read_genome_model(saved(bytes));
  genome::check_model(model);
  genome::unpack(model, std::ssize(model.labels) - 1);
}

void regression_model(const std::string& bytes) {
  for (const char* choice : {"min", "1se", "0.5"})
    attempt([&] { jobs::StoredModel::parse(bytes, "the model", choice); });
}

void checkpoint(const std::string& bytes) {
  std::array<std::byte, 8> first{};
  std::array<std::byte, 24> second{};
  io::CheckpointFile(saved(bytes), 0, {}).load(100, {first, second});
}

void units(const std::string& word) {
  io::parse_coordinate(word, io::Coordinate::ra);
  io::parse_coordinate(word, io::Coordinate::dec);
  io::degrees_in(word);
  attempt([&] { jobs::parse_bytes(word); });
  attempt([&] { jobs::parse_angle("--cell", word, 0); });
  for (const auto kind : {jobs::Quantity::length, jobs::Quantity::time, jobs::Quantity::frequency})
    attempt([&] { jobs::parse_quantity("--interval", word, kind); });
}

const std::map<std::string, std::function<void(const std::string&)>> parsers = {
    {"catalogue", catalogue},
    {"checkpoint", checkpoint},
    {"genome_model", genome_model},
    {"libsvm", [](const std::string& bytes) { io::read_libsvm(saved(bytes)); }},
    {"npy", [](const std::string& bytes) { io::read_npy(saved(bytes)); }},
    {"regression_model", regression_model},
    {"sequences", sequences},
    {"source_list", [](const std::string& bytes) { io::read_source_list(saved(bytes)); }},
    {"table", table},
    {"text", text},
    {"units", units}};

}  // namespace

}  // namespace skerry

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const auto& parse = skerry::parsers.at(skerry::variable("FUZZ_PARSER"));
  skerry::attempt([&] { parse({data, size}); });
  return 0;
}
