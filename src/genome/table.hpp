#pragma once

#include "core/team.hpp"
#include "genome/kernels/search.hpp"

namespace skerry::genome {

/// A model as a table of k-mers, whose rows a read adds up. Both strands have equal rows.
struct Table {
  /// With a `gpu`, its buffers are there.
  Table(const Model& model, Team& team, Gpu* gpu);

  TableView view() const {
    return {shape, unit, stride, rows.data(), {margins.data(), signature_slopes.data()}};
  }

  TableShape shape;
  /// The score that 1 in the table stands for.
  double unit;
  /// The bytes from one row to the next.
  Index stride;
  Buffer<std::int8_t> rows;
  Buffer<std::int64_t> margins;
  Buffer<std::int32_t> signature_slopes;
};

}  // namespace skerry::genome
