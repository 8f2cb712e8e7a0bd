#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

namespace skerry {

template <class Task>
double seconds_of(const Task& task) {
  const auto start = std::chrono::steady_clock::now();
  task();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Task>
double best_time(int rounds, const Task& task) {
  double best = HUGE_VAL;
  for (; rounds > 0; --rounds) best = std::min(best, seconds_of(task));
  return best;
}

}  // namespace skerry
