#include "jobs/radio_data.hpp"

namespace skerry::jobs {

Report radio_read(const RadioRequest& request, const Execution& execution) {
  const OpenVisibilities data = open_input(request.input, io::Purpose::imaging, execution);
  radio::VisibilityArrays arrays;
  const auto sink = radio::array_sink(data.source->observation(), arrays);
  for (radio::Chunk chunk; data.source->read(chunk);) sink->write(chunk);
  Report report = {data.options};
  add_visibilities(arrays, report);
  return report;
}

}  // namespace skerry::jobs
