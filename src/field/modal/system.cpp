#include "field/modal/system.hpp"

#include <numbers>

#include "core/kernels/choice.hpp"
#include "field/strips.hpp"
#include "skerry/error.hpp"

namespace skerry::field {
namespace {

template <class T>
void rescale(const Grid<T>& image, double factor) {
  for (Index row = 0; row < image.extents().rows(); ++row) {
    for (T& value : std::span(image.row(row), image.extents().x)) value *= static_cast<T>(factor);
  }
}

/// A galaxy's shape has two components or none.
template <class T>
void share_holes(const Observations<T>& a, const Observations<T>& b) {
  for (Index row = 0; row < a.noise.extents().rows(); ++row) {
    T* first = a.noise.row(row);
    T* second = b.noise.row(row);
    const Index length = a.noise.extents().x;
    for (T* values : {a.data.row(row), b.data.row(row), first, second}) {
      for (Index x = 0; x < length; ++x) {
        const T value = values[x];
        const T least = first[x] < second[x] ? first[x] : second[x];
        values[x] = least == 0 ? 0 : value;
      }
    }
  }
}

template <class T>
void fill_responses(ModalSystem<T>& system, const Channels& channels, Team& team) {
  if (!channels.shear && !channels.power.has_beam()) return;
  for (auto& image : system.images) image.response = Buffer<T>(system.entries());
  const Extents& grid = system.plan.grid();
  const AxisValues beam = channels.power.beam(wavenumbers_of(grid, true), 1);
  T* first = system.images[0].response.data();
  T* second = channels.shear ? system.images[1].response.data() : nullptr;
  system.for_modes(team, [&](Index entry, Index kz, Index ky, Index kx) {
    const double blur = beam[0][std::abs(kz)] * beam[1][std::abs(ky)] * beam[2][std::abs(kx)];
    const double kept = blur < 1e-15 ? 0 : blur;
    if (!second) {
      first[entry] = static_cast<T>(kept);
    } else if (kx != 0 || ky != 0) {
      // In proportion to the wavenumbers. At a Nyquist frequency, their product has no sign.
      const auto x = static_cast<double>(kx * grid.y);
      const auto y = static_cast<double>(ky * grid.x);
      const double scale = kept / (x * x + y * y);
      first[entry] = static_cast<T>((x * x - y * y) * scale);
      second[entry] = static_cast<T>(2 * kx == grid.x || 2 * ky == grid.y ? 0 : 2 * x * y * scale);
    }
  });
  for (std::size_t i = system.per_map; i < system.images.size(); ++i) {
    std::copy_n(system.images[i % system.per_map].response.data(), system.entries(),
                system.images[i].response.data());
  }
}

}  // namespace

Channels::Channels(const std::vector<Channel>& channels, const Model& model,
                   const SignalPower& signal, bool is_shear, Team& team)
    : power(signal), shear(is_shear) {
  if (shear && power.window().dimensions() != 2) throw InputError("shear maps must have two axes");
  if (shear && channels.size() % 2 != 0) throw InputError("shear comes in pairs of images: g1, g2");
  if (shear && (model.mean || model.fit_mean)) {
    throw InputError(
        "shear does not depend on the mean of the convergence, so --mean does not apply");
  }
  for (const Channel& channel : channels) {
    if (!channel.data || channel.data.is_number()) throw InputError("each map must be an image");
    require_shape(channel.data, channels[0].data.shape(), "next map");
    Model own = model;
    if (channel.noise_var) own.noise_var = channel.noise_var;
    if (channel.mask) own.mask = channel.mask;
    surveys.emplace_back(channel.data, std::move(own), power, team);
  }
}

template <class T>
ModalSystem<T>::ModalSystem(Channels& channels, const Extents& grid, DType results, Team& team)
    : window(channels.power.window()), plan(grid), per_map(channels.per_map()) {
  for (Index map = 0; map < channels.maps(); ++map) {
    const std::span surveys(&channels.surveys[map * per_map], per_map);
    OutputUnits units = surveys[0].output_units(results);
    std::vector<Observations<T>> observed;
    for (Survey& survey : surveys) observed.push_back(survey.take<T>(team));
    if (channels.shear) share_holes(observed[0], observed[1]);
    double least = HUGE_VAL;
    for (Index i = 0; i < per_map; ++i) {
      least = std::min(least, least_noise(observed[i].noise) * surveys[i].low_noise());
    }
    Sums sums{};
    for (Index i = 0; i < per_map; ++i) {
      const Sums part = turn_into_weights(observed[i].noise, least / surveys[i].low_noise());
      sums = {sums[0] + part[0], sums[1] + part[1]};
      rescale(observed[i].data, std::sqrt(surveys[i].low_noise() / least));
      images.push_back(
          {as_strips(observed[i].noise, plan, team), as_strips(observed[i].data, plan, team), {}});
    }
    if (sums[0] == 0) throw InputError("no pixel has both components of the shear");
    units.unit = std::sqrt(least);
    const auto count = static_cast<double>(per_map * grid.size());
    maps.push_back({units, sums[0] / count, sums[1] / count});
  }
  fill_responses(*this, channels, team);
}

template <class T>
void ModalSystem<T>::move_to(Gpu* gpu) {
  for (Image& image : images) {
    image.weights.move_to(gpu);
    image.data.move_to(gpu);
    image.response.move_to(gpu);
  }
}

template <class T>
double ModalSystem<T>::gain(Index entry) const {
  if (!images[0].response) return 1;
  const double first = images[0].response[entry];
  const double second = per_map == 2 ? images[1].response[entry] : 0;
  return first * first + second * second;
}

template <class T>
ModalWork<T>::ModalWork(const ModalSystem<T>& system, bool whole_grid, Team& team)
    : system_(system),
      kernels_(kernels_on<ModalKernels, T>(team.gpu())),
      team_(team),
      root_size_(std::sqrt(system.plan.grid().size())),
      row_groups_({&system.plan.group(0), static_cast<std::size_t>(system.plan.groups())},
                  team.gpu()) {
  works_.reserve(system.images.size());
  while (works_.size() < system.images.size()) {
    works_.emplace_back(system.plan, whole_grid ? system.plan.grid() : system.window, team)
        .expose();
  }
  length_ = works_[0].line_length();
  while (std::ssize(spare_) < team.size())
    spare_.emplace_back(std::ssize(system.maps) * length_, team.gpu());
}

template <class T>
const Pack<T>* ModalWork<T>::white_noise(const StreamKey& key, Index map, Index group,
                                         int worker) const {
  works_[0].white_noise(key, group, std::ssize(system_.maps), map, spare(map, worker));
  return spare(map, worker);
}

template <class T>
Modes<T> ModalWork<T>::blank_modes() const {
  Modes<T> modes;
  while (modes.size() < system_.maps.size()) modes.emplace_back(groups() * length_, team_.gpu());
  return modes;
}

template <class T>
void ModalWork<T>::scatter(const Pack<T>* modes, Index map, Index group, int worker) {
  for (Index i = map * system_.per_map; i < (map + 1) * system_.per_map; ++i) {
    kernels_.multiply(modes, entries(system_.images[i].response, group), 1 / root_size_, false,
                      length_, works_[i].line(worker));
    works_[i].inverse_line(group, worker);
  }
}

template <class T>
void ModalWork<T>::gather(Pack<T>* modes, Index map, Index group, int worker) {
  const Index first = map * system_.per_map;
  for (Index i = first; i < first + system_.per_map; ++i) {
    works_[i].forward_line(group, worker);
    kernels_.multiply(works_[i].line(worker), entries(system_.images[i].response, group),
                      0.5 / root_size_, i > first, length_, modes);
  }
}

template <class T>
void ModalWork<T>::synthesise(const std::function<const Pack<T>*(Index, int)>& line_of,
                              const Grid<T>& image) {
  FourierWork<T>& work = works_[0];
  team_.for_each(groups(), [&](Index group, int worker) {
    kernels_.multiply(line_of(group, worker), nullptr, 1 / root_size_, false, length_,
                      work.line(worker));
    work.inverse_line(group, worker);
  });
  work.store(image);
}

template struct ModalSystem<float>;
template struct ModalSystem<double>;
template class ModalWork<float>;
template class ModalWork<double>;

}  // namespace skerry::field
