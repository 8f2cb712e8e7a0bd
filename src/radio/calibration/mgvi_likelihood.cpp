#include "radio/calibration/mgvi_likelihood.hpp"

#include <cmath>
#include <numeric>

#include "core/kernels/maths.hpp"

namespace skerry::radio {

GainLikelihood::GainLikelihood(std::span<Cell> cells, const GainGrid& grid, const MgviStart& start)
    : grid_(grid),
      blocks_(3 * grid.cells() * grid.antennas * grid.columns()),
      powers_(grid.cells() * grid.columns()),
      diagonal_(powers_.size()) {
  const SumLayout layout = {grid.antennas, 1, grid.hands};
  const Index pitch = grid.pitch();
  const double square = start.level * start.level, scale = square / start.noise;
  for (Cell& cell : cells) {
    const Index place = cell.time * grid.frequencies + cell.column;
    for (Index hand = 0; hand < grid.hands; ++hand) {
      float *b = block(place, hand, model), *re = block(place, hand, real),
            *im = block(place, hand, imaginary);
      const float* sums = cell.sums.data() + hand * layout.per_hand();
      for (Index q = 0; q < grid.antennas; ++q) {
        for (Index p = 0; p < q; ++p, sums += layout.per_baseline()) {
          if (start.scores[hand * pitch + p] == 0 || start.scores[hand * pitch + q] == 0) continue;
          const float* overlap = sums + SumLayout::entry(0, 1);
          b[q * pitch + p] = b[p * pitch + q] = static_cast<float>(scale * square * sums[0]);
          re[q * pitch + p] = re[p * pitch + q] = static_cast<float>(scale * overlap[0]);
          im[q * pitch + p] = static_cast<float>(scale * overlap[1]);
          im[p * pitch + q] = -im[q * pitch + p];
          constant_ += sums[SumLayout::entry(1, 1)] / start.noise;
          count_ += sums[SumLayout::entry(1, 1) + 1];
        }
      }
    }
    cell.sums = Floats();
  }
}

float* GainLikelihood::block(Index cell, Index hand, Matrix matrix) const {
  return &blocks_[((matrix * grid_.cells() + cell) * grid_.hands + hand) * grid_.antennas *
                  grid_.pitch()];
}

void GainLikelihood::multiply(Index cell, Matrix matrix, const float* from, Index rows,
                              float* to) const {
  const Index pitch = grid_.pitch(), width = grid_.columns();
  std::fill_n(to, rows * width, 0.0F);
  for (Index hand = 0; hand < grid_.hands; ++hand) {
    MathsKernels<float>::get().multiply_add(
        {from + hand * pitch, rows, grid_.antennas, width},
        {block(cell, hand, matrix), grid_.antennas, pitch, pitch},
        {to + hand * pitch, rows, pitch, width});
  }
}

void GainLikelihood::linearise(const Floats& log_amplitudes, Team& team) {
  const Index width = grid_.columns();
  team.for_rows(grid_.cells(), width, [&](Range cells, int) {
    for (Index cell = cells.begin; cell < cells.end; ++cell) {
      float *power = &powers_[cell * width], *diagonal = &diagonal_[cell * width];
      for (Index i = 0; i < width; ++i) power[i] = 2 * log_amplitudes[cell * width + i];
      MathsKernels<float>::get().exp({power, power + width});
      multiply(cell, model, power, 1, diagonal);
      for (Index i = 0; i < width; ++i) diagonal[i] *= 2 * power[i];
    }
  });
}

void GainLikelihood::apply_metric(Part part, Index cell, float* values, Index rows,
                                  float* space) const {
  // A baseline measures the sum of its log-amplitudes and the difference of its phases.
  const Index width = grid_.columns();
  const float *power = &powers_[cell * width], *diagonal = &diagonal_[cell * width];
  const float sign = part == amplitudes ? 2 : -2;
  float* others = space + rows * width;
  for (Index first = 0; first < rows * width; first += width) {
    for (Index i = 0; i < width; ++i) space[first + i] = power[i] * values[first + i];
  }
  multiply(cell, model, space, rows, others);
  for (Index first = 0; first < rows * width; first += width) {
    for (Index i = 0; i < width; ++i)
      values[first + i] = diagonal[i] * values[first + i] + sign * power[i] * others[first + i];
  }
}

void GainLikelihood::draw_noise(Part part, Index cell, float* values, Index rows,
                                NormalStream& stream) const {
  const Index antennas = grid_.antennas, pitch = grid_.pitch(), width = grid_.columns();
  const float sign = part == amplitudes ? 1 : -1;
  // One variate for each baseline, with up to 16 rows side by side.
  std::vector<Lanes> normals(antennas + 1), sums(antennas);
  for (Index hand = 0; hand < grid_.hands; ++hand) {
    const float* power = &powers_[cell * width + hand * pitch];
    const float* weights = block(cell, hand, model);
    for (Index q = 0; q < antennas; ++q) {
      stream.fill(normals[0].data(), q * lanes);
      Lanes own = {};
      for (Index p = 0; p < q; ++p) {
        const float size = std::sqrt(2 * weights[q * pitch + p] * power[p] * power[q]);
        Lanes other = sums[p];
        for (Index lane = 0; lane < lanes; ++lane) {
          const float noise = size * normals[p][lane];
          own[lane] += noise;
          other[lane] += sign * noise;
        }
        sums[p] = other;
      }
      sums[q] = own;
    }
    for (Index row = 0; row < rows; ++row) {
      for (Index p = 0; p < pitch; ++p)
        values[row * width + hand * pitch + p] = p < antennas ? sums[p][row] : 0;
    }
  }
}

double GainLikelihood::add_gradients(Index cell, const ByPart<const float*>& points, Index rows,
                                     const ByPart<float*>& sums, float* space) const {
  const MathsKernels<float>& maths = MathsKernels<float>::get();
  const Index width = grid_.columns(), count = rows * width;
  float *re = space, *im = re + count, *power = im + count, *model_sums = power + count;
  // Each holds the products of the real parts, and then those of the imaginary parts.
  float *with_real = model_sums + count, *with_imaginary = with_real + 2 * count;
  std::copy_n(points[phases], count, re);
  std::copy_n(points[phases], count, im);
  std::copy_n(points[amplitudes], count, power);
  maths.cos({re, re + count});
  maths.sin({im, im + count});
  maths.exp({power, power + count});
  for (Index i = 0; i < count; ++i) {
    re[i] *= power[i];
    im[i] *= power[i];
    power[i] *= power[i];
  }
  multiply(cell, model, power, rows, model_sums);
  multiply(cell, real, re, 2 * rows, with_real);
  multiply(cell, imaginary, re, 2 * rows, with_imaginary);
  for (Index i = 0; i < count; ++i) {
    const float x = with_real[i] - with_imaginary[count + i],
                y = with_real[count + i] + with_imaginary[i];
    const float fit = power[i] * model_sums[i], overlap = re[i] * x + im[i] * y;
    im[i] = 2 * (im[i] * x - re[i] * y);
    re[i] = 2 * (fit - overlap);
    power[i] = fit / 2 - overlap;
  }
  for (Index first = 0; first < count; first += width) {
    for (Index i = 0; i < width; ++i) sums[amplitudes][i] += re[first + i];
    for (Index i = 0; i < width; ++i) sums[phases][i] += im[first + i];
  }
  return std::reduce(power, power + count, 0.0);
}

}  // namespace skerry::radio
