#include "radio/chunk_stream.hpp"

#include <condition_variable>
#include <mutex>

namespace skerry::radio {

ChunkStream::ChunkStream(VisibilitySource& source, const Model& model, Team& team,
                         const Execution& execution, std::string_view stage,
                         std::span<const RowRange> rows)
    : source_(source), model_(model), team_(team), execution_(execution), stage_(stage) {
  for (const auto& predictor : model) batch_ = std::max(batch_, predictor->batch());
  // One reader cannot feed more workers than this, and each holds a chunk.
  constexpr Index most_workers = 32;
  pieces_.resize(batch_ > 1 ? batch_ : std::min<Index>(team.size(), most_workers));
  const Observation& observation = source.observation();
  if (rows.empty()) {
    visibilities_ = observation.visibilities;
    source.rewind();
    return;
  }
  for (std::size_t i = 0; i < rows.size(); ++i)
    visibilities_ += (rows[i].end - rows[i].begin) * observation.windows[i].channels();
  source.rewind_to(rows);
}

void ChunkStream::predict(std::span<Piece> pieces) const {
  std::vector<const Chunk*> chunks(pieces.size());
  std::vector<Values*> values(pieces.size());
  for (std::size_t direction = 0; direction < model_.size(); ++direction) {
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      pieces[i].models.resize(model_.size());
      chunks[i] = &pieces[i].chunk;
      values[i] = &pieces[i].models[direction];
      values[i]->resize(chunks[i]->values.size());
    }
    model_[direction]->predict(chunks, values);
  }
}

bool ChunkStream::finish_piece(Piece& piece, const Finish& finish) {
  const Window& window = source_.observation().windows[piece.chunk.window];
  finished_visibilities_ += piece.chunk.rows() * window.channels();
  return finish(piece);
}

void ChunkStream::report() const {
  const auto done = static_cast<double>(finished_visibilities_);
  execution_.progress(stage_, done / std::max({done, static_cast<double>(visibilities_), 1.0}));
}

bool ChunkStream::run_batches(const Work& work, const Finish& finish) {
  for (bool go_on = true; go_on;) {
    report();
    Index count = 0;
    while (count < batch_ && source_.read(pieces_[count].chunk)) ++count;
    if (count == 0) return false;
    predict(std::span(pieces_).first(count));
    team_.for_each(count, [&](Index index, int worker) { work(pieces_[index], worker); });
    for (Index i = 0; i < count; ++i) go_on = finish_piece(pieces_[i], finish) && go_on;
  }
  return true;
}

bool ChunkStream::run(const Work& work, const Finish& finish) {
  if (batch_ > 1) return run_batches(work, finish);
  std::mutex reading, finishing;
  std::condition_variable turned;
  Index issued = 0, turn = 0;
  std::atomic<bool> paused = false, failed = false;
  const auto serve = [&](Piece& piece, int worker) {
    while (!paused && !failed) {
      if (worker == 0) report();
      std::unique_lock read_lock(reading);
      if (!source_.read(piece.chunk)) return;
      const Index ticket = issued++;
      read_lock.unlock();
      predict({&piece, 1});
      work(piece, worker);
      std::unique_lock lock(finishing);
      turned.wait(lock, [&] { return turn == ticket || failed; });
      if (failed) return;
      if (!finish_piece(piece, finish)) paused = true;
      ++turn;
      turned.notify_all();
    }
  };
  team_.for_each(std::ssize(pieces_), [&](Index index, int worker) {
    try {
      serve(pieces_[index], worker);
    } catch (...) {
      const std::lock_guard lock(finishing);
      failed = true;
      turned.notify_all();
      throw;
    }
  });
  return paused;
}

}  // namespace skerry::radio
