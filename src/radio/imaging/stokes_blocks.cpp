#include "radio/imaging/stokes_blocks.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "core/ranks.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

std::string_view name_of(Correlation correlation) {
  return correlation_names[static_cast<int>(correlation)];
}

std::string names_of(const Window& window) {
  std::vector<std::string_view> names;
  names.reserve(window.correlations.size());
  for (const Correlation correlation : window.correlations) names.push_back(name_of(correlation));
  return fmt::to_string(fmt::join(names, " "));
}

}  // namespace

template <class T>
auto StokesBlocks<T>::recipe_for(const Window& window, Correlation stokes)
    -> std::optional<Recipe> {
  using enum Correlation;
  struct Rule {
    Correlation stokes, first, second;
    std::complex<T> first_factor, second_factor;
  };
  constexpr std::complex<T> half = 0.5;
  constexpr std::complex<T> half_i = {0, 0.5};
  const Rule rules[] = {{stokes, stokes, stokes, half, half},
                        {i, xx, yy, half, half},
                        {q, xx, yy, half, -half},
                        {u, xy, yx, half, half},
                        {v, xy, yx, -half_i, half_i},
                        {i, rr, ll, half, half},
                        {v, rr, ll, half, -half},
                        {q, rl, lr, half, half},
                        {u, rl, lr, -half_i, half_i},
                        {i, xx, xx, half, half},
                        {i, yy, yy, half, half},
                        {i, rr, rr, half, half},
                        {i, ll, ll, half, half}};
  const auto& present = window.correlations;
  for (const Rule& rule : rules) {
    const Index first = std::ranges::find(present, rule.first) - present.begin();
    const Index second = std::ranges::find(present, rule.second) - present.begin();
    if (rule.stokes == stokes && std::max(first, second) < std::ssize(present)) {
      return Recipe{first, second, rule.first_factor, rule.second_factor};
    }
  }
  return std::nullopt;
}

template <class T>
StokesBlocks<T>::StokesBlocks(VisibilitySource& source, Correlation stokes, Index bands,
                              Index capacity, const Execution& execution)
    : source_(source), stokes_(stokes), execution_(execution) {
  const std::vector<Window>& windows = source.observation().windows;
  const Ranks& ranks = Ranks::of(execution);
  std::vector<std::string> remarks;
  for (const Window& window : windows) {
    own_rows_.push_back({ranks.first_of(window.rows(), ranks.rank()),
                         ranks.first_of(window.rows(), ranks.rank() + 1)});
    const auto recipe = recipe_for(window, stokes);
    windows_.push_back({recipe, {}});
    if (!recipe) {
      remarks.push_back(
          fmt::format("window {} has only {}, and is left out", window.id, names_of(window)));
    } else if (recipe->first == recipe->second && window.correlations[recipe->first] != stokes) {
      remarks.push_back(
          fmt::format("window {} has one parallel hand, which is taken as Stokes I", window.id));
    }
  }
  if (std::ranges::none_of(windows_,
                           [](const WindowPlan& plan) { return plan.recipe.has_value(); })) {
    throw InputError(fmt::format("the data have only the correlations {}, which cannot give {}{}",
                                 windows.empty() ? "none" : names_of(windows[0]),
                                 stokes >= Correlation::i ? "Stokes " : "", name_of(stokes)));
  }
  for (const std::string& remark : remarks) execution.note(remark);
  divide_channels(bands);

  std::vector<Index> sizes(bands);
  Index total = 0;
  for (std::size_t window = 0; window < windows.size(); ++window) {
    for (Index band = 0; band < bands; ++band) {
      const Index size = (own_rows_[window].end - own_rows_[window].begin) *
                         std::ssize(windows_[window].parts[band].channels);
      sizes[band] += size;
      total += size;
    }
  }
  whole_ = total <= capacity;
  blocks_.resize(bands);
  for (Index band = 0; band < bands; ++band) {
    const Index size = whole_ ? sizes[band] : std::min(sizes[band], capacity / bands);
    blocks_[band].values = Buffer<std::complex<T>>(size);
    blocks_[band].weights = Buffer<T>(size);
  }
}

template <class T>
void StokesBlocks<T>::divide_channels(Index bands) {
  const std::vector<Window>& windows = source_.observation().windows;
  std::map<double, Index> band_of;
  for (std::size_t window = 0; window < windows.size(); ++window) {
    if (!windows_[window].recipe) continue;
    for (const double frequency : windows[window].frequencies) band_of[frequency] = 0;
  }
  if (bands < 1 || bands > std::ssize(band_of)) {
    throw InputError(fmt::format("--channels-out must be from 1 to the data's {} channels, not {}",
                                 band_of.size(), bands));
  }
  Index rank = 0;
  for (auto& entry : band_of) entry.second = rank++ * bands / std::ssize(band_of);
  edges_.assign(bands, {HUGE_VAL, 0});
  for (std::size_t index = 0; index < windows.size(); ++index) {
    const Window& window = windows[index];
    windows_[index].parts.resize(bands);
    for (Index channel = 0; windows_[index].recipe && channel < window.channels(); ++channel) {
      const double frequency = window.frequencies[channel];
      const double reach =
          channel < std::ssize(window.widths) ? std::abs(window.widths[channel]) / 2 : 0;
      const Index band = band_of[frequency];
      windows_[index].parts[band].channels.push_back(channel);
      windows_[index].parts[band].frequencies.push_back(frequency);
      edges_[band] = {std::min(edges_[band][0], frequency - reach),
                      std::max(edges_[band][1], frequency + reach)};
    }
  }
}

