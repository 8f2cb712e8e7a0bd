#pragma once

#include "core/gpu.hpp"
#include "core/memory.hpp"
#include "regress/kernels/gram.hpp"

namespace skerry::regress {

/// A copy of a dense block in a GPU's memory, in the same type and order.
class ResidentBlock {
 public:
  ResidentBlock(const Block& block, Gpu& gpu);

  const Block& view() const { return view_; }
  /// c += Aᵀ b, for panels on the host.
  void add_transposed_product(const Lanes* b, Panel& c) const;

 private:
  Buffer<std::byte> elements_;
  Block view_;
};

}  // namespace skerry::regress
