#include <cmath>

#include "jobs/field_outputs.hpp"
#include "skerry/lens.hpp"

namespace skerry::jobs {
namespace {

constexpr Index side = 96;

struct Cluster {
  double x;
  double y;
  double peak;
  double radius;
};
constexpr Cluster clusters[] = {{30, 62, 0.25, 4}, {66, 36, 0.18, 5}, {72, 74, 0.15, 2.5}};

/// Adds a cluster with a Plummer profile, whose convergence and shear have closed forms.
void add_cluster(const Cluster& cluster, const Array& kappa, const lens::Shear& shear) {
  for (Index row = 0; row < side; ++row) {
    for (Index column = 0; column < side; ++column) {
      const double x = (static_cast<double>(column) - cluster.x) / cluster.radius;
      const double y = (static_cast<double>(row) - cluster.y) / cluster.radius;
      const double value = cluster.peak / std::pow(1 + x * x + y * y, 2);
      const Index pixel = row * side + column;
      kappa.data<double>()[pixel] += value;
      shear.g1.data<double>()[pixel] -= value * (x * x - y * y);
      shear.g2.data<double>()[pixel] -= value * 2 * x * y;
    }
  }
}

}  // namespace

Report lens_demo(const Path& folder, std::uint64_t seed, const Execution& execution) {
  io::check_plottable("figure.png");
  io::Staging staging(folder, io::Staging::Kind::folder, {});
  Array mask({side, side}, DType::float32);
  for (Index y = 0; y < side; ++y) {
    for (Index x = 0; x < side; ++x)
      mask.data<float>()[y * side + x] =
          std::hypot(x - 24, y - 22) > 8 && std::hypot(x - 52, y - 70) > 5;
  }
  const field::Model model = {.noise_var = 1e-3, .mask = mask};
  const auto shape_noise = [&](std::uint64_t offset) {
    field::Model empty = model;
    empty.power_map = 0.0;
    return field::simulate({side, side}, empty, {2 * seed + offset, field::Precision::float64})
        .data;
  };
  const Array truth({side, side}, DType::float64);
  const lens::Shear shear = {shape_noise(0), shape_noise(1)};
  for (const Cluster& cluster : clusters) add_cluster(cluster, truth, shear);

  const field::SpectrumPosterior posterior = field::infer_spectrum(
      {{shear.g1}, {shear.g2}}, model, {.shear = true}, {.samples = 600, .seed = seed}, execution);
  field::Model known = model;
  known.spectrum = median_spectrum(posterior);
  const lens::Maps maps = lens::map(shear, known, {}, execution);

  Json summary = {{"command", "demo lens"}, {"version", version()}, {"seed", seed}};
  io::ImageHeader header;
  header.provenance = "skerry " + to_text(summary);
  add_results(posterior.field, summary);
  io::write_figure(
      staging.claim("lens_maps.png"),
      {io::image_panel("True convergence", truth), io::image_panel("Kaiser-Squires", maps.ks_e),
       io::image_panel("Wiener filter", maps.kappa_e)},
      header.provenance);
  io::write_figure(
      staging.claim("lens_posterior.png"),
      {band_panel(posterior, 0), io::image_panel("Posterior variance", posterior.field.variance)},
      header.provenance);
  const std::map<std::string, Array> arrays = {
      {"g1", shear.g1}, {"g2", shear.g2}, {"kappa_true", truth}, {"kappa_e", maps.kappa_e}};
  for (const auto& [name, image] : arrays)
    io::write_image(staging.claim(name + ".npy"), image, header);
  staging.publish();
  return {summary, arrays};
}

}  // namespace skerry::jobs
