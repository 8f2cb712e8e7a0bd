#include "radio/gain_applier.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "radio/kernels/rows.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

template <class Items>
std::string some_names(const Items& items) {
  std::string text;
  for (std::size_t i = 0; i < std::min<std::size_t>(items.size(), 4); ++i)
    text += (i == 0 ? "" : ", ") + items[i].name;
  return items.size() > 4 ? text + " and more" : text;
}

/// Amplitudes are linear, and phases take the shorter way round.
Complex between(Complex from, Complex to, float share) {
  const float size = std::lerp(std::sqrt(power(from)), std::sqrt(power(to)), share);
  return std::polar(size, arg(from) + share * arg(times(to, conj(from))));
}

}  // namespace

GainApplier::GainApplier(const Gains& gains, const Observation& observation, const Model& model,
                         Interpolation interpolation)
    : gains_(&gains),
      observation_(&observation),
      interpolation_(interpolation),
      is_full_(gains.polarisations.size() == 4) {
  gains.check();
  match_antennas();
  for (const Window& window : observation.windows) {
    check_feeds(window);
    bands_.push_back(band_of(window));
  }
  const std::vector<Patch>& known = gains.directions;
  if (known.size() > 1 && !model.empty() && known.size() != model.size()) {
    throw InputError(fmt::format("the gains have {} directions ({}), but the sky model has {}",
                                 known.size(), some_names(known), model.size()));
  }
  for (const auto& predictor : model) {
    const auto found = std::ranges::find(known, predictor->patch().name, &Patch::name);
    if (known.size() > 1 && found == known.end()) {
      throw InputError(fmt::format("the gains have no direction named '{}'; they have {}",
                                   predictor->patch().name, some_names(known)));
    }
    directions_.push_back(known.size() > 1 ? found - known.begin() : 0);
  }
  cache_.resize(2 * antennas_.size() * known.size());
}

void GainApplier::match_antennas() {
  const std::vector<Antenna>&ours = observation_->antennas, &theirs = gains_->antennas;
  // Where the lists are the same, names need not be distinct.
  const bool same = std::ranges::equal(ours, theirs, {}, &Antenna::name, &Antenna::name);
  for (const Antenna& antenna : ours) {
    const auto count = std::ranges::count(theirs, antenna.name, &Antenna::name);
    const Index found = std::ranges::find(theirs, antenna.name, &Antenna::name) - theirs.begin();
    antennas_.push_back(same ? std::ssize(antennas_) : count == 1 ? found : -1);
  }
  if (std::ranges::max(antennas_) < 0) {
    throw InputError(fmt::format("the gains are for other antennas ({}) than the data's ({})",
                                 some_names(theirs), some_names(ours)));
  }
}

void GainApplier::check_feeds(const Window& window) const {
  const Correlation first = gains_->polarisations[0];
  for (const Correlation correlation : window.correlations) {
    if (first != Correlation::i && (family_of(correlation) != first)) {
      throw InputError(fmt::format("the gains are for other feeds ({}) than the data's ({})",
                                   name_of(first), name_of(correlation)));
    }
  }
  if (is_full_ && window.correlations.size() != 4)
    throw InputError("full 2x2 gains need data with all four correlations");
}

GainApplier::Band GainApplier::band_of(const Window& window) const {
  const auto [lowest, highest] = std::ranges::minmax(window.frequencies);
  const auto spans_of = [&](bool same_window) {
    std::pair<Band, std::vector<Gains::Span>> found;
    for (Index i = 0; i < std::ssize(gains_->frequencies); ++i) {
      if (same_window && (gains_->windows.empty() || gains_->windows[i] != window.id)) continue;
      found.first.columns.push_back(i);
      found.first.frequencies.push_back(gains_->frequencies[i]);
      if (!gains_->frequency_spans.empty()) found.second.push_back(gains_->frequency_spans[i]);
    }
    return found;
  };
  auto [band, spans] = spans_of(true);
  if (spans.empty() || spans.back()[1] < lowest || spans.front()[0] > highest)
    std::tie(band, spans) = spans_of(false);
  const double from = spans.empty() ? band.frequencies.front() : spans.front()[0];
  const double to = spans.empty() ? band.frequencies.back() : spans.back()[1];
  if (lowest > 1.1 * to || highest < from / 1.1) {
    throw InputError(fmt::format(
        "the gains are for other frequencies ({:.6g} to {:.6g} MHz) than window {} ({:.6g} to "
        "{:.6g} MHz)",
        from / 1e6, to / 1e6, window.id, lowest / 1e6, highest / 1e6));
  }
  for (const double frequency : window.frequencies)
    band.channels.push_back(place_among(frequency, band.frequencies, spans));
  return band;
}

