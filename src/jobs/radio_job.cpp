#include "jobs/radio_job.hpp"

#include <fmt/format.h>

#include <numbers>

#include "core/gpu.hpp"
#include "io/formats.hpp"
#include "io/gains_file.hpp"
#include "io/sky_file.hpp"
#include "io/text.hpp"
#include "jobs/radio_sky_planes.hpp"
#include "radio/sky_axes.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

/// A model whose visibilities are stored, in a column or in arrays.
class StoredModel final : public radio::Predictor {
 public:
  using Read = std::function<void(const radio::Chunk&, radio::Values&)>;
  StoredModel(radio::Patch patch, Read read)
      : Predictor(std::move(patch)), read_(std::move(read)) {}

  void predict(std::span<const radio::Chunk* const> chunks,
               std::span<radio::Values* const> values) const override {
    for (std::size_t i = 0; i < chunks.size(); ++i) read_(*chunks[i], *values[i]);
  }

 private:
  Read read_;
};

StoredModel::Read array_reader(const VisibilityInput& input, const radio::Observation& data) {
  const auto fits = [](const radio::VisibilityArrays::Rows& rows, const radio::Window& window) {
    return rows.values.shape() ==
           Shape{window.rows(), window.channels(), std::ssize(window.correlations), 2};
  };
  if (!input.arrays || !std::ranges::equal(input.arrays->windows, data.windows, fits))
    throw InputError("a model's visibilities must have the data's rows, channels and correlations");
  return [windows = input.arrays->windows](const radio::Chunk& chunk, radio::Values& values) {
    const auto* all = windows[chunk.window].values.data<std::complex<float>>();
    std::copy_n(all + chunk.first * std::ssize(values) / chunk.rows(), values.size(),
                values.begin());
  };
}

/// A model with nothing on the observed half of the sky belongs to another field. Beside a
/// source in the field, a far one is a bright source in a sidelobe.
void check_distance(const std::vector<std::pair<std::string, radio::Sky>>& skies,
                    radio::Direction centre, const Execution& execution) {
  std::vector<std::pair<double, std::string_view>> cosines;
  for (const auto& entry : skies) {
    const auto add = [&](radio::Direction position) {
      cosines.emplace_back(radio::relative_axes(position, centre)[2][2], entry.first);
    };
    for (const radio::Component& component : entry.second.components) add(component.position);
    for (const radio::SkyImage& image : entry.second.images) add(image.centre.value_or(centre));
  }
  if (cosines.empty()) return;
  const auto [cosine, name] = std::ranges::max(cosines);
  const double degrees = std::acos(std::clamp(cosine, -1.0, 1.0)) * 180 / std::numbers::pi;
  const std::string problem = fmt::format(
      "the sky model '{}' is {:.0f} degrees from the phase centre; check --sky and --field", name,
      degrees);
  if (degrees > 90) throw InputError(problem);
  if (degrees > 10) execution.note(problem);
}

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

std::optional<double> parse_quantity(std::string_view option, const std::string& text,
                                     Quantity kind) {
  if (text.empty()) return std::nullopt;
  static const std::vector<std::pair<std::string_view, double>> units[] = {
      {{"m", 1}, {"km", 1e3}},
      {{"s", 1}, {"min", 60}, {"h", 3600}},
      {{"Hz", 1}, {"kHz", 1e3}, {"MHz", 1e6}, {"GHz", 1e9}}};
  if (const auto number = io::parse_number(text)) return number;
  std::vector<std::string_view> names;
  for (const auto& [name, size] : units[static_cast<int>(kind)]) {
    names.push_back(name);
    if (!text.ends_with(name)) continue;
    const auto digits = std::string_view(text).substr(0, text.size() - name.size());
    if (const auto number = io::parse_number(io::trimmed(digits, " "))) return *number * size;
  }
  throw InputError(fmt::format("{} must be a number, alone or with {}, not '{}'", option,
                               fmt::join(names, ", "), text));
}

