#pragma once

#include "io/file.hpp"
#include "skerry/genome.hpp"

namespace skerry::io {

/// `provenance` says what made the model, as JSON.
void write_genome_model(const Path& path, const genome::Model& model,
                        const std::string& provenance);

/// Refuses a file that is damaged, or of a later format.
genome::Model read_genome_model(const Path& path);

}  // namespace skerry::io
