#pragma once

#include <memory>

#include "core/ranks.hpp"

namespace skerry::cli {

/// The ranks that `mpirun` or `srun` started. Without either, one process, and MPI is not loaded.
std::unique_ptr<Ranks> join_ranks();

/// Throws InputError unless all ranks were given the same arguments.
void require_same_command(Ranks& ranks, std::span<char*> arguments);

/// The value of --threads, or by default this rank's part of its machine.
int threads_of_rank(const Ranks& ranks, int asked);

}  // namespace skerry::cli
