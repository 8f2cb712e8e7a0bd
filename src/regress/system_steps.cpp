#include "regress/system_steps.hpp"

#include "core/gpu.hpp"

namespace skerry::regress {
namespace {

class CpuKernels final : public StepKernels {
 public:
  void advance(const Iterate& iterate, const Course* course) const override {
    const Course fixed = *course;
    for (Index i = 0; i < iterate.size; ++i) iterate.advance(i, fixed);
  }

  void absorb(const Iterate& iterate, Course* course) const override {
    const Course fixed = *course;
    Sums sums = {};
    for (Index i = 0; i < iterate.size; ++i) iterate.absorb(i, fixed, sums);
    course->steer(sums);
  }
};

}  // namespace

Vector take_steps(const PackedMatrix& a, const Vector& b, Course& course, Team& team,
                  const std::function<void()>& poll) {
  static const CpuKernels on_cpu;
  Gpu* const gpu = a.gpu();
  const StepKernels& kernels =
      gpu ? static_cast<const StepKernels&>(gpu->kernels<SystemKernels>()) : on_cpu;
  const Index n = std::ssize(b);
  const Buffer<double> vectors(5 * n, gpu);
  double* const start = vectors.data();
  const Iterate iterate = {n, start, start + n, start + 2 * n, start + 3 * n, start + 4 * n};
  vectors.write(b, iterate.residual - start);
  const Buffer<Course> steered({&course, 1}, gpu);
  // A GPU skips the steps that follow the last, so the host need seldom look.
  const int burst = gpu && !a.is_divided() ? 16 : 1;
  while (course.is_running()) {
    poll();
    for (int step = 0; step < burst; ++step) {
      kernels.advance(iterate, steered.data());
      a.multiply(iterate.move, iterate.image, team, steered.data());
      kernels.absorb(iterate, steered.data());
    }
    steered.read({&course, 1});
  }
  Vector result(n);
  const bool curves_down = course.outcome == Course::Outcome::curved_down;
  vectors.read(result, (curves_down ? iterate.move : iterate.z) - start);
  return result;
}

}  // namespace skerry::regress
