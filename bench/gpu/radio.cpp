// time_radio hessian PSF IMAGE OUTPUT: one product with .npy arrays, which is also written.
// time_radio gridding VIS SIZE ARCSEC: gridding and degridding, on the GPU and on the CPU.

#include <numbers>

#include "../timing.hpp"
#include "core/gpu.hpp"
#include "io/visibility_file.hpp"
#include "jobs/job.hpp"
#include "radio/imaging/convolution.hpp"
#include "skerry/imaging.hpp"

namespace {

using namespace skerry;  // NOLINT(google-build-using-namespace)
using jobs::Json;

const Execution cuda = {.device = Device::cuda};

Json hessian(const Array& psf, const Array& image, const io::Path& output) {
  constexpr int repeats = 20;
  Gpu* gpu = Gpu::of(cuda);
  Team team(0);
  const Extents size = radio::extents_of(image);
  radio::Convolution<float> convolution(size, radio::extents_of(psf), team, gpu);
  const ModeTable<float> gains = convolution.gains(psf);
  const Grid<float> on_host(size), in(size, gpu), out(size, gpu);
  radio::copy(image, on_host, team);
  in.assign(on_host);
  const double resident = best_time(6, [&] {
    for (int i = 0; i < repeats; ++i) convolution.apply(in, gains, out);
    gpu->wait();
  });
  on_host.assign(out);
  io::write_image(output, radio::to_array(on_host, team), {});
  Json result = {{"resident", resident / repeats}};
  for (const auto& [name, execution] : {std::pair{"gpu", cuda}, {"cpu", Execution()}}) {
    radio::Hessian<float> product(psf, image.shape(), execution);
    result[name] = best_time(5, [&] { product.apply(image); });
  }
  return result;
}

Json gridding(const io::Path& path, const radio::ImageGrid& grid) {
  const auto file = io::open_visibilities(path, {}, io::Purpose::imaging);
  std::vector<std::array<double, 3>> uvw;
  std::vector<std::complex<float>> values;
  for (radio::Chunk chunk; file->read(chunk);) {
    uvw.insert(uvw.end(), chunk.uvw.begin(), chunk.uvw.end());
    values.insert(values.end(), chunk.values.begin(), chunk.values.end());
  }
  const auto& frequencies = file->observation().windows[0].frequencies;
  const auto make = [&]<class T>(T, const Execution& execution, double accuracy) {
    return radio::Gridder<T>(uvw, frequencies, grid, {accuracy}, execution);
  };
  const Array exact =
      make(0.0, {}, 1e-8).grid(std::vector<std::complex<double>>(values.begin(), values.end()));
  std::vector<std::complex<float>> predicted(values.size());
  Json result;
  for (const auto& [name, execution] : {std::pair{"gpu", cuda}, {"cpu", Execution()}}) {
    const auto planned = [&, &on = execution] { return make(0.0F, on, 1e-4); };
    Array image;
    result[name]["grid"] = best_time(4, [&] { image = planned().grid(values); });
    result[name]["degrid"] = best_time(4, [&] { planned().degrid(image, predicted); });
    double error = 0;
    double norm = 0;
    for (Index i = 0; i < exact.size(); ++i) {
      error += std::pow(image[i] - exact[i], 2);
      norm += std::pow(exact[i], 2);
    }
    result[name]["error"] = std::sqrt(error / norm);
  }
  return result;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 5) return 2;
  Json result;
  if (std::string(argv[1]) == "hessian") {
    result = hessian(io::read_image(argv[2]).values, io::read_image(argv[3]).values, argv[4]);
  } else {
    const Index size = std::stol(argv[3]);
    result = gridding(argv[2], {size, size, std::stod(argv[4]) * std::numbers::pi / 180 / 3600});
  }
  std::puts(result.dump().c_str());
}
