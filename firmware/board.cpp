#include "board.hpp"

namespace skerry::firmware {
namespace {

template <class T>
volatile T* device(uintptr_t address) {
  return reinterpret_cast<volatile T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

constexpr uintptr_t power_switch = 0x100000;
constexpr uintptr_t software_interrupts = 0x2000000;
constexpr uintptr_t uart = 0x10000000;

}  // namespace

void print(const char* text) {
  constexpr int line_status = 5;
  constexpr int ready_to_send = 0x20;
  for (; *text; ++text) {
    while (!(device<uint8_t>(uart)[line_status] & ready_to_send)) {
    }
    *device<uint8_t>(uart) = *text;
  }
}

void print(int64_t number) {
  char text[22];
  char* first = text + sizeof text;
  *--first = '\0';
  uint64_t rest = number < 0 ? -number : number;
  do {
    *--first = static_cast<char>('0' + rest % 10);
    rest /= 10;
  } while (rest != 0);
  if (number < 0) *--first = '-';
  print(first);
}

void stop(int status) {
  while (true) *device<uint32_t>(power_switch) = status == 0 ? 0x5555 : (status << 16) | 0x3333;
}

void fail(const char* reason) {
  print_line("error", reason);
  stop(2);
}

uint64_t instructions_retired() {
  uint32_t high = 0;
  uint32_t low = 0;
  uint32_t again = 0;
  do {  // NOLINT(bugprone-infinite-loop): the assembly sets both
    asm volatile("csrr %0, minstreth; csrr %1, minstret; csrr %2, minstreth"
                 : "=r"(high), "=r"(low), "=r"(again)
                 :
                 : "memory");
  } while (high != again);
  return uint64_t{high} << 32 | low;
}

void sleep(int hart) {
  // The interrupt is enabled but never taken; it only ends the wait.
  asm volatile("csrsi mie, 8; wfi" ::: "memory");
  device<uint32_t>(software_interrupts)[hart] = 0;
  asm volatile("fence" ::: "memory");
}

void wake(int hart) {
  asm volatile("fence" ::: "memory");
  device<uint32_t>(software_interrupts)[hart] = 1;
}

extern "C" [[noreturn]] void on_trap() { fail("a hart took a trap"); }

// The compiler may call these two, even in freestanding code.
extern "C" void* memset(void* to, int value, unsigned size) {
  for (unsigned i = 0; i < size; ++i) static_cast<volatile char*>(to)[i] = static_cast<char>(value);
  return to;
}

extern "C" void* memcpy(void* to, const void* from, unsigned size) {
  for (unsigned i = 0; i < size; ++i) {
    static_cast<volatile char*>(to)[i] = static_cast<const char*>(from)[i];
  }
  return to;
}

}  // namespace skerry::firmware