std::optional<double> parse_angle(std::string_view option, const std::string& text, double bare) {
  if (text.empty()) return std::nullopt;
  const Length length = parse_length(option, text);
  if (length.unit == Length::Unit::angle) return length.value;
  if (length.unit == Length::Unit::none && bare > 0) return length.value * bare;
  throw InputError(fmt::format("{} needs a unit of angle, such as deg or arcsec", option));
}

RadioJob::RadioJob(std::string_view command, const RadioRequest& request,
                   const Execution& execution)
    : report{{{"command", fmt::format("radio {}", command)},
              {"version", version()},
              {"seed", request.seed},
              {"options", Json::object()}}},
      request_(request),
      execution_(on_device(request.device, execution)) {
  if (command != "predict" && command != "simulate")
    require_cpu(execution_, fmt::format("radio {}", command));
}

radio::VisibilitySource& RadioJob::open(io::Purpose purpose, bool writes) {
  const bool to_column = writes && (request_.in_place || !request_.output_column.empty());
  std::vector<Path> earlier = data_.files;
  data_ = open_input(request_.input, purpose, execution_, to_column);
  append(data_.files, earlier);
  options().update(data_.options);
  return *data_.source;
}

radio::VisibilitySource& RadioJob::adopt(std::unique_ptr<radio::VisibilitySource> source) {
  data_.source = std::move(source);
  return *data_.source;
}

void RadioJob::add_input(const char* option, const Path& path) {
  options()[option] = path.string();
  data_.files.push_back(path);
}

const std::vector<std::pair<std::string, radio::Sky>>& RadioJob::skies() {
  if (!skies_.empty()) return skies_;
  const std::optional<double> cell = parse_angle("--cell", request_.cell, 0);
  if (cell) options()["cell"] = request_.cell;
  if (request_.patches) options()["patches"] = true;
  SkyPlanes planes;
  for (const SkyInput& input : with_folders_opened(request_.sky)) {
    io::SkyFile file = {{{"", {input.components}}}};
    std::string name = input.name.empty() ? "sky" : input.name;
    if (const auto* path = std::get_if<Path>(&input.source)) {
      file = io::read_sky(*path, cell);
      data_.files.push_back(*path);
      if (input.name.empty()) name = path->stem().string();
      options()["sky"].push_back(path->string());
    } else if (const auto* image = std::get_if<Array>(&input.source)) {
      file.patches[0].second.images = {io::plain_sky_image(*image, cell, "the sky's array")};
    }
    if (file.is_fk4) sky_is_fk4_.push_back(*file.is_fk4);
    if (const auto direction = planes.direction_of(file, skies_.size())) {
      execution_.note(fmt::format("{} is taken as another sub-band or Stokes plane of {}", name,
                                  skies_[*direction].first));
      append(skies_[*direction].second.images, file.patches[0].second.images);
      continue;
    }
    for (bool first = true; const auto& [patch, sky] : file.patches) {
      if (std::exchange(first, false) || request_.patches)
        skies_.emplace_back(request_.patches && !patch.empty() ? patch : name, radio::Sky());
      append(skies_.back().second.components, sky.components);
      append(skies_.back().second.images, sky.images);
    }
  }
  for (std::size_t i = 0; i < skies_.size(); ++i) planes.set_bands(i, skies_[i].second);
  return skies_;
}

