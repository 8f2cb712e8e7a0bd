#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace skerry {

enum class Device {
  cpu,
  cuda,  ///< An NVIDIA GPU. A job that cannot use one throws InputError, and never falls back.
};

class Ranks;

/// How a job runs, as opposed to what it computes. Callbacks run on the calling thread.
struct Execution {
  /// 0 uses every core that the process is allowed.
  int threads = 0;
  /// Called often with the stage and the fraction of it that is done. It may throw Interrupted.
  std::function<void(std::string_view stage, double fraction)> on_progress = {};
  /// Called with anything that the user should know but that does not stop the job.
  std::function<void(const std::string& message)> on_note = {};
  Device device = Device::cpu;
  /// The processes that share the job. The program sets it under `mpirun`.
  Ranks* ranks = nullptr;

  void progress(std::string_view stage, double fraction) const {
    if (on_progress) on_progress(stage, fraction);
  }
  void note(const std::string& message) const {
    if (on_note) on_note(message);
  }
};

/// The release, such as "0.1.0".
std::string version();

/// The instruction sets that this build can use on this machine, best first.
std::vector<std::string> instruction_sets();

/// Makes later jobs use one of `instruction_sets()`. Call it while no job is running.
void use_instruction_set(const std::string& name);

}  // namespace skerry
