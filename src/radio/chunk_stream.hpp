#pragma once

#include "core/team.hpp"
#include "skerry/sky.hpp"

namespace skerry::radio {

/// A chunk on its way through a pass.
struct Piece {
  Chunk chunk;
  /// One for each direction.
  std::vector<Values> models;
  /// What `work` leaves for `finish`.
  std::vector<float> results;
};

/// One pass over a source, in which reading, computing and writing overlap.
class ChunkStream {
 public:
  using Work = std::function<void(Piece& piece, int worker)>;
  /// Returns false to pause the pass.
  using Finish = std::function<bool(Piece& piece)>;

  /// If `rows` has a range for each window, chunks that lie outside them may be left out.
  ChunkStream(VisibilitySource& source, const Model& model, Team& team, const Execution& execution,
              std::string_view stage, std::span<const RowRange> rows = {});

  /// Predicts and works on chunks in parallel, and finishes them one by one in their order.
  /// Returns true if it was paused, and should be called again.
  bool run(const Work& work, const Finish& finish);

 private:
  void predict(std::span<Piece> pieces) const;
  bool finish_piece(Piece& piece, const Finish& finish);
  bool run_batches(const Work& work, const Finish& finish);
  void report() const;

  VisibilitySource& source_;
  const Model& model_;
  Team& team_;
  const Execution& execution_;
  std::string_view stage_;
  Index batch_ = 1;
  std::vector<Piece> pieces_;
  Index visibilities_ = 0;
  std::atomic<Index> finished_visibilities_ = 0;
};

}  // namespace skerry::radio
