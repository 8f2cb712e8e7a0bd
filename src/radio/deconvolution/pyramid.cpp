#include "radio/deconvolution/pyramid.hpp"

#include "radio/deconvolution/kernels/rows.hpp"

namespace skerry::radio {
namespace {

constexpr Index most_taps = 2 * refinement.size() - 1;
/// The kernels work on this many columns at once.
constexpr Index strip = 2 * lanes;

/// Gathers the rows and factors of one sum.
class RowSum {
 public:
  void add(const float* row, float factor) {
    rows_[size_] = row;
    factors_[size_++] = factor;
  }
  void store(Index count, float* out) {
    RowKernels<float>::get().combine({rows_.data(), size_}, factors_.data(), count, out);
    size_ = 0;
  }

 private:
  std::array<const float*, most_taps> rows_;
  std::array<float, most_taps> factors_;
  std::size_t size_ = 0;
};

}  // namespace

void Filter::apply(const float* in, const Extents& size, Index pitch, const Image& out,
                   Team& team) const {
  const Index half = std::ssize(taps) / 2;
  const Index span = (out.extents().x - 1) * step + 1;
  // The columns that the taps reach, and those of them that exist.
  const Range reached = {origin_x - half * dilation, origin_x + span + half * dilation};
  const Range columns = {std::max<Index>(0, reached.begin), std::min(size.x, reached.end)};
  const Index whole = (columns.end - columns.begin) / strip * strip;
  team.for_rows(out.extents().y, span / 4 + 1, [&](Range rows, int) {
    std::vector<float> smoothed(reached.end - reached.begin + strip);
    std::vector<float> filtered(span + strip);
    float* const inside = smoothed.data() + columns.begin - reached.begin;
    RowSum sum;
    for (Index y = rows.begin; y < rows.end; ++y) {
      std::array<float, strip> tail = {};
      for (Index k = -half; k <= half; ++k) {
        const Index row = origin_y + y * step + k * dilation;
        if (row < 0 || row >= size.y) continue;
        const float* from = in + row * pitch + columns.begin;
        sum.add(from, taps[k + half]);
        for (Index x = whole; x < columns.end - columns.begin; ++x) {
          tail[x - whole] += taps[k + half] * from[x];
        }
      }
      sum.store(whole, inside);
      std::copy_n(tail.begin(), columns.end - columns.begin - whole, inside + whole);
      for (Index k = 0; k < std::ssize(taps); ++k) sum.add(&smoothed[k * dilation], taps[k]);
      sum.store(span, filtered.data());
      float* to = out.row(y);
      for (Index x = 0; x < out.extents().x; ++x) to[x] = filtered[x * step];
    }
  });
}

void combine(std::span<const Image* const> images, std::span<const float> factors, const Image& out,
             Team& team) {
  team.for_rows(out.extents().y, out.extents().x, [&](Range range, int) {
    std::vector<const float*> rows(images.size());
    for (Index y = range.begin; y < range.end; ++y) {
      for (std::size_t k = 0; k < rows.size(); ++k) rows[k] = images[k]->row(y);
      RowKernels<float>::get().combine(rows, factors.data(), out.extents().x, out.row(y));
    }
  });
}

Pyramid::Pyramid(const Extents& image, int top, Team& team) : team_(team) {
  for (int level = 0; level <= top; ++level) {
    levels_.emplace_back(Extents{1, ceil_div(image.y, 1 << level), ceil_div(image.x, 1 << level)});
  }
}

void Pyramid::refine(const Image& coarse, const Image& fine) const {
  constexpr Index half = refinement.size() / 2;
  const Extents& size = coarse.extents();
  team_.for_rows(fine.extents().y, fine.extents().x / 4 + 1, [&](Range rows, int) {
    std::vector<float> blended(size.x + strip);
    std::vector<float> spaced(2 * size.x + 2 * half + strip);
    RowSum sum;
    for (Index y = rows.begin; y < rows.end; ++y) {
      for (Index k = (y + half) % 2; k <= 2 * half; k += 2) {
        const Index row = (y + half - k) / 2;
        if (row >= 0 && row < size.y) sum.add(coarse.row(row), refinement[k]);
      }
      sum.store(size.x, blended.data());
      for (Index x = 0; x < size.x; ++x) spaced[half + 2 * x] = blended[x];
      for (Index k = 0; k <= 2 * half; ++k) sum.add(&spaced[k], refinement[k]);
      sum.store(fine.extents().x, fine.row(y));
    }
  });
}

void Pyramid::synthesise(std::span<const Site> sites, const double* coefficients) const {
  const int top = sites.empty() ? 0 : sites.back().level;
  const Image& first = levels_[top];
  team_.for_rows(first.extents().y, first.pitch(), [&](Range rows, int) {
    std::fill(first.row(rows.begin), first.row(rows.end), 0.0F);
  });
  Index next = std::ssize(sites) - 1;
  for (int level = top; level >= 0; --level) {
    if (level < top) refine(levels_[level + 1], levels_[level]);
    for (; next >= 0 && sites[next].level == level; --next) {
      (*this)[sites[next]] += static_cast<float>(coefficients[next]);
    }
  }
}

void Pyramid::analyse(int top) const {
  for (int level = 1; level <= top; ++level) {
    Filter{refinement, 2}.apply(levels_[level - 1], levels_[level], team_);
  }
}

}  // namespace skerry::radio
