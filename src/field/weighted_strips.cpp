#include "field/weighted_strips.hpp"

namespace skerry::field {

template <class T>
WeightedStrips<T>::WeightedStrips(Survey& survey, const Extents& window, const FourierPlan<T>& plan,
                                  Team& team)
    : weights(ceil_div(plan.layout().x, strip_width) * plan.strip_pitch()), data(weights.size()) {
  const std::vector<RowSpan> spans = plan.row_spans(window, window, window.x);
  const T least = survey.least_variance<T>();
  constexpr Index chunk = Survey::chunk;
  // A tile of rows fills whole pages of each strip.
  constexpr Index height = 32;
  total_weight = team.sum(ceil_div(std::ssize(spans), height), [&](Index tile, int) {
    std::array<double, strip_width> totals{};
    T values[chunk];
    T noise[chunk];
    const Index end = std::min(std::ssize(spans), (tile + 1) * height);
    for (Index first = 0; first < spans[0].count; first += chunk) {
      for (Index row = tile * height; row < end; ++row) {
        const Index count = std::min(chunk, spans[row].count - first);
        if (count <= 0) continue;
        survey.convert(spans[row].offset + first, count, values, noise);
        std::fill(values + count, values + round_up(count, strip_width), T{0});
        std::fill(noise + count, noise + round_up(count, strip_width), T{0});
        for (Index x = 0; x < count; x += strip_width) {
          const Index pack = (first + x) / strip_width * plan.strip_pitch() + row;
          std::copy_n(values + x, strip_width, reinterpret_cast<T*>(&data[pack]));
          T* shares = reinterpret_cast<T*>(&weights[pack]);
          for (Index i = 0; i < strip_width; ++i) {
            shares[i] =
                least / (noise[x + i] > 0 ? noise[x + i] : std::numeric_limits<T>::infinity());
          }
          for (Index i = 0; i < strip_width; ++i) totals[i] += shares[i];
        }
      }
    }
    Sums sums{};
    for (const double total : totals) sums[0] += total;
    return sums;
  })[0];
  survey.release();
}

template struct WeightedStrips<float>;
template struct WeightedStrips<double>;

}  // namespace skerry::field
