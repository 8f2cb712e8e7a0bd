#pragma once

#include <stdint.h>

// What the firmware needs of QEMU's virt machine. A port to a board replaces board.cpp.
namespace skerry::firmware {

constexpr int most_harts = 8;

void print(const char* text);
void print(int64_t number);

template <class... Parts>
void print_line(const Parts&... parts) {
  const char* separator = "";
  ((print(separator), print(parts), separator = "\t"), ...);
  print("\n");
}

[[noreturn]] void stop(int status);
[[noreturn]] void fail(const char* reason);

uint64_t instructions_retired();

/// Sleeps until another hart calls wake(hart). A call that came first is not lost.
void sleep(int hart);
void wake(int hart);

}  // namespace skerry::firmware
