#include "cluster.hpp"

namespace skerry::firmware::cluster {
namespace {

int harts = 0;
bool counting = false;

const void* phase_context = nullptr;
void (*phase_call)(const void*, int) = nullptr;
uint32_t phase = 0;
uint32_t busy = 0;

struct Counts {
  uint64_t mark;
  uint64_t serial;
  uint64_t longest_shares;
  uint64_t by_hart[most_harts];
} counts;

void run_counted(const void* context, void (*call)(const void*, int)) {
  counts.serial += instructions_retired() - counts.mark;
  uint64_t longest = 0;
  for (int hart = 0; hart < harts; ++hart) {
    const uint64_t before = instructions_retired();
    call(context, hart);
    const uint64_t share = instructions_retired() - before;
    counts.by_hart[hart] += share;
    if (share > longest) longest = share;
  }
  counts.longest_shares += longest;
  counts.mark = instructions_retired();
}

}  // namespace

void start(int hart_count, bool count_instructions) {
  harts = hart_count;
  counting = count_instructions;
}

int size() { return harts; }

void serve(int hart) {
  for (uint32_t done = 0;; ++done) {
    while (__atomic_load_n(&phase, __ATOMIC_ACQUIRE) == done) sleep(hart);
    if (hart >= harts) continue;
    phase_call(phase_context, hart);
    if (__atomic_sub_fetch(&busy, 1, __ATOMIC_ACQ_REL) == 0) wake(0);
  }
}

void run(const void* context, void (*call)(const void*, int)) {
  if (counting) return run_counted(context, call);
  phase_context = context;
  phase_call = call;
  __atomic_store_n(&busy, harts - 1, __ATOMIC_RELAXED);
  __atomic_add_fetch(&phase, 1, __ATOMIC_RELEASE);
  for (int hart = 1; hart < harts; ++hart) wake(hart);
  call(context, 0);
  while (__atomic_load_n(&busy, __ATOMIC_ACQUIRE) != 0) sleep(0);
}

void begin_stage() {
  counts = {};
  counts.mark = instructions_retired();
}

void end_stage(const char* name) {
  if (!counting) return;
  counts.serial += instructions_retired() - counts.mark;
  print_line("stage", name, counts.serial, counts.longest_shares);
  for (int hart = 0; hart < harts; ++hart) print_line("hart", counts.by_hart[hart]);
}

}  // namespace skerry::firmware::cluster