radio::Model RadioJob::model() {
  const radio::Observation& observation = data_.source->observation();
  radio::Model model;
  const auto unused = [&](const std::string& wanted) {
    std::string name = wanted;
    const auto taken = [&](const auto& predictor) { return predictor->patch().name == name; };
    for (int number = 2; std::ranges::any_of(model, taken); ++number)
      name = fmt::format("{}_{}", wanted, number);
    return name;
  };
  const auto add_sky = [&](const std::string& name, const radio::Sky& sky) {
    if (!sky.images.empty()) options()["accuracy"] = request_.accuracy;
    model.push_back(radio::sky_predictor(unused(name), sky, observation, request_.accuracy,
                                         execution_.threads, execution_.device));
  };
  const auto add_stored = [&](const std::string& name, const StoredModel::Read& read) {
    model.push_back(
        std::make_shared<StoredModel>(radio::Patch{unused(name), observation.phase_centre}, read));
  };
  for (const auto& [name, sky] : skies()) add_sky(name, sky);
  if (std::ranges::count(sky_is_fk4_, observation.frame != "FK4") > 0)
    throw InputError("of the sky model and the data, one is in B1950 and the other is not");
  if (request_.point_source) {
    options()["point_source"] = *request_.point_source;
    add_sky("centre", {{{observation.phase_centre, {*request_.point_source}}}});
  }
  for (const std::string& column : request_.model_columns) {
    if (!data_.file) throw InputError("arrays have no columns; give their model as arrays");
    if (column == data_.file->column())
      throw InputError(fmt::format("{} cannot be both the data and the model", column));
    options()["model_column"].push_back(column);
    add_stored(column,
               [file = data_.file, column](const radio::Chunk& chunk, radio::Values& values) {
                 file->read_column(column, chunk, values);
               });
  }
  for (const VisibilityInput& arrays : request_.model_arrays)
    add_stored("model", array_reader(arrays, observation));
  if (model.empty()) throw InputError("a sky model is needed; give --sky or --point-source");
  // Every other kind of model is of the field itself.
  if (model.size() == skies().size()) check_distance(skies(), observation.phase_centre, execution_);
  return model;
}

std::optional<radio::Gains> RadioJob::gains() {
  if (const auto* given = std::get_if<radio::Gains>(&request_.gains)) return *given;
  const auto* path = std::get_if<Path>(&request_.gains);
  if (!path) return std::nullopt;
  const Path file = std::filesystem::is_directory(*path) ? *path / "gains.h5" : *path;
  add_input("gains", file);
  return io::read_gains(file, execution_);
}

radio::GainScales RadioJob::scales() {
  const radio::GainScales scales = {
      request_.amplitude_scale, parse_angle("--phase-scale", request_.phase_scale, 1),
      parse_quantity("--time-scale", request_.time_scale, Quantity::time),
      parse_quantity("--frequency-scale", request_.frequency_scale, Quantity::frequency)};
  for (const auto& [name, scale] : {std::pair{"amplitude_scale", scales.amplitude},
                                    {"phase_scale", scales.phase},
                                    {"time_scale", scales.time},
                                    {"frequency_scale", scales.frequency}}) {
    if (scale) options()[name] = *scale;
  }
  return scales;
}

radio::ApplyOptions RadioJob::apply_options(const std::vector<radio::Patch>& directions,
                                            const radio::Model& subtract) {
  radio::ApplyOptions applying = {
      std::nullopt, subtract,
      choose<radio::Interpolation>("--interpolation", request_.interpolation,
                                   radio::interpolation_names)};
  std::vector<std::string> names(directions.size());
  std::ranges::transform(directions, names.begin(), &radio::Patch::name);
  const std::string wanted = !request_.direction.empty() ? request_.direction
                             : names.size() == 1         ? names[0]
                                                         : "none";
  if (const auto found = std::ranges::find(names, wanted); found != names.end()) {
    applying.direction = found - names.begin();
  } else if (wanted != "none" || subtract.empty()) {
    throw InputError(fmt::format("--direction must name one of the gains' directions: {}",
                                 fmt::join(names, ", ")));
  }
  options().update({{"interpolation", request_.interpolation},
                    {"residual", request_.residual},
                    {"direction", wanted}});
  return applying;
}

