#include "regress/resident.hpp"

namespace skerry::regress {

ResidentBlock::ResidentBlock(const Block& block, Gpu& gpu) {
  const auto copy = [&]<class T>(const Strided<T>& x) {
    const bool by_rows = x.column_step == 1;
    const Strided<T> lines = by_rows ? x : x.transposed();
    // Short gaps between the lines are copied too, since one long copy is faster than many.
    const bool at_once = lines.row_step <= lines.columns + 4 * batch;
    const Index step = at_once ? lines.row_step : lines.columns;
    const Index size = (lines.rows - 1) * step + lines.columns;
    elements_ = Buffer<std::byte>(size * sizeof(T), &gpu);
    T* const to = reinterpret_cast<T*>(elements_.data());
    for (Index line = 0; line < (at_once ? 1 : lines.rows); ++line)
      gpu.copy(&lines(line, 0), (at_once ? size : step) * sizeof(T), to + line * step);
    const Strided<T> copied = {to, lines.rows, lines.columns, step, 1};
    view_ = by_rows ? copied : copied.transposed();
  };
  std::visit(copy, block);
}

void ResidentBlock::add_transposed_product(const Lanes* b, Panel& c) const {
  Gpu* const gpu = elements_.gpu();
  const auto multiply = [&](const auto& a) {
    const Buffer<Lanes> right(std::span(b, a.rows), gpu);
    const Buffer<Lanes> sums(c, gpu);
    gpu->kernels<GramKernels>().multiply(a.transposed(), right.data(), sums.data());
    sums.read(c);
  };
  std::visit(multiply, view_);
}

}  // namespace skerry::regress
