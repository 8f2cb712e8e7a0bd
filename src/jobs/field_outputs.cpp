#include "jobs/field_outputs.hpp"

#include <fmt/format.h>

#include "core/ranks.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

constexpr std::array<std::string_view, 3> precision_names = {"auto", "float32", "float64"};

/// Names the checkpoint's folder. More samples can be added to a field's run unless it saves some,
/// or is so short that its state has fewer parts.
std::string checkpoint_tag(const FieldRequest& request, const FieldInputs& inputs) {
  const bool extensible =
      request.save_every == 0 && request.samples >= 16 && !inputs.options.contains("bands");
  const std::string options =
      fmt::format("{} {} {} {} {} {} {} {} {}{}", request.sample_method, request.precision,
                  request.tolerance, request.chains.value_or(-1), request.burn_in.value_or(-1),
                  request.seed, request.save_every, extensible ? 0 : request.samples,
                  to_text({inputs.options.value("bands", Json()), request.shear, request.flip_g1,
                           request.flip_g2}),
                  request.memory_limit.value_or(""));
  return fmt::format("{:016x}",
                     io::hash_of(std::as_bytes(std::span(options)), inputs.fingerprint()));
}

}  // namespace

FieldRequest request_of_rank(FieldRequest request, const Execution& execution) {
  if (!Ranks::of(execution).leads()) request.output = request.plot = Path();
  return request;
}

field::Precision precision_of(const FieldRequest& request) {
  return choose<field::Precision>("--precision", request.precision, precision_names);
}

std::string_view name_of(field::Precision precision) {
  return precision_names[static_cast<int>(precision)];
}

Json begin_summary(std::string_view command, const FieldRequest& request, FieldInputs& inputs) {
  if (request.device != "cpu") inputs.options["device"] = request.device;
  Json summary = {{"command", command},
                  {"version", version()},
                  {"seed", request.seed},
                  {"shape", inputs.shape},
                  {"options", inputs.options}};
  inputs.header.provenance = "skerry " + to_text(summary);
  return summary;
}

field::SampleOptions sample_options(const FieldRequest& request, FieldInputs& inputs) {
  if (!(request.checkpoint_every >= 0)) throw InputError("--checkpoint-every must not be negative");
  inputs.options["tolerance"] = request.tolerance;
  inputs.options["samples"] = request.samples;
  inputs.options["save_every"] = request.save_every;
  if (request.max_iterations) inputs.options["max_iterations"] = *request.max_iterations;
  if (request.memory_limit) inputs.options["memory_limit"] = *request.memory_limit;
  if (request.chains) inputs.options["chains"] = *request.chains;
  if (request.burn_in) inputs.options["burn_in"] = *request.burn_in;
  return {
      .method = choose<field::SampleMethod>("--method", request.sample_method,
                                            std::array<std::string_view, 2>{"exact", "messenger"}),
      .samples = request.samples,
      .chains = request.chains,
      .burn_in = request.burn_in,
      .save_every = request.save_every,
      .tolerance = request.tolerance,
      .max_iterations = request.max_iterations,
      .seed = request.seed,
      .precision = precision_of(request),
      .memory_limit = memory_limit_of(request)};
}

void add_results(const field::Posterior& posterior, Json& summary) {
  summary["precision"] = name_of(posterior.precision);
  summary["samples"] = posterior.samples;
  summary["resumed"] = posterior.resumed;
  summary["r_hat"] = posterior.r_hat;
  summary["effective_samples"] = posterior.effective_samples;
  if (posterior.chains == 0) {
    summary["iterations"] = posterior.iterations;
    return;
  }
  summary["chains"] = posterior.chains;
  summary["burn_in"] = posterior.burn_in;
  for (const field::Probe& probe : posterior.probes) {
    summary["probes"].push_back({{"name", probe.name},
                                 {"r_hat", probe.r_hat},
                                 {"effective_samples", probe.effective_samples}});
  }
}

