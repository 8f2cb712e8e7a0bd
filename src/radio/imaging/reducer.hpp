#pragma once

#include "core/team.hpp"
#include "skerry/imaging.hpp"

namespace skerry::radio {

/// All that imaging does with visibilities. It keeps them, with their plans, if they fit.
/// Each rank takes a run of every window's rows, and their images are summed.
class Reducer {
 public:
  /// `reserved` is what the caller will need, in bytes, beside the reduction.
  static std::unique_ptr<Reducer> create(VisibilitySource& source, const ReductionOptions& options,
                                         double reserved, Team& team, const Execution& execution);
  virtual ~Reducer() = default;

  virtual Reduction reduce() = 0;
  /// The dirty images of the data less a model, for each sub-band that `reduce` gave.
  virtual std::vector<Array> residuals(const std::vector<Array>& models) = 0;
  /// Only the first rank calls that. The others help it from here, until it dismisses them.
  virtual void serve() = 0;
  virtual void dismiss_others() = 0;
};

}  // namespace skerry::radio
