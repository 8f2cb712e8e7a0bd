// Times a float32 convolution of a square image with Skerry's transform, and FFTW's bare pair of
// real transforms with a measured plan. Usage: transform_pair SIDE. It prints the two times.

#include <fftw3.h>
#include <fmt/format.h>

#include "core/fourier.hpp"
#include "timing.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using skerry::Index;
  if (argc != 2) return 2;
  const int side = std::stoi(argv[1]);
  const skerry::Extents grid = {1, side, side};

  skerry::Team team;
  const skerry::FourierPlan<float> plan(grid);
  skerry::FourierWork<float> work(plan, grid, team);
  const auto gains = plan.gain_table(skerry::ModeValues(grid, true), [](double) { return 1.0; });
  const skerry::Grid<float> image(grid);

  float* pixels = fftwf_alloc_real(grid.size());
  fftwf_complex* modes = fftwf_alloc_complex(grid.y * (grid.x / 2 + 1));
  fftwf_plan forward = fftwf_plan_dft_r2c_2d(side, side, pixels, modes, FFTW_MEASURE);
  fftwf_plan inverse = fftwf_plan_dft_c2r_2d(side, side, modes, pixels, FFTW_MEASURE);
  std::fill_n(pixels, grid.size(), 0.0F);

  double ours = HUGE_VAL;
  double theirs = HUGE_VAL;
  for (Index round = 0; round < 5 + (1 << 24) / grid.size(); ++round) {
    ours = std::min(ours, skerry::seconds_of([&] { work.convolve(image, gains, image); }));
    theirs = std::min(theirs, skerry::seconds_of([&] {
                        fftwf_execute(forward);
                        fftwf_execute(inverse);
                      }));
  }
  fmt::print("[{}, {}]\n", ours, theirs);
}
