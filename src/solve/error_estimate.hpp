#pragma once

#include <algorithm>
#include <deque>

namespace skerry {

/// Estimates an iterate's error as its residual times a gain. The distance moved since an earlier
/// iterate shows what that one's error was, and so raises a gain that is too hopeful.
class ErrorEstimate {
 public:
  explicit ErrorEstimate(std::size_t remembered) : remembered_(remembered) {}

  void restart() { history_.clear(); }
  bool has_moved() const { return history_.size() > 1; }
  void add_move(double distance) {
    for (Iterate& earlier : history_) earlier.moved += distance;
  }

  /// Call it once for each iterate.
  double operator()(double residual, double gain) {
    constexpr double safety = 2;
    for (const Iterate& earlier : history_) gain = std::max(gain, earlier.moved / earlier.residual);
    history_.push_back({residual, 0});
    if (history_.size() > remembered_) history_.pop_front();
    return safety * gain * residual;
  }

 private:
  struct Iterate {
    double residual;
    double moved;
  };

  std::size_t remembered_;
  std::deque<Iterate> history_;
};

}  // namespace skerry