ResultFolder::ResultFolder(const FieldRequest& request, const FieldInputs& inputs,
                           const std::vector<std::string>& images,
                           const std::vector<std::string>& others, field::SampleOptions* options)
    : output_(request.output),
      header_(inputs.header),
      extension_(inputs.format == io::ImageFormat::fits ? ".fits" : ".npy") {
  if (options) options->sink = &in_memory_;
  if (output_.empty()) return;
  staging_.emplace(output_, io::Staging::Kind::folder, inputs.files,
                   options ? checkpoint_tag(request, inputs) : "partial");
  for (const std::string& name : images) images_[name] = staging_->claim(name + extension_);
  if (options && options->save_every > 0)
    images_["samples"] = staging_->claim("samples" + extension_);
  for (const std::string& name : others) others_[name] = staging_->claim(name);
  others_["run.json"] = staging_->claim("run.json");
  if (!options) return;
  options->sink = &on_disk_.emplace(staging_->scratch("samples"));
  options->checkpoint = &checkpoint_.emplace(staging_->checkpoint(), request.checkpoint_every,
                                             [this] { on_disk_->sync(); });
}

void ResultFolder::publish(Report& report, const Execution& execution) {
  if (in_memory_.samples()) report.arrays["samples"] = in_memory_.samples();
  if (!staging_) return;
  for (const auto& [name, path] : images_) {
    io::ImageHeader header = header_;
    if (name.ends_with("var") || name == "variance")
      header.unit = header.unit.empty() ? "" : "(" + header.unit + ")**2";
    if (name == "snr") header.unit.clear();
    if (name == "samples") {
      on_disk_.value().export_to(path, header);
    } else {
      io::write_image(path, report.arrays.at(name), header);
    }
    report.summary["files"].push_back(path.filename().string());
  }
  for (const auto& entry : others_) {
    if (entry.first != "run.json") report.summary["files"].push_back(entry.first);
  }
  io::File(others_["run.json"], io::File::Mode::replace).append(to_text(report.summary) + "\n");
  staging_->publish();
  for (const std::string name : {"samples", "variance", "snr", "kappa_b", "ks_e", "ks_b"}) {
    const Path stale = output_ / (name + extension_);
    if (!images_.contains(name) && std::filesystem::exists(stale))
      execution.note(fmt::format("{} is from an earlier run", stale.string()));
  }
}

void add_bands(const field::SpectrumPosterior& posterior, const ResultFolder& folder,
               const io::ImageHeader& header, Report& report) {
  Json& rows = report.summary["bands"];
  for (const field::BandPower& power : posterior.powers) {
    rows.push_back({{"k_min", power.k_min},
                    {"k_max", power.k_max},
                    {"median", power.median},
                    {"q16", power.q16},
                    {"q84", power.q84},
                    {"q025", power.q025},
                    {"q975", power.q975},
                    {"map_a", power.map_a},
                    {"map_b", power.map_b},
                    {"modes", power.modes},
                    {"r_hat", power.r_hat},
                    {"effective_samples", power.effective_samples}});
  }
  report.arrays["chains"] = posterior.chains;
  if (folder.path_of("bands.csv").empty()) return;
  std::string text;
  for (const auto& column : rows[0].items()) text += column.key() + ",";
  for (const Json& row : rows) {
    text.back() = '\n';
    for (const Json& cell : row) text += fmt::format("{},", cell.get<double>());
  }
  text.back() = '\n';
  io::File(folder.path_of("bands.csv"), io::File::Mode::replace).append(text);
  io::write_image(folder.path_of("chains.npy"), posterior.chains, header);
}

field::Spectrum median_spectrum(const field::SpectrumPosterior& posterior) {
  std::vector<double> k;
  std::vector<double> power;
  for (const field::BandPower& band : posterior.powers) {
    k.insert(k.end(), {band.k_min, band.k_max * (1 - 1e-12)});
    power.insert(power.end(), 2, band.median);
  }
  return {k, power};
}

plot::Panel band_panel(const field::SpectrumPosterior& posterior, Index map) {
  plot::Panel panel = {.title = "Band powers and their 68% intervals",
                       .x_label = "k",
                       .y_label = "log_{10} P(k)",
                       .rows = 1,
                       .log_x = true};
  for (const field::BandPower& power : posterior.powers) {
    if (power.map_a != map || power.map_b != map) continue;
    for (const double k : {power.k_min > 0 ? power.k_min : power.k_max / 2, power.k_max}) {
      panel.x.push_back(k);
      panel.values.push_back((std::log10(power.q84) + std::log10(power.q16)) / 2);
      panel.errors.push_back(std::log10(power.q84 / power.q16) / 2);
    }
  }
  panel.columns = std::ssize(panel.x);
  return panel;
}

}  // namespace skerry::jobs
