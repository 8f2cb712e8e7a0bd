#include "cluster.hpp"
#include "genome/portable/image.hpp"
#include "job.hpp"

// Reads stay in slow memory and stream past each tile of the table, a batch at a time.
namespace skerry::firmware {
namespace {

using namespace genome;  // NOLINT(google-build-using-namespace)

static_assert(sizeof(TileBuffer) == tile_bytes);

/// A read, part of the way through the table's columns.
struct Progress {
  Contest contest;
  int64_t ring_best;
  int64_t score;
  int64_t sums[tile_columns];
  uint32_t kmers;
  bool confident;
};

constexpr int batch_size = 256;
Progress batch[batch_size];

/// The sums of up to 256 rows. A word has four columns, which are summed in two words as pairs of
/// 16-bit lanes.
class PackedSums {
 public:
  [[gnu::always_inline]] void add(const uint32_t* row) {
    for (int word = 0; word < 2; ++word) {
      shifted_[word] += row[word] >> 8;
      even_[word] += row[word] & 0x00ff00ff;
    }
  }

  [[gnu::always_inline]] void add_to(int64_t* sums, uint32_t rows) const {
#pragma GCC unroll 2
    for (int word = 0; word < 2; ++word) {
      const uint32_t even = even_[word];
      const uint32_t odd = shifted_[word] - (even >> 16 << 8);
      const uint32_t lanes[] = {even & 0xffff, odd & 0xffff, even >> 16, odd >> 16};
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) sums[4 * word + i] += static_cast<int32_t>(lanes[i] - 128 * rows);
    }
  }

 private:
  uint32_t shifted_[2] = {};
  uint32_t even_[2] = {};
};

/// A base's digit, times the bytes in a row.
constexpr DigitTable row_steps = [] {
  DigitTable table = digits;
  for (uint8_t& digit : table.of) digit *= tile_columns;
  return table;
}();

/// For a tile with a row for every 6-mer: adds runs of rows, with no test on each base, until a
/// run meets an ambiguous one. Moves the cursor past the rows that it added, and counts them.
uint32_t add_clear_rows(KmerCursor& cursor, const uint32_t* tile, int64_t* sums) {
  constexpr uint32_t unrolled = 16;
  const char* next = cursor.rest();
  uint32_t left = cursor.rest_size();
  uint32_t offset = cursor.code() * tile_columns;
  while (left >= unrolled) {
    const uint32_t count = left < 256 ? left / unrolled * unrolled : 256;
    PackedSums packed;
    uint32_t seen = 0;
    for (const char* run = next; run != next + count; run += unrolled) {
#pragma GCC unroll 16
      for (uint32_t i = 0; i < unrolled; ++i) {
        const uint32_t step = row_steps.of[static_cast<uint8_t>(run[i])];
        seen |= step;
        offset = ((offset << 2) | step) & (tile_bytes - tile_columns);
        packed.add(reinterpret_cast<const uint32_t*>(reinterpret_cast<const char*>(tile) + offset));
      }
    }
    if (seen >= 4 * tile_columns) break;
    packed.add_to(sums, count);
    next += count;
    left -= count;
  }
  const uint32_t total = next - cursor.rest();
  constexpr int overlap = composition_k - 1;
  if (total > 0) cursor = KmerCursor(next - overlap, left + overlap, composition_k);
  return total;
}

/// Adds the tile's rows for the k-mers that it holds, and returns how many those were.
uint32_t add_rows(KmerCursor cursor, const uint32_t* tile, uint32_t first_row, int64_t* sums) {
  uint32_t total = 0;
  for (uint32_t count = 256; count == 256; total += count) {
    PackedSums packed;
    for (count = 0; count < 256 && cursor.advance();) {
      const uint32_t row = cursor.code() - first_row;
      if (row >= tile_rows) continue;
      packed.add(tile + 2 * row);
      ++count;
    }
    packed.add_to(sums, count);
  }
  return total;
}

/// Enters a tile's finished columns in the read's contest.
void take_columns(const TableShape& shape, int first_column, Progress& read) {
  const int width = shape.columns_per_genome();
  for (int column = first_column; column < first_column + tile_columns; ++column) {
    int64_t& sum = read.sums[column - first_column];
    const int place = column % width;
    if (column >= shape.columns()) break;
    if (place == width - 1) {
      read.contest.offer(column / width, read.ring_best, sum);
    } else {
      read.score = (place % shape.planes == 0 ? 0 : 256 * read.score) + sum;
      const bool is_whole = place % shape.planes == shape.planes - 1;
      if (is_whole && (place < shape.planes || read.score > read.ring_best)) {
        read.ring_best = read.score;
      }
    }
    sum = 0;
  }
}

class Classification {
 public:
  Classification(const Job& job, const char* image)
      : job_(job),
        image_(image),
        header_(*at<ImageHeader>(0)),
        shape_(header_.shape),
        row_tiles_((1 << (2 * shape_.k)) / tile_rows),
        tiles_((shape_.columns() + tile_columns - 1) / tile_columns * row_tiles_) {}

