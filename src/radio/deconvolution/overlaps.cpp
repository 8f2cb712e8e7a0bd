#include "radio/deconvolution/overlaps.hpp"

#include "radio/imaging/convolution.hpp"

namespace skerry::radio {
namespace {

constexpr std::array<float, 1> identity = {1};

constexpr auto refinement_twice = [] {
  std::array<float, 2 * refinement.size() - 1> taps = {};
  for (std::size_t i = 0; i < refinement.size(); ++i) {
    for (std::size_t j = 0; j < refinement.size(); ++j)
      taps[i + j] += refinement[i] * refinement[j];
  }
  return taps;
}();

/// An array whose origin is at its middle.
struct Centred {
  const float* values;
  Extents size;
  Index pitch;

  static Centred of(const Image& image) { return {image.row(0), image.extents(), image.pitch()}; }

  /// Filters it into an image of those radii.
  Image filtered(Filter filter, Index radius_y, Index radius_x, Team& team) const {
    Image result({1, 2 * radius_y + 1, 2 * radius_x + 1});
    filter.origin_x = size.x / 2 - radius_x * filter.step;
    filter.origin_y = size.y / 2 - radius_y * filter.step;
    filter.apply(values, size, pitch, result, team);
    return result;
  }
};

/// The symmetric part, as the Hessian takes it, of the middle of an image.
Image table_of(const Image& image, Index reach) {
  Image table({1, 2 * reach + 1, 2 * reach + 1});
  const Index middle = image.extents().x / 2;
  for (Index y = -reach; y <= reach; ++y) {
    const float* row = image.row(middle + y) + middle;
    const float* mirror = image.row(middle - y) + middle;
    for (Index x = -reach; x <= reach; ++x)
      table.row(reach + y)[reach + x] = (row[x] + mirror[-x]) / 2;
  }
  return table;
}

double deficit_of(const Array& psf, const Extents& image, Team& team) {
  const FourierPlan<float> plan({1, fast_length(2 * image.y), fast_length(2 * image.x)});
  std::vector<float> lowest(plan.groups());
  transform_centred<float>(psf, plan, team, [&](Index group, const Pack<float>* line) {
    for (const Pack<float>& modes : std::span(line, plan.grid().x))
      lowest[group] = std::min(lowest[group], std::ranges::min(modes.re) / 2);
  });
  return -std::ranges::min(lowest);
}

}  // namespace

Overlaps::Overlaps(const Array& psf, const Extents& image, int top, Team& team) : tables_(top + 1) {
  if (psf.shape()[0] < 2 * image.y - 1 || psf.shape()[1] < 2 * image.x - 1)
    deficit_ = deficit_of(psf, image, team);

  constexpr Index half = refinement.size() / 2;
  Centred own = {psf.data<float>(), extents_of(psf), psf.shape()[1]};
  Image storage;
  for (int level = 0; level <= top; ++level) {
    if (level > 0) {
      storage =
          own.filtered({refinement_twice, 2}, own.size.y / 4 + half, own.size.x / 4 + half, team);
      own = Centred::of(storage);
    }
    const Index needed = std::min<Index>(reach, std::max(image.x, image.y) >> level);
    Index radius = needed + half * ((1 << (top - level)) - 1);
    Image mixed = own.filtered({identity}, radius, radius, team);
    tables_[level].push_back(table_of(mixed, needed));
    for (Index dilation = 1; dilation < 1 << (top - level); dilation *= 2) {
      radius -= half * dilation;
      mixed = Centred::of(mixed).filtered({refinement, 1, dilation}, radius, radius, team);
      tables_[level].push_back(table_of(mixed, needed));
    }
  }
}

}  // namespace skerry::radio
