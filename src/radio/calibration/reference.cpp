#include "radio/calibration/reference.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "radio/jones.hpp"
#include "skerry/error.hpp"

namespace skerry::radio {
namespace {

using Polarisation = Intervals::Polarisation;

Complex phase_of(Complex value) { return value == 0.0F ? 1 : value / abs(value); }

/// The allowed U that maximises Re trace(Uᴴ overlap).
Jones best_turn(const Jones& overlap, Polarisation polarisation) {
  if (polarisation == Polarisation::none) {
    const float size =
        std::sqrt(power(overlap[0]) + power(overlap[1]) + power(overlap[2]) + power(overlap[3]));
    Jones m = overlap;
    for (Complex& entry : m) entry /= size;
    const Complex turn = phase_of(m[0] * m[3] - m[1] * m[2]);
    Jones sum = {m[0] + turn * conj(m[3]), m[1] - turn * conj(m[2]), m[2] - turn * conj(m[1]),
                 m[3] + turn * conj(m[0])};
    const float length = std::sqrt(power(sum[0]) + power(sum[1]));
    for (Complex& entry : sum) entry /= length;
    return sum;
  }
  return {phase_of(overlap[0]), 0, 0,
          phase_of(overlap[polarisation == Polarisation::cross_hands ? 0 : 3])};
}

/// The gains through time for one frequency and direction: full matrices, or those of one feed.
class Series {
 public:
  Series(Gains& gains, Index column, Index direction, Index feed, Polarisation polarisation)
      : gains_(gains),
        column_(column),
        direction_(direction),
        feed_(feed),
        count_(gains.polarisations.size() == 4 ? 4 : 1),
        polarisation_(polarisation) {}

  void refer_to(Index reference) {
    const Index times = std::ssize(gains_.times);
    Index first = 0;
    while (first < times && is_flagged(at(first, reference)[0])) ++first;
    const auto follow = [&](Index start, Index end, Index step) {
      for (Index time = start, last = start; time != end; time += step) {
        const bool anchored = !is_flagged(at(time, reference)[0]);
        const Jones overlap = anchored ? adjoint(at(time, reference)) : overlap_of(time, last);
        if (overlap != Jones{} && (step > 0 || time != start))
          turn(time, best_turn(overlap, polarisation_));
        if (anchored && step > 0) share_error(time, reference);
        if (overlap != Jones{} || overlap_of(time, time) != Jones{}) last = time;
      }
    };
    follow(first == times ? 0 : first, times, 1);
    if (first < times) follow(first, -1, -1);
  }

 private:
  Index place(Index time, Index antenna) const {
    return gains_.place(time, column_, antenna, direction_) + feed_;
  }

  Jones at(Index time, Index antenna) const {
    Jones gain = {};
    std::copy_n(&gains_.values[place(time, antenna)], count_, gain.begin());
    return gain;
  }

  Jones overlap_of(Index time, Index other) const {
    Jones sum = {};
    for (Index antenna = 0; antenna < std::ssize(gains_.antennas); ++antenna) {
      const Jones term = product(adjoint(at(time, antenna)), at(other, antenna));
      for (int i = 0; i < 4 && !is_flagged(term[0]); ++i) sum[i] += term[i];
    }
    return sum;
  }

  void turn(Index time, const Jones& unitary) {
    for (Index antenna = 0; antenna < std::ssize(gains_.antennas); ++antenna)
      std::copy_n(product(at(time, antenna), unitary).begin(), count_,
                  &gains_.values[place(time, antenna)]);
  }

  /// A phase is now a difference from the reference's.
  void share_error(Index time, Index reference) {
    const float shared = gains_.phase_errors[place(time, reference)];
    for (Index antenna = 0; antenna < std::ssize(gains_.antennas); ++antenna) {
      for (Index i = place(time, antenna), end = i + count_; i < end; ++i) {
        float& error = gains_.phase_errors[i];
        if (count_ == 4) error = gains_.amplitude_errors[i] / abs(gains_.values[i]);
        error = std::sqrt(error * error + shared * shared);
      }
    }
    gains_.phase_errors[place(time, reference)] = 0;
    if (polarisation_ != Polarisation::cross_hands)
      gains_.phase_errors[place(time, reference) + count_ - 1] = 0;
  }

  Gains& gains_;
  Index column_, direction_, feed_, count_;
  Polarisation polarisation_;
};

}  // namespace

std::optional<Index> find_reference(const std::string& wanted,
                                    const std::vector<Antenna>& antennas) {
  if (wanted.empty()) return std::nullopt;
  const auto found = std::ranges::find(antennas, wanted, &Antenna::name);
  if (found != antennas.end()) return found - antennas.begin();
  for (Index i = 0; i < std::ssize(antennas); ++i) {
    if (std::to_string(i) == wanted) return i;
  }
  throw InputError(fmt::format(
      "--reference must be an antenna's name, such as {}, or a number from 0 to {}, not '{}'",
      antennas[0].name, antennas.size() - 1, wanted));
}

Index choose_reference(std::optional<Index> wanted, const std::vector<double>& scores,
                       const std::vector<Antenna>& antennas) {
  const Index best = std::ranges::max_element(scores) - scores.begin();
  if (scores[best] == 0) {
    throw InputError(
        "the data determine no gain: there are too few baselines, or the signal is too weak or "
        "unlike the model. Try a longer --interval");
  }
  if (scores[wanted.value_or(best)] > 0) return wanted.value_or(best);
  throw InputError(fmt::format("the reference antenna {} has no usable data; {} would do",
                               antennas[wanted.value_or(best)].name, antennas[best].name));
}

void apply_reference(Gains& gains, Index reference, const Intervals& intervals) {
  const Shape shape = gains.shape();
  for (Index column = 0; column < shape[1]; ++column) {
    for (Index direction = 0; direction < shape[3]; ++direction) {
      for (Index feed = 0; feed < (shape[4] == 2 ? 2 : 1); ++feed)
        Series(gains, column, direction, feed, intervals.polarisation(direction))
            .refer_to(reference);
    }
  }
}

}  // namespace skerry::radio
