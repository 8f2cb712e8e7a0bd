#pragma once

#include "core/team.hpp"
#include "skerry/regress.hpp"

// One Jacobi step on a linear system. The constexpr functions run on the CPU and on the GPU.
namespace skerry::regress {

/// Steers the iteration. It lies beside the vectors, so that a GPU need not ask the host.
struct Course {
  enum class Outcome { open, reached, curved_down, diverged };

  double omega;
  /// The residual's norm at which to stop.
  double goal;
  Index steps_left;
  bool symmetric;
  /// Whether ω is lowered when a step shows it to be too large.
  bool adapts;
  /// The steps since the momentum was restarted.
  double age = 0;
  double residual_square = 1;
  Outcome outcome = Outcome::open;

  constexpr bool is_running() const { return outcome == Outcome::open && steps_left > 0; }

  /// Takes the sums of `Iterate::absorb`.
  constexpr void steer(const Sums& sums) {
    residual_square = sums[0];
    const double curvature = sums[1] / sums[2];
    age = symmetric && sums[3] >= 0 ? age + 1 : 0;
    --steps_left;
    if (residual_square <= goal * goal) {
      outcome = Outcome::reached;
    } else if (symmetric && curvature <= 0) {
      outcome = Outcome::curved_down;
    } else if (!(residual_square < 1e12)) {
      outcome = Outcome::diverged;
    } else if (symmetric && adapts && curvature * omega > 1) {
      omega = 0.8 / curvature;
      age = 0;
    }
  }
};

/// z is where the residual is taken, and x the last plain step; momentum leads from x to z.
struct Iterate {
  Index size;
  double* x;
  double* z;
  double* residual;
  /// The change of z, and the matrix times it. Multiplying the move, not the point, keeps
  /// float32's rounding in proportion to it.
  double* move;
  double* image;

  constexpr void advance(Index i, const Course& course) const {
    const double next = z[i] + course.omega * residual[i];
    move[i] = next + course.age / (course.age + 3) * (next - x[i]) - z[i];
    x[i] = next;
    z[i] += move[i];
  }

  /// The last sum is negative where the next step would oppose the momentum.
  constexpr void absorb(Index i, const Course& course, Sums& sums) const {
    const double left = residual[i] -= image[i];
    sums[0] += left * left;
    sums[1] += move[i] * image[i];
    sums[2] += move[i] * move[i];
    sums[3] += left * (z[i] + course.omega * left - x[i]);
  }
};

/// A PackedMatrix in a GPU's memory.
struct Strips {
  Index size;
  Storage storage;
  bool symmetric;
  /// 1 on the one rank that adds the diagonal, and 0 on the others.
  double diagonal;
  const std::byte* elements;
  /// The first byte of each strip, and then the end. Other ranks' strips are empty.
  const Index* starts;
  const double* scales;
  /// Starts as zeros.
  std::byte* scratch;
};

/// The passes over the vectors. On a GPU they do nothing once the course has stopped running.
class StepKernels {
 public:
  virtual void advance(const Iterate& iterate, const Course* course) const = 0;
  /// Absorbs the image, and steers.
  virtual void absorb(const Iterate& iterate, Course* course) const = 0;

 protected:
  ~StepKernels() = default;
};

class SystemKernels : public StepKernels {
 public:
  static constexpr char symbol[] = "jacobi";

  virtual Index scratch_bytes(Index size, Storage storage) const = 0;
  /// y = A x, with one read of the elements, unless there is a `course` and it has stopped.
  virtual void multiply(const Strips& a, const double* x, double* y,
                        const Course* course) const = 0;

 protected:
  ~SystemKernels() = default;
};

}  // namespace skerry::regress
