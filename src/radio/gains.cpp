#include "skerry/gains.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/gpu.hpp"
#include "radio/gain_applier.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

class CorrectedSource final : public VisibilitySource {
 public:
  CorrectedSource(VisibilitySource& source, const Gains& gains)
      : source_(source), applier_(gains, source.observation()) {}

  const Observation& observation() const override { return source_.observation(); }
  void rewind() override { source_.rewind(); }
  void rewind_to(std::span<const RowRange> rows) override { source_.rewind_to(rows); }
  bool read(Chunk& chunk) override {
    if (!source_.read(chunk)) return false;
    applier_.correct(chunk, 0);
    return true;
  }

 private:
  VisibilitySource& source_;
  GainApplier applier_;
};

}  // namespace

void Gains::check() const {
  const auto count = static_cast<std::size_t>(element_count(shape()));
  const auto fits = [](const auto& optional, std::size_t size) {
    return optional.empty() || optional.size() == size;
  };
  if (count == 0 || values.size() != count || !fits(amplitude_errors, count) ||
      !fits(phase_errors, count) || !fits(time_spans, times.size()) ||
      !fits(frequency_spans, frequencies.size()) || !fits(windows, frequencies.size())) {
    throw InputError(fmt::format("the gains do not fit their axes, which have the shape {}",
                                 to_string(shape())));
  }
  for (const std::vector<double>* axis : {&times, &frequencies}) {
    if (!std::ranges::is_sorted(*axis) ||
        !std::ranges::all_of(*axis, [](double value) { return std::isfinite(value); }))
      throw InputError("the times and frequencies of gains must ascend");
  }
  const Index hands = std::ssize(polarisations);
  const Correlation first = polarisations[0];
  bool valid = slot_of(first) == 0 && (first == Correlation::i ? hands == 1 : hands % 2 == 0);
  for (Index i = 0; i < hands; ++i) {
    valid = valid && family_of(polarisations[i]) == first &&
            slot_of(polarisations[i]) == (hands == 2 ? 3 * i : i);
  }
  if (!valid) {
    throw InputError(
        "the polarisations of gains must be XX YY, XX XY YX YY, the same with R and L, or I");
  }
}

void GainScales::check() const {
  for (const std::optional<double>& scale : {amplitude, phase, time, frequency}) {
    if (scale && !(*scale > 0 && std::isfinite(*scale)))
      throw InputError(fmt::format("a scale of the gains must be positive, not {}", *scale));
  }
}

std::vector<Correlation> polarisations_for(const Observation& observation, GainKind kind) {
  const Correlation first = family_of(observation.windows[0].correlations[0]);
  for (const Window& window : observation.windows) {
    for (const Correlation correlation : window.correlations) {
      if (family_of(correlation) != first)
        throw InputError("the data mix kinds of feed; select windows that have one kind");
      if (correlation > Correlation::i)
        throw InputError("gains act on correlations, but the data are Stokes Q, U or V");
    }
    if (kind == GainKind::full && window.correlations.size() != 4)
      throw InputError("full 2x2 gains need data with all four correlations");
  }
  const auto at = [&](int slot) {
    return static_cast<Correlation>(static_cast<int>(first) + slot);
  };
  if (first == Correlation::i) return {first};
  if (kind == GainKind::full) return {first, at(1), at(2), at(3)};
  return {first, at(3)};
}

void apply(VisibilitySource& source, const Gains& gains, VisibilitySink& sink,
           const ApplyOptions& options, const Execution& execution) {
  require_cpu(execution, "applying gains");
  Team team(execution.threads);
  std::vector<GainApplier> appliers(
      team.size(),
      GainApplier(gains, source.observation(), options.subtract, options.interpolation));
  if (options.direction && (*options.direction < 0 || *options.direction >= gains.shape()[3]))
    throw InputError(fmt::format("the gains have no direction {}", *options.direction));
  if (std::ranges::all_of(gains.values, is_flagged)) throw InputError("every gain is flagged");
  const auto work = [&](Piece& piece, int worker) {
    Chunk& chunk = piece.chunk;
    appliers[worker].corrupt(piece);
    for (const Values& model : piece.models)
      std::ranges::transform(chunk.values, model, chunk.values.begin(), std::minus());
    if (options.direction) return appliers[worker].correct(chunk, *options.direction);
    chunk.drop_invalid();
  };
  ChunkStream(source, options.subtract, team, execution, "applying").run(work, [&](Piece& piece) {
    sink.write(piece.chunk);
    return true;
  });
}

std::unique_ptr<VisibilitySource> corrected_source(VisibilitySource& source, const Gains& gains) {
  return std::make_unique<CorrectedSource>(source, gains);
}

}  // namespace skerry::radio
