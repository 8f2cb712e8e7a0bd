#include "cluster.hpp"
#include "job.hpp"

namespace skerry::firmware {

// The linker script places these.
extern "C" const Job job_flash[];
extern "C" const char model_flash[];
extern "C" uint8_t ring_store[];

extern "C" [[noreturn]] void hart_main(int hart) {
  if (hart != 0) cluster::serve(hart);
  const Job& job = job_flash[0];
  if (job.kind != Job::classify && job.kind != Job::paper) fail("there is no job in the flash");
  if (job.harts < 1 || job.harts > most_harts) fail("a job needs 1 to 8 harts");
  cluster::start(job.harts, job.counting != 0);
  job.kind == Job::classify ? classify(job, model_flash) : run_paper(job, ring_store);
  stop(0);
}

}  // namespace skerry::firmware
