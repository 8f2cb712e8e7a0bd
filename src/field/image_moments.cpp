#include "field/image_moments.hpp"

namespace skerry::field {

void write_pixels(const Posterior& posterior, const OutputUnits& units, Index first,
                  std::span<double> means, std::span<double> squares) {
  const double scale = posterior.samples > 1
                           ? units.unit * units.unit / static_cast<double>(posterior.samples - 1)
                           : NAN;
  for (double& value : squares) value *= scale;
  units.restore(first, means);
  posterior.mean.write(first, means);
  posterior.variance.write(first, squares);
}

void write_maps(const Posterior& posterior, const OutputUnits& units,
                std::span<const ImageMoments> groups, std::span<const Index> counts, Team& team) {
  const Extents& image = groups.front().image();
  team.for_rows(image.rows(), image.x, [&](Range rows, int) {
    std::vector<double> means(image.x);
    std::vector<double> squares(image.x);
    for (Index row = rows.begin; row < rows.end; ++row) {
      std::ranges::fill(squares, 0.0);
      std::ranges::fill(means, 0.0);
      double count = 0;
      for (std::size_t i = 0; i < groups.size(); count += static_cast<double>(counts[i++])) {
        const auto more = static_cast<double>(counts[i]);
        for (Index x = 0; x < image.x; ++x) {
          PooledMoments pooled = {count, means[x], squares[x]};
          pooled.add(more, groups[i].mean(row, x), groups[i].squares(row, x));
          means[x] = pooled.mean;
          squares[x] = pooled.squares;
        }
      }
      write_pixels(posterior, units, row * image.x, means, squares);
    }
  });
}

}  // namespace skerry::field
