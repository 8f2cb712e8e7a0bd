#include "terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "skerry/error.hpp"

namespace skerry::cli {
namespace {

std::atomic<int> received_signal = 0;

void write_error(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

Terminal::Terminal(bool quiet) : quiet_(quiet), draws_bar_(!quiet && isatty(STDERR_FILENO)) {
  struct sigaction action {};
  action.sa_handler = [](int signal) { received_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

Terminal::~Terminal() { clear_bar(); }

int Terminal::stop_signal() { return received_signal; }

Execution Terminal::execution(int threads) {
  return {.threads = threads,
          .on_progress = [this](std::string_view stage,
                                double fraction) { show_progress(stage, fraction); },
          .on_note = [this](const std::string& message) { say(message); }};
}

void Terminal::say(const std::string& message) {
  clear_bar();
  if (!quiet_) write_error(fmt::format("skerry: {}\n", message));
}

void Terminal::show_progress(std::string_view stage, double fraction) {
  if (received_signal != 0) throw Interrupted();
  const auto now = Clock::now();
  if (!draws_bar_ || now - last_drawn_ < std::chrono::milliseconds(100)) return;
  if (stage != stage_) {
    stage_ = stage;
    stage_start_ = now;
    start_fraction_ = fraction;
  }
  constexpr int width = 30;
  const int filled = fraction > 0 ? static_cast<int>(std::min(fraction, 1.0) * width) : 0;
  const double seconds = std::chrono::duration<double>(now - stage_start_).count();
  const std::string left =
      seconds > 1 && fraction > start_fraction_
          ? fmt::format(", {:.0f} s left", seconds * (1 - fraction) / (fraction - start_fraction_))
          : "";
  write_error(fmt::format("\r{} [{:<{}}] {:3.0f}%{}\033[K", stage, std::string(filled, '#'), width,
                          100 * fraction, left));
  last_drawn_ = now;
  bar_shown_ = true;
}

void Terminal::clear_bar() {
  if (bar_shown_) write_error("\r\033[K");
  bar_shown_ = false;
}

}  // namespace skerry::cli