radio::VisibilitySink& RadioJob::create_sink(const Path& file, bool is_model) {
  const radio::Observation& observation = data_.source->observation();
  std::string column = request_.output_column;
  if (!file.empty() && !column.empty())
    throw InputError("give a new file or --output-column, not both");
  if (column.empty() && request_.in_place)
    column = is_model ? "MODEL_DATA" : request_.residual ? "RESIDUAL_DATA" : "CORRECTED_DATA";
  if (!file.empty()) {
    sink_ =
        io::create_visibilities(file, observation, provenance(), data_.files, request_.overwrite);
    report.summary["written"] = file.string();
  } else if (!column.empty()) {
    if (!data_.file) throw InputError("arrays have no columns to write");
    if (std::ranges::count(request_.model_columns, column) > 0)
      throw InputError(fmt::format("the output would overwrite the model column {}", column));
    sink_ = data_.file->write_column({column, is_model, request_.overwrite, provenance()});
    report.summary["written"] =
        fmt::format("column {} of {}", column, request_.input.path.string());
  } else {
    sink_ = radio::array_sink(observation, arrays_.emplace());
  }
  return *sink_;
}

Report RadioJob::finish() {
  if (sink_) sink_->finish();
  if (data_.source) report.summary["visibilities"] = data_.source->observation().visibilities;
  if (arrays_) add_visibilities(*arrays_, report);
  return std::move(report);
}

std::string RadioJob::provenance() const {
  Json record;
  for (const char* key : {"command", "version", "seed", "options"})
    record[key] = report.summary[key];
  return "skerry " + to_text(record);
}

std::vector<radio::Patch> patches_of(const radio::Model& model) {
  std::vector<radio::Patch> patches(model.size());
  std::ranges::transform(model, patches.begin(), &radio::Predictor::patch);
  return patches;
}

void add_gains(const radio::Gains& gains, Report& report) {
  Json& json = report.summary["gains"] = {{"times", gains.times},
                                          {"frequencies", gains.frequencies},
                                          {"time_spans", gains.time_spans},
                                          {"frequency_spans", gains.frequency_spans},
                                          {"windows", gains.windows}};
  for (Json& span : json["frequency_spans"]) span[1] = std::min(span[1].get<double>(), 1e300);
  for (const radio::Antenna& antenna : gains.antennas)
    json["antenna_names"].push_back(antenna.name);
  for (const radio::Patch& patch : gains.directions) json["directions"].push_back(patch.name);
  for (const radio::Correlation correlation : gains.polarisations)
    json["polarisations"].push_back(radio::correlation_names[static_cast<int>(correlation)]);
  const auto add = [&](const char* name, const auto& values) {
    if (values.empty()) return;
    Shape shape = gains.shape();
    shape.push_back(std::is_same_v<decltype(values[0]), const float&> ? 1 : 2);
    const auto copy = std::make_shared<std::decay_t<decltype(values)>>(values);
    report.arrays[name] = Array(shape, DType::float32, copy->data(), copy);
  };
  add("gains", gains.values);
  add("amplitude_errors", gains.amplitude_errors);
  add("phase_errors", gains.phase_errors);
}

radio::Gains gains_from(const Json& description, const Array& values, const Array& amplitude_errors,
                        const Array& phase_errors) {
  radio::Gains gains = {description["times"], description["frequencies"], description["time_spans"],
                        description["frequency_spans"], description["windows"]};
  for (const Json& name : description["antenna_names"]) gains.antennas.push_back({name});
  for (const Json& name : description["directions"]) gains.directions.push_back({name});
  for (const Json& name : description["polarisations"]) {
    gains.polarisations.push_back(
        choose<radio::Correlation>("a polarisation", name, radio::correlation_names));
  }
  gains.values.assign(values.data<std::complex<float>>(),
                      values.data<std::complex<float>>() + values.size() / 2);
  gains.amplitude_errors.assign(amplitude_errors.data<float>(),
                                amplitude_errors.data<float>() + amplitude_errors.size());
  gains.phase_errors.assign(phase_errors.data<float>(),
                            phase_errors.data<float>() + phase_errors.size());
  gains.check();
  return gains;
}

}  // namespace skerry::jobs
