#pragma once

#include "core/team.hpp"
#include "genome/portable/calling.hpp"
#include "skerry/genome.hpp"

namespace skerry::genome {

/// A model as a table of k-mers, whose rows a read adds up. Both strands have equal rows.
struct Table {
  Table(const Model& model, Team& team);

  Thresholds thresholds() const { return {margins.data(), signature_slopes.data()}; }

  TableShape shape;
  /// The score that 1 in the table stands for.
  double unit;
  /// The bytes from one row to the next.
  Index stride;
  Buffer<std::int8_t> rows;
  std::vector<std::int64_t> margins;
  std::vector<std::int32_t> signature_slopes;
};

}  // namespace skerry::genome
