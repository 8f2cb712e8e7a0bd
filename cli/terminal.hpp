#pragma once

#include <chrono>
#include <string>

#include "skerry/execution.hpp"

namespace skerry::cli {

/// Standard error: messages, and a progress bar if it is a terminal. While one exists, Ctrl-C and
/// SIGTERM stop the job at its next report of progress; a second signal kills it.
class Terminal {
 public:
  explicit Terminal(bool quiet);
  ~Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;

  Execution execution(int threads);
  void say(const std::string& message);
  /// The signal that asked the job to stop, or 0.
  static int stop_signal();

 private:
  using Clock = std::chrono::steady_clock;

  void show_progress(std::string_view stage, double fraction);
  void clear_bar();

  bool quiet_;
  bool draws_bar_;
  bool bar_shown_ = false;
  Clock::time_point last_drawn_ = {};
  std::string stage_;
  Clock::time_point stage_start_;
  double start_fraction_ = 0;
};

}  // namespace skerry::cli
