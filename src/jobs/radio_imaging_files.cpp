#include "jobs/radio_imaging_files.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <numbers>

#include "io/fits_cards.hpp"
#include "jobs/run_record.hpp"
#include "skerry/error.hpp"

namespace skerry::jobs {
namespace {

constexpr int description_version = 1;
constexpr const char* description_format = "skerry radio reduction";
constexpr double degree = std::numbers::pi / 180;

/// As FITS numbers them.
double stokes_code(radio::Correlation stokes) {
  constexpr int codes[] = {-1, -3, -4, -2, -5, -7, -8, -6, 1, 2, 3, 4};
  return codes[static_cast<int>(stokes)];
}

}  // namespace

io::Image read_plane(const std::string& option, const Source& source, Json& options,
                     std::vector<Path>& files) {
  const auto* path = std::get_if<Path>(&source);
  io::Image image = path ? io::read_image(*path) : io::Image{std::get<Array>(source)};
  if (path) {
    options[option] = path->string();
    files.push_back(*path);
  }
  Shape shape = image.values.shape();
  while (shape.size() > 2 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() != 2) {
    throw InputError(fmt::format("{} must be one plane of pixels, but is {}",
                                 path ? path->string() : option,
                                 shape.empty() ? "a number" : to_string(shape)));
  }
  image.values = image.values.reshaped(shape);
  return image;
}

Description::Description(const radio::Observation& observation, const radio::ImageGrid& grid,
                         Index stokes_count)
    : json_({{"format", description_format},
             {"version", description_version},
             {"cell", grid.cell},
             {"ra", observation.phase_centre.ra},
             {"dec", observation.phase_centre.dec},
             {"frame", observation.frame},
             {"telescope", observation.telescope},
             {"object", observation.object},
             {"start", observation.start},
             {"stokes_count", stokes_count},
             {"parameters", Json::array()}}) {}

Description::Description(const std::string& text, const std::string& origin)
    : json_(Json::parse(text, nullptr, false)) {
  try {
    if (json_.at("format") != description_format) throw std::invalid_argument("another format");
    if (json_.at("version").get<int>() > description_version) {
      throw InputError(
          fmt::format("{} is of version {}, from a newer Skerry; this one reads version {}", origin,
                      json_["version"].get<int>(), description_version));
    }
    for (const char* key : {"cell", "ra", "dec", "start"}) json_.at(key).get<double>();
    for (const char* key : {"frame", "telescope", "object"}) json_.at(key).get<std::string>();
    if (json_.at("stokes_count") != json_.at("parameters").size() || stokes_count() == 0)
      throw std::invalid_argument("parts are missing");
    for (Index i = 0; i < stokes_count(); ++i) load(i, [](const std::string&) { return Array(); });
  } catch (const InputError&) {
    throw;
  } catch (const std::exception&) {
    throw InputError(fmt::format("{} is damaged, or is not from `radio reduce`", origin));
  }
}

void Description::add(const radio::Reduction& reduction) {
  Json bands = Json::array();
  for (const radio::SubBand& band : reduction.bands) {
    bands.push_back({{"number", band.number},
                     {"frequency", band.frequency},
                     {"lowest", band.lowest},
                     {"highest", band.highest},
                     {"weight", band.weight}});
  }
  json_["parameters"].push_back({{"stokes", name_of(reduction.stokes)},
                                 {"natural", reduction.natural},
                                 {"visibilities", reduction.visibilities},
                                 {"ring_weights", reduction.profile.weight},
                                 {"ring_noise", reduction.profile.noise},
                                 {"bands", bands}});
}

radio::Reduction Description::load(Index index,
                                   const std::function<Array(const std::string&)>& image) const {
  const Json& entry = json_.at("parameters").at(index);
  radio::Reduction reduction = {{},
                                stokes_parameters(entry.at("stokes"))[0],
                                entry.at("natural"),
                                entry.at("visibilities"),
                                {entry.at("ring_weights"), entry.at("ring_noise")}};
  for (const Json& about : entry.at("bands")) {
    radio::SubBand& band = reduction.bands.emplace_back();
    band = {{},
            {},
            about.at("frequency"),
            about.at("lowest"),
            about.at("highest"),
            about.at("weight"),
            about.at("number")};
    const radio::SubBand* named = entry["bands"].size() > 1 ? &band : nullptr;
    band.dirty = image(name("dirty", reduction.stokes, named));
    band.psf = image(name("psf", reduction.stokes, named));
  }
  return reduction;
}

std::vector<std::string> Description::cards(const Shape& shape, radio::Correlation stokes,
                                            const radio::SubBand& band) const {
  std::vector<std::string> cards;
  const auto axis = [&](int number, const char* type, Index pixel, double value, double step,
                        const char* unit) {
    io::set_card(cards, fmt::format("CTYPE{}", number), type);
    io::set_card(cards, fmt::format("CRPIX{}", number), static_cast<double>(pixel + 1));
    io::set_card(cards, fmt::format("CRVAL{}", number), value);
    io::set_card(cards, fmt::format("CDELT{}", number), step);
    if (*unit) io::set_card(cards, fmt::format("CUNIT{}", number), unit);
  };
  const double ra = json_["ra"].get<double>() / degree;
  axis(1, "RA---SIN", shape[1] / 2, ra - 360 * std::floor(ra / 360), -cell() / degree, "deg");
  axis(2, "DEC--SIN", shape[0] / 2, json_["dec"].get<double>() / degree, cell() / degree, "deg");
  axis(3, "FREQ", 0, band.frequency, std::max(1.0, band.highest - band.lowest), "Hz");
  axis(4, "STOKES", 0, stokes_code(stokes), 1, "");
  // The default would turn an image of the north pole upside down.
  io::set_card(cards, "LONPOLE", 180);
  const std::string frame = json_["frame"];
  io::set_card(cards, "RADESYS", frame);
  if (frame != "ICRS") io::set_card(cards, "EQUINOX", frame == "FK4" ? 1950 : 2000);
  io::set_card(cards, "SPECSYS", "TOPOCENT");
  for (const auto& [key, name] : {std::pair{"TELESCOP", "telescope"}, {"OBJECT", "object"}}) {
    if (json_[name] != "") io::set_card(cards, key, json_[name].get<std::string>());
  }
  constexpr double day = 86400;
  if (const double start = json_["start"]; start > 0 && start < 1e6 * day) {
    const auto since_1970 = static_cast<std::time_t>(std::floor(start) - 40587 * day);
    io::set_card(cards, "DATE-OBS", fmt::format("{:%Y-%m-%dT%H:%M:%S}", fmt::gmtime(since_1970)));
    io::set_card(cards, "MJD-OBS", std::floor(start) / day);
  }
  return cards;
}

std::string Description::name(const std::string& kind, radio::Correlation stokes,
                              const radio::SubBand* band) const {
  std::string name = kind;
  if (stokes_count() > 1) name += fmt::format("-{}", name_of(stokes));
  if (band) name += fmt::format("-{}", band->number);
  return name;
}

ImageFolder::ImageFolder(const ImagingRequest& request, const std::vector<Path>& inputs,
                         Report& report, std::string extension)
    : keep_images_(request.keep_images),
      output_(request.output),
      report_(report),
      extension_(std::move(extension)),
      provenance_(to_text(report.summary)) {
  if (std::error_code absent;
      std::filesystem::equivalent(request.output, request.input.path, absent)) {
    throw InputError(
        fmt::format("the output {} is the input; name another folder", request.output.string()));
  }
  if (!request.output.empty()) staging_.emplace(request.output, io::Staging::Kind::folder, inputs);
}

void ImageFolder::add(const std::string& name, const Array& image, std::vector<std::string> cards,
                      const std::string& unit) {
  if (keep_images_) report_.arrays[name] = image;
  if (!staging_) return;
  Shape shape = image.shape();
  while (io::card_value(cards, fmt::format("CTYPE{}", shape.size() + 1)))
    shape.insert(shape.begin(), 1);
  io::write_image(staging_->claim(name + extension_), image.reshaped(shape),
                  {std::move(cards), unit, std::nullopt, provenance_});
  report_.summary["files"].push_back(name + extension_);
}

void ImageFolder::add_text(const std::string& name, const std::string& text) {
  if (!staging_) return;
  io::File(staging_->claim(name), io::File::Mode::replace).append(text + "\n");
  report_.summary["files"].push_back(name);
}

void ImageFolder::publish(const Execution& execution) {
  if (staging_) publish_with_record(*staging_, output_, report_.summary, execution);
}

}  // namespace skerry::jobs
