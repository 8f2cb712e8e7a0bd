#pragma once

#include "board.hpp"

// Fork and join over the harts. Hart 0 runs the job, and takes a share of each phase.
namespace skerry::firmware::cluster {

/// When `counting`, hart 0 runs every share in turn and counts its instructions: the emulator's
/// counter is exact only on one hart.
void start(int harts, bool counting);
int size();

/// What the other harts do, for good.
[[noreturn]] void serve(int hart);

void run(const void* context, void (*call)(const void* context, int hart));

/// Calls task(hart) for every hart, and waits for them all.
template <class Task>
void each_hart(const Task& task) {
  run(&task, [](const void* context, int hart) { (*static_cast<const Task*>(context))(hart); });
}

/// Where a hart's even share of `count` things starts.
inline int share_start(int count, int hart) { return count * hart / size(); }

/// Measures a stage of the job, if counting.
void begin_stage();
/// Prints the stage's serial instructions, the sum of each phase's longest share, and each
/// hart's total.
void end_stage(const char* name);

}  // namespace skerry::firmware::cluster
