#pragma once

#include "core/team.hpp"
#include "skerry/imaging.hpp"

namespace skerry::radio {

/// All that imaging does with visibilities. It keeps them, with their plans, if they fit.
class Reducer {
 public:
  /// `reserved` is what the caller will need, in bytes, beside the reduction.
  static std::unique_ptr<Reducer> create(VisibilitySource& source, const ReductionOptions& options,
                                         double reserved, Team& team, const Execution& execution);
  virtual ~Reducer() = default;

  virtual Reduction reduce() = 0;
  /// The dirty images of the data less a model, for each sub-band that `reduce` gave.
  virtual std::vector<Array> residuals(const std::vector<Array>& models) = 0;
};

}  // namespace skerry::radio