  void run_batch(int first, int count) {
    // Harts get runs of reads with about equal numbers of bases.
    int starts[most_harts + 1];
    const uint32_t* offsets = job_.offsets() + first;
    for (int hart = 0, read = 0; hart < cluster::size(); ++hart) {
      const uint32_t mark = offsets[0] + (offsets[count] - offsets[0]) / cluster::size() * hart;
      while (read < count && (offsets[read] + offsets[read + 1]) / 2 < mark) ++read;
      starts[hart] = read;
    }
    starts[cluster::size()] = count;

    cluster::each_hart([&](int hart) { fetch(0, hart); });
    for (int tile = 0; tile < tiles_; ++tile) {
      cluster::each_hart([&](int hart) {
        if (tile + 1 < tiles_) fetch(tile + 1, hart);
        for (int i = starts[hart]; i < starts[hart + 1]; ++i) advance(tile, first + i, batch[i]);
      });
      held_[tile % 2] = tile;
    }
  }

  void print_call(const Progress& read) const {
    if (read.kmers == 0) return print_line("call", "unclassified", "unclassified", int64_t{0});
    const char* best = at<char>(at<uint32_t>(header_.labels_offset)[read.contest.genome]);
    print_line("call", read.confident ? best : "unclassified", best, read.contest.score);
  }

 private:
  template <class T>
  const T* at(uint32_t offset) const {
    return reinterpret_cast<const T*>(image_ + offset);
  }

  /// The emulated machine has no DMA, so each hart copies a part of the tile.
  void fetch(int tile, int hart) const {
    if (held_[tile % 2] == tile) return;
    const auto* from = at<uint32_t>(header_.tiles_offset + tile * tile_bytes);
    const int end = cluster::share_start(buffer_words, hart + 1);
#pragma GCC unroll 8
    for (int i = cluster::share_start(buffer_words, hart); i < end; ++i) {
      buffers[tile % 2].words[i] = from[i];
    }
  }

  void advance(int tile, int index, Progress& read) const {
    if (tile == 0) read = {};
    KmerCursor cursor(job_.bases(index), job_.length(index), shape_.k);
    const uint32_t* rows = buffers[tile % 2].words;
    const int row_tile = tile % row_tiles_;
    uint32_t kmers = row_tiles_ == 1 ? add_clear_rows(cursor, rows, read.sums) : 0;
    kmers += add_rows(cursor, rows, row_tile * tile_rows, read.sums);
    if (tile < row_tiles_) read.kmers += kmers;
    if (row_tile == row_tiles_ - 1) take_columns(shape_, tile / row_tiles_ * tile_columns, read);
    if (tile == tiles_ - 1) judge(index, read);
  }

  [[gnu::flatten]] void judge(int index, Progress& read) const {
    const char* bases = job_.bases(index);
    const int k = shape_.k;
    const bool is_unbroken = read.kmers + k - 1 == job_.length(index);
    KmerCursor cursor(bases, job_.length(index), k);
    uint32_t passed = 0;
    const auto code_at = [&](uint32_t position) {
      if (is_unbroken) {
        const char* middle_bases = bases + position + (k - composition_k) / 2;
        uint32_t twice_code = 0;
#pragma GCC unroll 6
        for (int i = 0; i < composition_k; ++i)
          twice_code = twice_code << 2 | (middle_bases[i] & 6);
        return twice_code / 2;
      }
      for (; passed <= position; ++passed) cursor.advance();
      return middle(cursor.code(), k);
    };
    const Thresholds thresholds = {header_.margins, at<int32_t>(header_.slopes_offset)};
    read.confident = is_confident(read.contest, thresholds, read.kmers, code_at);
  }

  const Job& job_;
  const char* image_;
  const ImageHeader& header_;
  TableShape shape_;
  int row_tiles_;
  int tiles_;
  /// The tile in each buffer. A model of two tiles is fetched only once.
  int held_[2] = {-1, -1};
};

}  // namespace

void classify(const Job& job, const char* image) {
  const auto& header = *reinterpret_cast<const ImageHeader*>(image);
  if (header.magic != ImageHeader::expected_magic) {
    fail("the flash holds no image from `skerry genome export`");
  }
  if (header.version != ImageHeader::expected_version) fail("the image is of another version");
  if (header.size > largest_image || header.checksum != image_checksum(image, header.size)) {
    fail("the image is damaged");
  }
  Classification classification(job, image);
  for (int first = 0; first < job.sequences; first += batch_size) {
    const int count = job.sequences - first < batch_size ? job.sequences - first : batch_size;
    cluster::begin_stage();
    classification.run_batch(first, count);
    cluster::end_stage("classify");
    for (int i = 0; i < count; ++i) classification.print_call(batch[i]);
  }
}

}  // namespace skerry::firmware
