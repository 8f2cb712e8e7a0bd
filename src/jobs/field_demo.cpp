#include <cmath>
#include <numbers>

#include "jobs/field.hpp"

namespace skerry::jobs {
namespace {

constexpr Index side = 128;

template <class Value>
Array make_image(const Value& value) {
  Array image({side, side}, DType::float32);
  for (Index y = 0; y < side; ++y) {
    for (Index x = 0; x < side; ++x) {
      image.data<float>()[y * side + x] =
          static_cast<float>(value(static_cast<double>(x), static_cast<double>(y)));
    }
  }
  return image;
}

/// A red spectrum, noise that varies tenfold, and a mask with a bar and some holes.
field::Model demo_model() {
  constexpr double turn = 2 * std::numbers::pi / side;
  const auto observed = [](double x, double y) {
    const bool in_bar = x > 20 && x < 100 && y > 26 && y < 36;
    return !in_bar && std::hypot(x - 90, y - 88) > 12 && std::hypot(x - 34, y - 98) > 7 &&
           std::hypot(x - 56, y - 62) > 4;
  };
  return {.noise_var = make_image([](double x, double y) {
            return std::pow(10, 0.5 * std::sin(turn * x) * std::cos(turn * y));
          }),
          .spectrum = field::Spectrum({0.15, 1.5}, {100, 0.1}),
          .mask = make_image(observed),
          .boundary = field::Boundary::periodic};
}

}  // namespace

Report field_demo(const Path& folder, std::uint64_t seed, const Execution& execution) {
  io::check_plottable("figure.png");
  io::Staging staging(folder, io::Staging::Kind::folder, {});
  const field::Model model = demo_model();
  const auto [signal, data] = field::simulate({side, side}, model, {.seed = seed}, execution);
  const Array filtered = field::filter(data, model, {}, execution).image;
  const field::Posterior posterior = field::sample(
      data, model, {.method = field::SampleMethod::messenger, .samples = 100000, .seed = seed},
      execution);

  double difference = 0;
  double size = 0;
  for (Index i = 0; i < filtered.size(); ++i) {
    difference += std::pow(posterior.mean[i] - filtered[i], 2);
    size += std::pow(filtered[i], 2);
  }
  Json summary = {{"command", "demo field"}, {"version", version()}, {"seed", seed}};
  io::ImageHeader header;
  header.provenance = "skerry " + to_text(summary);
  summary.update({{"samples", posterior.samples},
                  {"chains", posterior.chains},
                  {"burn_in", posterior.burn_in},
                  {"r_hat", posterior.r_hat},
                  {"effective_samples", posterior.effective_samples},
                  {"mean_against_filter", std::sqrt(difference / size)}});
  const auto claim = [&](const std::string& name) {
    summary["files"].push_back(name);
    return staging.claim(name);
  };

  const Array& trace = posterior.trace;
  const plot::Panel traces = {
      .title = "Four chains in their slowest pixel",
      .x_label = "step",
      .y_label = "signal",
      .width = static_cast<double>(trace.shape()[1]),
      .rows = trace.shape()[0],
      .columns = trace.shape()[1],
      .values = {trace.data<double>(), trace.data<double>() + trace.size()}};
  io::write_figure(claim("figure1_chains.png"), {traces}, header.provenance);
  io::write_figure(
      claim("figure2_inputs.png"),
      {io::image_panel("Signal", signal), io::image_panel("Noise variance", model.noise_var),
       io::image_panel("Masked data", data)},
      header.provenance);
  io::write_figure(claim("figure3_posterior.png"),
                   {io::image_panel("Wiener filter", filtered),
                    io::image_panel("Mean of the samples", posterior.mean),
                    io::image_panel("Variance of the samples", posterior.variance)},
                   header.provenance);
  const std::map<std::string, Array> arrays = {
      {"signal", signal},   {"data", data},           {"noise_var", model.noise_var},
      {"filter", filtered}, {"mean", posterior.mean}, {"variance", posterior.variance}};
  for (const auto& [name, image] : arrays) io::write_image(claim(name + ".npy"), image, header);
  const field::Spectrum& spectrum = model.spectrum.value();
  const double table[] = {spectrum.k()[0], spectrum.power()[0], spectrum.k()[1],
                          spectrum.power()[1]};
  io::write_image(claim("spectrum.txt"), Array::view(table, {2, 2}), header);
  staging.publish();
  return {summary, arrays};
}

}  // namespace skerry::jobs
