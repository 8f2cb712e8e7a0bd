#include "radio/imaging/measurement.hpp"

#include "radio/imaging/banded_measurement.hpp"
#include "radio/imaging/plane_measurement.hpp"

namespace skerry::radio {

template <class T>
std::unique_ptr<Measurement<T>> Measurement<T>::create(std::span<const Segment> segments,
                                                       const Reach& reach, const ImageGrid& image,
                                                       const GriddingOptions& options,
                                                       GriddingSpace<T>& space, Team& team,
                                                       Gpu* gpu) {
  GriddingPlan<T> plan(reach, image, options);
  if (gpu) return std::make_unique<PlaneMeasurement<T>>(segments, plan, image, *gpu);
  return std::make_unique<BandedMeasurement<T>>(segments, std::move(plan), image, space, team);
}

template class Measurement<float>;
template class Measurement<double>;

}  // namespace skerry::radio
