#pragma once

#include <functional>

#include "comm/partition.hpp"
#include "pipeline/pass.hpp"
#include "pipeline/runtime.hpp"
#include "pipeline/workers.hpp"

namespace rankfold {

/// Where a rank's main thread spent its time. Reading and writing count only while it had to wait for them.
struct PhaseSeconds {
  double start = 0;
  double read = 0;
  double compute = 0;
  double write = 0;
  double merge = 0;
  double checkpoint = 0;
};

void start_writing(Runtime& runtime, Transfer& transfer, Output& output, const Rectangle& part,
                   const std::byte* source);

/// Streams some of a pass's rows through its kernel, as tiles that fit the memory that is left. While one tile is
/// computed, the next one or two are being read and the last is being written.
class TileStream {
 public:
  TileStream(Runtime& runtime, const Pass& pass, const comm::RowSet& rows, PhaseSeconds& seconds);

  bool finished() const { return computed_ == tile_count_; }
  /// Computes the next tile, starts writing it, and returns its rows.
  Range advance();
  /// Waits until every computed tile has been written.
  void finish_writing();

 private:
  /// The arrays of one tile, on its way in or out.
  struct Slot {
    Range rows;
    std::vector<Buffer<std::byte>> arrays;
    Transfer transfer;  ///< last, so that it ends before the arrays are freed
  };

  void read_ahead();

  Runtime& runtime_;
  const Pass& pass_;
  PhaseSeconds& seconds_;
  std::deque<Range> unread_;
  Index tile_rows_ = 0;
  Index tile_count_ = 0;
  Index requested_ = 0;
  Index computed_ = 0;
  Buffer<std::byte> scratch_;
  std::deque<Slot> incoming_;
  std::deque<Slot> outgoing_;
};

}  // namespace rankfold