template <class T>
void StokesBlocks<T>::rewind() {
  source_.rewind_to(own_rows_);
  pending_ = false;
  rows_read_ = 0;
}

template <class T>
bool StokesBlocks<T>::read() {
  rows_.clear();
  for (Block<T>& block : blocks_) {
    block.segments.clear();
    block.starts.resize(1);
  }
  Index total = 0;
  for (const RowRange& rows : own_rows_) total += rows.end - rows.begin;
  while (pending_ || source_.read(chunk_)) {
    pending_ = !has_room();
    if (pending_) break;
    if (windows_[chunk_.window].recipe) append();
    rows_read_ += own_part().end - own_part().begin;
    execution_.progress("reading", static_cast<double>(rows_read_) / std::max<Index>(total, 1));
  }
  return !rows_.empty();
}

template <class T>
Range StokesBlocks<T>::own_part() const {
  const auto within = [&](Index row) {
    return std::clamp<Index>(row - chunk_.first, 0, chunk_.rows());
  };
  return {within(own_rows_[chunk_.window].begin), within(own_rows_[chunk_.window].end)};
}

// An empty block grows to take any chunk.
template <class T>
bool StokesBlocks<T>::has_room() {
  const Index rows = own_part().end - own_part().begin;
  for (std::size_t band = 0; band < blocks_.size(); ++band) {
    Block<T>& block = blocks_[band];
    const Index more = rows * std::ssize(windows_[chunk_.window].parts[band].channels);
    if (block.size() + more <= block.values.size()) continue;
    if (block.size() > 0) return false;
    block.values = Buffer<std::complex<T>>(more);
    block.weights = Buffer<T>(more);
  }
  return true;
}

template <class T>
void StokesBlocks<T>::append() {
  const Window& window = source_.observation().windows[chunk_.window];
  const WindowPlan& plan = windows_[chunk_.window];
  const Index row_size = window.row_size();
  std::vector<Index> kept;
  std::vector<Uvw>& uvw = rows_.emplace_back();
  const Range own = own_part();
  uvw.reserve(own.end - own.begin);
  for (Index row = own.begin; row < own.end; ++row) {
    if (chunk_.antennas[row][0] == chunk_.antennas[row][1]) continue;
    seen_baseline_ = true;
    const float* weights = &chunk_.weights[row * row_size];
    if (std::all_of(weights, weights + row_size, [](float weight) { return weight == 0; }))
      continue;
    seen_weight_ = true;
    kept.push_back(row);
    uvw.push_back(chunk_.uvw[row]);
  }

  const auto [first, second, a, b] = *plan.recipe;  // NOLINT(bugprone-unchecked-optional-access)
  const Index correlations = std::ssize(window.correlations);
  const T gain = first == second ? 2 : 4;
  for (std::size_t band = 0; band < blocks_.size(); ++band) {
    const Part& part = plan.parts[band];
    if (part.channels.empty() || kept.empty()) continue;
    Block<T>& block = blocks_[band];
    Index next = block.size();
    for (const Index row : kept) {
      for (const Index channel : part.channels) {
        const Index at = row * row_size + channel * correlations;
        const T weight =
            gain / (T{1} / chunk_.weights[at + first] + T{1} / chunk_.weights[at + second]);
        const std::complex<T> x = chunk_.values[at + first];
        const std::complex<T> y = chunk_.values[at + second];
        // The factors are both real or both imaginary.
        const std::complex<T> sum = (a.real() + a.imag()) * x + (b.real() + b.imag()) * y;
        block.values[next] = !(weight > 0)   ? T{0}
                             : a.imag() == 0 ? sum
                                             : std::complex<T>(-sum.imag(), sum.real());
        block.weights[next++] = weight > 0 ? std::min(weight, std::numeric_limits<T>::max()) : 0;
      }
    }
    block.segments.push_back({uvw, part.frequencies});
    block.starts.push_back(next);
  }
}

template <class T>
void StokesBlocks<T>::share_findings() {
  seen_baseline_ = Ranks::of(execution_).any(seen_baseline_);
  seen_weight_ = Ranks::of(execution_).any(seen_weight_);
}

template <class T>
std::string StokesBlocks<T>::why_empty() const {
  if (!seen_baseline_) return "there is nothing to image: the data hold only autocorrelations";
  if (!seen_weight_)
    return "there is nothing to image: every visibility is flagged, or has no weight or value in "
           "this column";
  return fmt::format(
      "there is nothing to image: a correlation that {} needs is always flagged. --stokes can name "
      "one parallel hand, such as RR or XX",
      name_of(stokes_));
}

template class StokesBlocks<float>;
template class StokesBlocks<double>;

}  // namespace skerry::radio