GainApplier::Place GainApplier::place_among(double value, std::span<const double> axis,
                                            std::span<const Gains::Span> spans) const {
  Place place = {value, std::ranges::lower_bound(axis, value) - axis.begin(), -1};
  if (interpolation_ != Interpolation::automatic) return place;
  for (const Index i : {place.next - 1, place.next}) {
    if (i >= 0 && i < std::ssize(spans) && spans[i][0] <= value && value <= spans[i][1])
      place.own = i;
  }
  return place;
}

template <class Get>
Complex GainApplier::interpolate(const Place& place, std::span<const double> axis,
                                 const Get& get) const {
  if (place.own >= 0) return get(place.own);
  Index before = place.next - 1, after = place.next;
  while (before >= 0 && is_flagged(get(before))) --before;
  while (after < std::ssize(axis) && is_flagged(get(after))) ++after;
  if (after == std::ssize(axis)) return before < 0 ? NAN : get(before);
  if (before < 0) return get(after);
  const double share = (place.value - axis[before]) / (axis[after] - axis[before]);
  if (interpolation_ == Interpolation::nearest || share == 1)
    return get(share > 0.5 ? after : before);
  return between(get(before), get(after), static_cast<float>(share));
}

const GainApplier::Factors& GainApplier::factors(const Chunk& chunk, Index row, int end,
                                                 Index direction, bool inverted) {
  const Index ours = chunk.antennas[row][end], antenna = antennas_[ours];
  Factors& cached = cache_[2 * (ours * std::ssize(gains_->directions) + direction) + inverted];
  if (cached.window == chunk.window && cached.time == chunk.times[row]) return cached;
  cached.window = chunk.window;
  cached.time = chunk.times[row];

  const Band& band = bands_[chunk.window];
  const Place moment = place_among(cached.time, gains_->times, gains_->time_spans);
  const Index count = std::ssize(gains_->polarisations);
  by_channel_.assign(band.channels.size(), {NAN, 0, 0, NAN});
  for (Index hand = 0; hand < count && antenna >= 0; ++hand) {
    by_column_.clear();
    for (const Index column : band.columns) {
      by_column_.push_back(interpolate(moment, gains_->times, [&](Index time) {
        return gains_->values[gains_->place(time, column, antenna, direction) + hand];
      }));
    }
    if (std::ranges::all_of(by_column_, is_flagged)) continue;
    for (std::size_t channel = 0; channel < band.channels.size(); ++channel) {
      Jones& gain = by_channel_[channel];
      gain[slot_of(gains_->polarisations[hand])] = interpolate(
          band.channels[channel], band.frequencies, [&](Index i) { return by_column_[i]; });
      if (count == 1) gain[3] = gain[0];
    }
  }

  cached.left.clear();
  cached.right.clear();
  for (Jones gain : by_channel_) {
    if (inverted)
      gain = is_full_ ? inverse(gain) : Jones{reciprocal(gain[0]), 0, 0, reciprocal(gain[3])};
    const Jones other = adjoint(gain);
    int place = 0;
    for (const Correlation correlation : observation_->windows[chunk.window].correlations) {
      const int slot = slot_of(correlation);
      cached.left.push_back(gain[is_full_ ? place : 3 * (slot / 2)]);
      cached.right.push_back(other[is_full_ ? place : 3 * (slot % 2)]);
      ++place;
    }
  }
  return cached;
}

void GainApplier::multiply(const Chunk& chunk, Index direction, Complex* values, float* weights) {
  const RowKernels& kernels = RowKernels::get();
  const Window& window = observation_->windows[chunk.window];
  const Index size = window.row_size();
  std::array<int, 4> places = {};
  for (int i = 0; i < 4 && is_full_; ++i) places[slot_of(window.correlations[i])] = i;
  for (Index row = 0; row < chunk.rows(); ++row, values += size) {
    for (const Index antenna : chunk.antennas[row]) {
      if (antennas_[antenna] >= 0 ||
          std::ranges::max(std::span(chunk.weights).subspan(row * size, size)) == 0)
        continue;
      throw InputError(
          fmt::format("the gains have no antenna '{}', which has data; they are for {}",
                      observation_->antennas[antenna].name, some_names(gains_->antennas)));
    }
    const Complex* left = factors(chunk, row, 0, direction, weights).left.data();
    const Complex* right = factors(chunk, row, 1, direction, weights).right.data();
    float* row_weights = weights ? weights + row * size : nullptr;
    if (is_full_) {
      kernels.mix(reinterpret_cast<const Jones*>(left), reinterpret_cast<const Jones*>(right),
                  window.channels(), places, values, row_weights);
    } else {
      kernels.scale(left, right, size, values, row_weights);
    }
  }
}

void GainApplier::corrupt(Piece& piece) {
  for (std::size_t i = 0; i < piece.models.size(); ++i)
    multiply(piece.chunk, directions_[i], piece.models[i].data(), nullptr);
}

void GainApplier::correct(Chunk& chunk, Index direction) {
  multiply(chunk, direction, chunk.values.data(), chunk.weights.data());
  chunk.drop_invalid();
}

}  // namespace skerry::radio
